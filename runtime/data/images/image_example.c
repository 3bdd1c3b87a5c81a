#include "runtime/data/images/image_example.h"

#include "common/macros.h"

enum { DONT_CARE = -1 }; // PixelLink's label for ###

#define BBOX "image/object/bbox/"

static const char *const SIDES[] = {BBOX "xmin", BBOX "ymin", BBOX "xmax", BBOX "ymax"};
static const char *const CORNERS[] = {BBOX "x1", BBOX "y1", BBOX "x2", BBOX "y2",
                                      BBOX "x3", BBOX "y3", BBOX "x4", BBOX "y4"};

// One list of a record, with a value for each object. An absent one is empty.
typedef struct {
    const char *name;
    Cell cell;
    int64_t count;
} Feature;

static int64_t count_values(const Cell *cell) {
    if (cell->kind == CELL_NUMBERS)
        return cell->span.length / cell->element_bytes;
    if (cell->kind == CELL_LIST)
        return cell->list.count;
    return cell->kind == CELL_BYTES ? 1 : 0;
}

// Takes the first of the two names that the row has.
static Feature find_feature(const NamedCells *row, const char *name, const char *other_name) {
    const Cell *cell = named_cells_find(row, name);
    if (!cell)
        return other_name ? find_feature(row, other_name, NULL) : (Feature){name, .cell.kind = CELL_ABSENT};
    return (Feature){name, *cell, count_values(cell)};
}

static bool check_feature(Feature feature, bool is_text, int64_t objects, Error *error) {
    bool has_text = feature.cell.kind == CELL_BYTES || feature.cell.kind == CELL_LIST;
    if (feature.count != objects)
        return FAIL(error, "%s has %jd values, but there are %jd objects", feature.name, feature.count, objects);
    return objects == 0 || has_text == is_text ||
           FAIL(error, "%s is not a list of %s", feature.name, is_text ? "strings" : "numbers");
}

static double number_at(Feature feature, int64_t i) {
    ElementType type = cell_element(&feature.cell);
    double value;
    elements_decode(type, feature.cell.span.text + i * type.bytes, 1, &value);
    return value;
}

static Span string_at(Feature feature, int64_t i) {
    return feature.cell.kind == CELL_LIST ? feature.cell.list.items[i].span : feature.cell.span;
}

// Places may stick out a little, as words cut by the image's edge do.
static bool read_places(const NamedCells *row, bool of_corners, Objects *objects, Error *error) {
    for (int part = 0; part < (of_corners ? COUNT_OF(CORNERS) : COUNT_OF(SIDES)); part++) {
        Feature feature = find_feature(row, (of_corners ? CORNERS : SIDES)[part], NULL);
        if (!check_feature(feature, false, objects->count, error))
            return false;
        for (int64_t i = 0; i < objects->count; i++) {
            double value = number_at(feature, i);
            (of_corners ? objects->items[i].corners : objects->items[i].box)[part] = value;
            if (!(value >= -1 && value <= 2))
                return FAIL(error, "%s of object %jd is %g, not a fraction of the image", feature.name, i + 1, value);
        }
    }
    return true;
}

static bool read_shapes(const NamedCells *row, bool has_corners, Objects *objects, Error *error) {
    for (int64_t left = find_feature(row, (has_corners ? CORNERS : SIDES)[0], NULL).count; left > 0; left--)
        if (!objects_add(objects, error))
            return false;
    if (!read_places(row, has_corners, objects, error))
        return false;
    for (Object *object = objects->items; object && object < objects->items + objects->count; object++) {
        (has_corners ? object_box_from_corners : object_corners_from_box)(object);
        if (object->box[0] > object->box[2] || object->box[1] > object->box[3])
            return FAIL(error, "the box of object %jd is backwards: a min is above its max",
                        object - objects->items + 1);
    }
    return true;
}

static bool read_numbers(Feature labels, bool has_corners, Objects *objects, Error *error) {
    if (!check_feature(labels, false, objects->count, error))
        return false;
    for (int64_t i = 0; i < objects->count; i++) {
        double label = number_at(labels, i);
        bool is_ignored = has_corners && label == DONT_CARE;
        if (!is_ignored && !(label >= 1 && label <= INT32_MAX && label == floor(label)))
            return FAIL(error, "%s of object %jd is %g; classes count from 1, since 0 pads", labels.name, i + 1, label);
        objects->items[i].label = is_ignored ? 1 : (int64_t)label;
        objects->items[i].is_difficult |= is_ignored;
    }
    return true;
}

static bool read_names(Feature names, Objects *objects, Error *error) {
    if (!check_feature(names, true, objects->count, error))
        return false;
    for (int64_t i = 0; i < objects->count; i++) {
        Span name = span_trim(string_at(names, i));
        if (name.length == 0 || memchr(name.text, '\0', name.length))
            return FAIL(error, "%s of object %jd is %s, not a name", names.name, i + 1, describe_span(name).text);
        if (!(objects->items[i].name = allocate_text(error, "%.*s", (int)name.length, name.text)))
            return false;
    }
    return true;
}

static bool read_difficult(Feature marks, Objects *objects, Error *error) {
    if (marks.count > 0 && !check_feature(marks, false, objects->count, error))
        return false;
    for (int64_t i = 0; i < marks.count; i++)
        objects->items[i].is_difficult = number_at(marks, i) != 0;
    return true;
}

// Beside corners, the texts are the words themselves rather than classes.
static bool read_objects(const NamedCells *row, Objects *objects, Error *error) {
    bool has_corners = find_feature(row, CORNERS[0], NULL).count > 0;
    Feature labels = find_feature(row, "image/object/class/label", BBOX "label");
    Feature names = find_feature(row, "image/object/class/text", BBOX "label_text");
    bool has_names = !has_corners && names.count > 0;
    return read_shapes(row, has_corners, objects, error) &&
           read_difficult(find_feature(row, "image/object/difficult", BBOX "difficult"), objects, error) &&
           (!has_names || read_names(names, objects, error)) &&
           ((has_names && labels.count == 0) || read_numbers(labels, has_corners, objects, error));
}

static bool add_column(NamedCells *row, const char *name, Cell cell, Error *error) {
    return cell.kind == CELL_ABSENT || find_feature(row, name, NULL).cell.kind != CELL_ABSENT ||
           named_cells_add(row, span_of(name), cell, error);
}

bool image_example_complete(ImageExample *example, Records *records, NamedCells *row, Error *error) {
    if (find_feature(row, "image/encoded", NULL).cell.kind == CELL_ABSENT)
        return true;
    Cell file = find_feature(row, "image/filename", "image/source_id").cell;
    if (file.kind != CELL_BYTES || file.span.length == 0) {
        example->file = describe_row(records->source, records->rows + 1);
        file = cell_of(CELL_BYTES, span_of(example->file.text));
    }
    objects_clear(&example->objects);
    bool ok = add_column(row, "file", file, error) &&
              add_column(row, "label", find_feature(row, "image/class/label", NULL).cell, error) &&
              (!source_wants_objects(records->source) || read_objects(row, &example->objects, error));
    for (int part = 0; ok && part < OBJECT_PART_COUNT; part++)
        ok = add_column(row, object_columns[part], objects_cell(&example->objects, part), error);
    return ok;
}

void image_example_free(ImageExample *example) {
    objects_free(&example->objects);
}
