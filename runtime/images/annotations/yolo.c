// YOLO's labels have a line for each object: its class, from 0, and then fractions of the image.
//
//   class x y width height     a box around the centre x, y; key points may follow
//   class x1 y1 x2 y2 ...      a turned box, or an outline with any number of corners
#include "common/macros.h"
#include "runtime/data/values/number.h"
#include "runtime/images/annotations/annotations.h"
#include "runtime/images/annotations/lines.h"

enum { BOX_NUMBERS = 4, CORNER_NUMBERS = 8, LEAST_OUTLINE_NUMBERS = 6 };
static const double MOST_FRACTION = 2; // a number beyond it is in pixels

// Takes a number and the blanks after it. Programs that follow the locale write a decimal comma.
static bool take_number(Span *rest, double *value, Error *error) {
    Span word = {rest->text, 0};
    while (word.length < rest->length && !ascii_is_space(word.text[word.length]))
        word.length++;
    *rest = span_trim(span_between(span_end(word), span_end(*rest)));
    return number_scan(word.text, span_end(word), '.', value) == span_end(word) ||
           number_scan(word.text, span_end(word), ',', value) == span_end(word) ||
           FAIL(error, "%s is not a number; a line is `class x y width height`, with spaces between",
                describe_span(word).text);
}

static bool read_class(Span *rest, const YoloClasses *classes, Object *object, Error *error) {
    double number;
    if (!take_number(rest, &number, error))
        return false;
    if (number < 0 || number >= DATA_MAX_LABELS || number != floor(number))
        return FAIL(error, "the class is %g, not a whole number from 0", number);
    if (!classes->path) {
        object->label = (int64_t)number + 1;
        return true;
    }
    if (number >= (double)classes->count || !classes->names[(int64_t)number])
        return FAIL(error, "the class is %g, which has no name in %s; classes count from 0", number, classes->path);
    return (object->name = allocate_text(error, "%s", classes->names[(int64_t)number])) != NULL;
}

// Keeps the first numbers in `corners`, and the bounds of all of them, taken as corners, in `box`.
static bool read_places(Span rest, bool has_key_points, Object *object, int64_t *count, Error *error) {
    double *box = object->box;
    box[0] = box[1] = INFINITY;
    box[2] = box[3] = -INFINITY;
    for (*count = 0; rest.length > 0 && !(has_key_points && *count == BOX_NUMBERS); ++*count) {
        double value;
        if (!take_number(&rest, &value, error))
            return false;
        if (fabs(value) >= MOST_FRACTION)
            return FAIL(error, "%g is not a fraction of the image; YOLO's places are not in pixels", value);
        if (*count < CORNER_NUMBERS)
            object->corners[*count] = value;
        box[*count % 2] = fmin(box[*count % 2], value);
        box[*count % 2 + 2] = fmax(box[*count % 2 + 2], value);
    }
    return *count == BOX_NUMBERS || (*count >= LEAST_OUTLINE_NUMBERS && *count % 2 == 0) ||
           FAIL(error, "the class is followed by %jd numbers, not by x, y, width and height or by pairs of x and y",
                *count);
}

static bool read_object(void *context, Span line, int64_t number, Error *error) {
    Annotations *annotations = context;
    Object *object = objects_add(&annotations->objects, error);
    Span rest = line;
    int64_t count;
    if (!object || !read_class(&rest, annotations->classes, object, error) ||
        !read_places(rest, annotations->classes->has_key_points, object, &count, error))
        return false;
    if (annotations->image.width == 0)
        return true;
    const Object given = *object;
    for (int axis = 0; count == BOX_NUMBERS && axis < 2; axis++) {
        object->box[axis] = given.corners[axis] - given.corners[axis + 2] / 2;
        object->box[axis + 2] = given.corners[axis] + given.corners[axis + 2] / 2;
    }
    unsigned oddities = 0;
    if (!fit_box(object, annotations->image, &oddities, error))
        return FAIL_WITHIN(error, "%s ", describe_span(line).text);
    if (count == CORNER_NUMBERS)
        memcpy(object->corners, given.corners, sizeof given.corners);
    FOR_BITS (kind, oddities)
        oddity_count(annotations, kind, number);
    return true;
}

bool yolo_read(Extent file, Annotations *annotations, Error *error) {
    return read_lines(file, annotations->options, read_object, annotations, error);
}
