// Arrays, as NPY, NPZ, IDX and safetensors files hold them.
#pragma once

#include "runtime/data/loading/format.h"

enum { ARRAY_MAX_RANK = 32 };

typedef struct {
    ElementType element;
    int64_t rank;
    int64_t dims[ARRAY_MAX_RANK];
    bool fortran_order; // the first axis varies fastest
    Extent data;
} Array;

// Fails unless the data is exactly as long as the shape says.
bool array_check_size(const Array *array, Error *error);

// Copies the sizes that are not 1, and gives their number.
int64_t without_ones(const int64_t *dims, int64_t rank, int64_t *kept);

// Spells one element into `text`, which has room for as many bytes as the element, and for any number. For an element
// of text, that may be its own place.
Span spell_element(ElementType type, const uint8_t *stored, char *text, int64_t room);

// Reads the header of an NPY file.
bool npy_read_header(Extent file, Array *array, Error *error);

// Checks the values of an array whose rows have the column's size, and adds them. `in_place` leaves them in their
// store, if they are in row-major order.
bool array_add_rows(const Array *array, bool in_place, Column *column, Error *error);

// Checks the shape, and adds the rows to a target that the source has claimed.
bool array_add(Source *source, Target *target, const Array *array, Error *error);

// Adds the only array of a file to the target that it is meant for.
bool array_load_alone(Source *source, const Array *array, Error *error);

// A file of named arrays. `open` gives one of them, whose store the caller then releases.
typedef struct {
    const Span *names;
    int64_t count;
    bool (*open)(void *context, int64_t index, Array *array, Error *error);
    void *context;
} ArrayFolder;

bool array_load_folder(Source *source, const ArrayFolder *folder, Error *error);
