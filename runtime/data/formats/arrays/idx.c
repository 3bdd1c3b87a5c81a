// The format of MNIST: two zeros, a type, a rank, the dimensions, and then the values, all big-endian.
#include "common/bytes/bytes.h"
#include "runtime/data/formats/arrays/arrays.h"

enum { START_BYTES = 4, DIMENSION_BYTES = 4 };

// Gives a size of 0 for an unknown code.
static ElementType decode_type(uint8_t code) {
    switch (code) {
    case 0x08: return (ElementType){ELEMENT_UNSIGNED, 1, false};
    case 0x09: return (ElementType){ELEMENT_SIGNED, 1, false};
    case 0x0B: return (ElementType){ELEMENT_SIGNED, 2, true};
    case 0x0C: return (ElementType){ELEMENT_SIGNED, 4, true};
    case 0x0D: return (ElementType){ELEMENT_FLOAT, 4, true};
    case 0x0E: return (ElementType){ELEMENT_FLOAT, 8, true};
    default: return (ElementType){0};
    }
}

static bool is_idx(FileHead head) {
    return head.count >= START_BYTES && head.bytes[0] == 0 && head.bytes[1] == 0 && decode_type(head.bytes[2]).bytes &&
           head.bytes[3] >= 1 && head.bytes[3] <= ARRAY_MAX_RANK;
}

static bool idx_load(Source *source, Error *error) {
    Extent file = source->bytes;
    uint8_t start[START_BYTES], dims[ARRAY_MAX_RANK * DIMENSION_BYTES];
    if (!extent_read(file, 0, start, sizeof start, error) || !is_idx((FileHead){start, sizeof start}))
        return FAIL(error, "it does not start as an IDX file does");
    Array array = {.element = decode_type(start[2]), .rank = start[3]};
    if (!extent_read(file, START_BYTES, dims, array.rank * DIMENSION_BYTES, error))
        return false;
    for (int64_t axis = 0; axis < array.rank; axis++)
        array.dims[axis] = (int64_t)load_big(dims + axis * DIMENSION_BYTES, DIMENSION_BYTES);
    int64_t header_bytes = START_BYTES + array.rank * DIMENSION_BYTES;
    array.data = (Extent){file.store, file.offset + header_bytes, file.size - header_bytes};
    return array_check_size(&array, error) && array_load_alone(source, &array, error);
}

const Format idx_format = {{".idx", "-ubyte"}, is_idx, idx_load};
