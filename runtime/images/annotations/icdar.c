// ICDAR's ground truth has a line for each word, in pixels:
//
//   x1,y1,x2,y2,x3,y3,x4,y4,text       since 2015; the multilingual sets have the script and a comma before the text
//   left, top, right, bottom, "text"   in 2013, with or without the commas
#include "runtime/data/values/number.h"
#include "runtime/images/annotations/annotations.h"
#include "runtime/images/annotations/lines.h"

enum { BOX_NUMBERS = 4, CORNER_NUMBERS = 8, MOST_OVERHANG = 16 };

// Takes a number and what separates it from the rest.
static bool take_number(Span *rest, double *value) {
    const char *end = span_end(*rest), *stop = rest->length > 0 ? number_scan(rest->text, end, '.', value) : NULL;
    if (!stop || (stop < end && *stop != ',' && !ascii_is_space(*stop)))
        return false;
    *rest = span_trim(span_between(stop, end));
    if (rest->length > 0 && *rest->text == ',')
        *rest = span_trim(span_between(rest->text + 1, end));
    return true;
}

// Any field may hold the mark: a script can come before it, and a spreadsheet leaves empty cells after it.
static bool is_dont_care(Span fields) {
    for (const char *start = fields.text, *end = span_end(fields);;) {
        const char *comma = memchr(start, ',', (size_t)(end - start));
        if (span_is_one_of(span_trim(span_between(start, comma ? comma : end)),
                           (const char *const[]){"###", "\"###\"", NULL}))
            return true;
        if (!comma)
            return false;
        start = comma + 1;
    }
}

// Sets of curved text have longer polygons. Two numbers alone may be a word, such as 1,000.
static bool has_more_corners(Span rest) {
    int count = 0;
    for (double number; take_number(&rest, &number);)
        count++;
    return count > 3 || (count > 1 && rest.length > 0 && (*rest.text == '#' || *rest.text == '"'));
}

static double area_of(const double *corners) {
    return fabs((corners[4] - corners[0]) * (corners[7] - corners[3]) -
                (corners[6] - corners[2]) * (corners[5] - corners[1])) /
           2;
}

static bool read_word(void *context, Span line, int64_t number, Error *error) {
    Annotations *annotations = context;
    Object *word = objects_add(&annotations->objects, error);
    if (!word)
        return false;
    Span rest = line;
    int count = 0;
    while (count < CORNER_NUMBERS && take_number(&rest, &word->corners[count]))
        count++;
    if (count == BOX_NUMBERS && rest.length > 0 && *rest.text == '"') {
        memcpy(word->box, word->corners, sizeof word->box);
        object_corners_from_box(word);
    } else if (count < CORNER_NUMBERS) {
        return FAIL(error, "%s is not x1,y1,x2,y2,x3,y3,x4,y4,text: it starts with %d numbers",
                    describe_span(line).text, count);
    }
    if (area_of(word->corners) == 0)
        oddity_count(annotations, ODD_FLAT, number);
    if (look_like_fractions(word->corners, CORNER_NUMBERS))
        oddity_count(annotations, ODD_FRACTIONS, number);
    if (has_more_corners(rest))
        oddity_count(annotations, ODD_MORE_CORNERS, number);
    ImageSize image = annotations->image;
    for (int i = 0; i < CORNER_NUMBERS; i++)
        word->corners[i] /= (double)(i % 2 ? image.height : image.width);
    object_box_from_corners(word);
    word->label = 1;
    word->is_difficult = is_dont_care(rest);
    const double *box = word->box;
    return (box[0] <= 1 && box[1] <= 1 && box[2] >= 0 && box[3] >= 0 && box[2] - box[0] < MOST_OVERHANG &&
            box[3] - box[1] < MOST_OVERHANG) ||
           FAIL(error, "%s lies outside the image, which is %jd x %jd", describe_span(line).text, image.width,
                image.height);
}

bool icdar_read(Extent file, Annotations *annotations, Error *error) {
    return annotations->image.width == 0 || read_lines(file, annotations->options, read_word, annotations, error);
}
