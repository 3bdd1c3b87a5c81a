// The objects on one image, and how they become a row of each of the four columns that describe them.
#pragma once

#include "runtime/data/loading/records.h"

typedef enum { OBJECT_BOXES, OBJECT_POLYGONS, OBJECT_LABELS, OBJECT_DIFFICULT, OBJECT_PART_COUNT } ObjectPart;

extern const char *const object_columns[OBJECT_PART_COUNT];

// Places are fractions of the upright image.
typedef struct {
    double box[4];     // left, top, right, bottom
    double corners[8]; // x and y of each
    char *name;        // of its class, which the list frees; or NULL
    int64_t label;     // 0 if it has only a name. With both, the name counts if the input has a label map.
    bool is_difficult;
} Object;

typedef struct Objects {
    Object *items;
    int64_t count, capacity;
} Objects;

// Gives a zeroed object at the list's end, or NULL.
Object *objects_add(Objects *objects, Error *error);
void objects_clear(Objects *objects);
void objects_free(Objects *objects);

// For formats that have only one of the two. A box's corners run clockwise from its top left.
void object_corners_from_box(Object *object);
void object_box_from_corners(Object *object);

// The column of objects that the target asks for, by its name or by --input; or OBJECT_PART_COUNT.
ObjectPart target_object_part(const Target *target);

// Whether the command needs any column of objects from the source. If not, annotations need not even exist.
bool source_wants_objects(const Source *source);

// Whether the command needs boxes or polygons, from any source.
bool dataset_wants_shapes(const Dataset *dataset);

static inline Cell objects_cell(const Objects *objects, ObjectPart part) {
    return (Cell){.objects = {objects, part}, .kind = CELL_OBJECTS};
}

// Makes the binding's row from such a cell. Objects for which it has no slot are counted, and target_finish then fails.
bool objects_read(Binding *binding, const Cell *cell, Error *error);
