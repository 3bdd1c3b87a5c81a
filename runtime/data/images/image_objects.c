#include "runtime/data/images/image_objects.h"

#include "common/bytes/bytes.h"
#include "common/macros.h"
#include "runtime/data/loading/selection.h"

#include <stdlib.h>

const char *const object_columns[OBJECT_PART_COUNT] = {"boxes", "polygons", "labels", "difficult"};

static const struct {
    const char *shape;
    int64_t width; // the values for each object
} layouts[OBJECT_PART_COUNT] = {
    {"f32[batch, n, 4]", 4}, {"f32[batch, n, 8]", 8}, {"i32[batch, n]", 1}, {"bool[batch, n]", 1}};

Object *objects_add(Objects *objects, Error *error) {
    if (objects->count == DATA_MAX_OBJECTS) {
        error_format(error, "there are more than the limit of %d objects", DATA_MAX_OBJECTS);
        return NULL;
    }
    if (!RESERVE(objects->items, objects->capacity, objects->count + 1, error))
        return NULL;
    objects->items[objects->count] = (Object){0};
    return &objects->items[objects->count++];
}

void objects_clear(Objects *objects) {
    while (objects->count > 0)
        free(objects->items[--objects->count].name);
}

void objects_free(Objects *objects) {
    objects_clear(objects);
    free(objects->items);
}

void object_corners_from_box(Object *object) {
    static const int sides[] = {0, 1, 2, 1, 2, 3, 0, 3};
    for (int i = 0; i < COUNT_OF(sides); i++)
        object->corners[i] = object->box[sides[i]];
}

void object_box_from_corners(Object *object) {
    for (int axis = 0; axis < 2; axis++) {
        const double *corners = object->corners + axis;
        object->box[axis] = fmin(fmin(corners[0], corners[2]), fmin(corners[4], corners[6]));
        object->box[axis + 2] = fmax(fmax(corners[0], corners[2]), fmax(corners[4], corners[6]));
    }
}

ObjectPart target_object_part(const Target *target) {
    if (!target->tensor || target->reader || target->tensor->rank == 0)
        return OBJECT_PART_COUNT;
    Span column = span_of(target->wanted_columns ? target->wanted_columns : target->name);
    ObjectPart part = 0;
    while (part < OBJECT_PART_COUNT && !names_match(column, span_of(object_columns[part])))
        part++;
    return part;
}

bool source_wants_objects(const Source *source) {
    const Dataset *dataset = source->dataset;
    for (const Target *target = dataset->targets; target < dataset->targets + dataset->target_count; target++)
        if (target->used && source_offers(source, target) && target_object_part(target) != OBJECT_PART_COUNT)
            return true;
    return false;
}

bool dataset_wants_shapes(const Dataset *dataset) {
    for (const Target *target = dataset->targets; target < dataset->targets + dataset->target_count; target++) {
        ObjectPart part = target_object_part(target);
        if (target->used && (part == OBJECT_BOXES || part == OBJECT_POLYGONS))
            return true;
    }
    return false;
}

// Fails unless the target has the type and the shape for that column.
static bool objects_check_target(const Dataset *dataset, const Target *target, ObjectPart part, Error *error) {
    const DlcTensor *tensor = target->tensor;
    bool is_shape = layouts[part].width > 1;
    bool fits = tensor && !target->reader && tensor->rank == (is_shape ? 2 : 1);
    if (fits && is_shape)
        fits = tensor->type == DLC_F32 && !axis_is_ragged(tensor, 1) && tensor->dims[1] == layouts[part].width;
    if (!fits)
        return FAIL(error, "it is %s, with a slot for each object, but %s is %s", layouts[part].shape, target->name,
                    tensor ? describe_rows(tensor).text : "one id a row");
    for (const Target *other = dataset->targets; is_shape && other < dataset->targets + dataset->target_count; other++)
        if (other->reader && other->reader->center_crop > 0)
            return FAIL(error, "its places are fractions of the whole image, so %s cannot have center_crop",
                        other->name);
    return true;
}

static bool find_label(const Object *object, Source *source, Target *target, double *label, Error *error) {
    if (!target->labels)
        target->labels = label_maps_find(source->dataset->request.labels, target->name);
    if (object->name && (target->labels || object->label == 0))
        return target_class_number(source, target, span_of(object->name), true, label, error);
    *label = (double)object->label;
    bool is_first = !source->has_numbered_objects;
    source->has_numbered_objects = true;
    return !is_first || target_accept_numbers(source, target, error);
}

// A slot for each object, if their number is a run-time size.
static RowShape objects_row_shape(const Objects *objects, const Target *target) {
    RowShape shape = row_bounds(target->tensor);
    if (axis_is_ragged(target->tensor, 0))
        shape.dims[0] = MIN(shape.dims[0], objects->count);
    return shape;
}

static bool objects_fill_row(const Objects *objects, ObjectPart part, Source *source, Target *target, int64_t row,
                             double *values, Error *error) {
    int64_t slots = objects_row_shape(objects, target).dims[0], width = layouts[part].width;
    ObjectCounts *counts = &target->objects;
    counts->rows++;
    counts->most = MAX(counts->most, objects->count);
    if (objects->count > slots && !target->column.ragged && counts->crowded_rows++ == 0) {
        counts->first_crowd = objects->count;
        counts->first_crowded_at = describe_row(source, row);
    }
    memset(values, 0, slots * width * sizeof *values);
    for (int64_t i = 0; i < MIN(objects->count, slots); i++) {
        const Object *object = &objects->items[i];
        if (part == OBJECT_DIFFICULT)
            values[i] = object->is_difficult;
        else if (part != OBJECT_LABELS)
            memcpy(values + i * width, part == OBJECT_BOXES ? object->box : object->corners, width * sizeof *values);
        else if (!find_label(object, source, target, &values[i], error))
            return false;
    }
    return true;
}

bool objects_read(Binding *binding, const Cell *cell, Error *error) {
    const Records *records = binding->records;
    const Objects *objects = cell->objects.all;
    ObjectPart part = cell->objects.part;
    Target *target = binding->target;
    if (records->rows == 0 && !objects_check_target(records->source->dataset, target, part, error))
        return false;
    binding->fit.shape = objects_row_shape(objects, target);
    binding->fit.cut = target->column.ragged && binding->fit.shape.dims[0] < objects->count;
    return objects_fill_row(objects, part, records->source, target, records->rows + 1, binding->values, error);
}
