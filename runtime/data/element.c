#include "runtime/data/element.h"

#include "common/base/half.h"
#include "common/base/tensor.h"

#include <string.h>

ElementType element_type_of(int64_t dlc_type) {
    static const ElementKind kinds[] = {
        [DLC_BOOL] = ELEMENT_BOOL, [DLC_U8] = ELEMENT_UNSIGNED, [DLC_I32] = ELEMENT_SIGNED,
        [DLC_F32] = ELEMENT_FLOAT, [DLC_I64] = ELEMENT_SIGNED,  [DLC_F64] = ELEMENT_FLOAT};
    return (ElementType){kinds[dlc_type], (int)dlc_type_bytes(dlc_type), false};
}

// A file's true may be any byte but 0, so its bools are never taken as they are.
bool element_is_native(ElementType type, int64_t dlc_type) {
    ElementType native = element_type_of(dlc_type);
    return type.kind != ELEMENT_BOOL && type.kind == native.kind && type.bytes == native.bytes &&
           (!type.big_endian || type.bytes == 1);
}

bool element_always_converts(ElementType type, int64_t dlc_type) {
    switch (type.kind) {
    case ELEMENT_BOOL: return true;
    case ELEMENT_SIGNED: return dlc_type == DLC_F32 || (dlc_type == DLC_I32 && type.bytes <= 4);
    case ELEMENT_UNSIGNED:
        return dlc_type == DLC_F32 || (dlc_type == DLC_I32 && type.bytes < 4) ||
               (dlc_type == DLC_U8 && type.bytes == 1);
    default: return dlc_type == DLC_F32 && type.bytes <= 4;
    }
}

// A finite value stays finite, so that it is refused as too large.
static double from_long_double(long double value) {
    return isfinite(value) && fabsl(value) > DBL_MAX ? copysign(DBL_MAX, value < 0 ? -1 : 1) : (double)value;
}

#define DECODE(Stored, convert)                                                                                        \
    for (int64_t i = 0; i < count; i++) {                                                                              \
        Stored stored;                                                                                                 \
        memcpy(&stored, bytes + i * sizeof stored, sizeof stored);                                                     \
        values[i] = convert(stored);                                                                                   \
    }                                                                                                                  \
    return

#define TYPE_KEY(kind, bytes) ((kind) * 32 + (bytes))

static void decode_little(ElementType type, const uint8_t *bytes, int64_t count, double *values) {
    switch (TYPE_KEY(type.kind, type.bytes)) {
    case TYPE_KEY(ELEMENT_SIGNED, 1): DECODE(int8_t, (double));
    case TYPE_KEY(ELEMENT_SIGNED, 2): DECODE(int16_t, (double));
    case TYPE_KEY(ELEMENT_SIGNED, 4): DECODE(int32_t, (double));
    case TYPE_KEY(ELEMENT_SIGNED, 8): DECODE(int64_t, (double));
    case TYPE_KEY(ELEMENT_UNSIGNED, 1): DECODE(uint8_t, (double));
    case TYPE_KEY(ELEMENT_UNSIGNED, 2): DECODE(uint16_t, (double));
    case TYPE_KEY(ELEMENT_UNSIGNED, 4): DECODE(uint32_t, (double));
    case TYPE_KEY(ELEMENT_UNSIGNED, 8): DECODE(uint64_t, (double));
    case TYPE_KEY(ELEMENT_BOOL, 1): DECODE(uint8_t, (bool));
    case TYPE_KEY(ELEMENT_BFLOAT, 2): DECODE(uint16_t, float_from_bfloat);
    case TYPE_KEY(ELEMENT_FLOAT, 2): DECODE(uint16_t, float_from_half);
    case TYPE_KEY(ELEMENT_FLOAT, 4): DECODE(float, (double));
    case TYPE_KEY(ELEMENT_FLOAT, 8): DECODE(double, (double));
    case TYPE_KEY(ELEMENT_FLOAT, 16): DECODE(long double, from_long_double);
    }
}

void elements_decode(ElementType type, const void *bytes, int64_t count, double *values) {
    if (!type.big_endian) {
        decode_little(type, bytes, count, values);
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        uint8_t turned[sizeof(long double)];
        for (int at = 0; at < type.bytes; at++)
            turned[at] = ((const uint8_t *)bytes)[(i + 1) * type.bytes - 1 - at];
        decode_little(type, turned, 1, values + i);
    }
}

static bool is_whole_within(double value, double lowest, double highest) {
    return value >= lowest && value <= highest && value == (int32_t)value;
}

int64_t elements_encode(const double *values, int64_t count, int64_t dlc_type, void *target) {
    int64_t i = 0;
    if (dlc_type == DLC_F32) {
        const double overflow = 0x1.ffffffp127; // the least value that rounds to infinity
        for (; i < count && (!(fabs(values[i]) >= overflow) || isinf(values[i])); i++)
            ((float *)target)[i] = (float)values[i];
    } else if (dlc_type == DLC_I32) {
        for (; i < count && is_whole_within(values[i], INT32_MIN, INT32_MAX); i++)
            ((int32_t *)target)[i] = (int32_t)values[i];
    } else {
        double highest = dlc_type == DLC_BOOL ? 1 : UINT8_MAX;
        for (; i < count && is_whole_within(values[i], 0, highest); i++)
            ((uint8_t *)target)[i] = (uint8_t)values[i];
    }
    return i;
}

bool element_refuse(double value, int64_t dlc_type, Error *error) {
    static const char *const ranges[] = {[DLC_BOOL] = "0 and 1",
                                         [DLC_U8] = "whole numbers from 0 to 255",
                                         [DLC_I32] = "whole numbers from -2147483648 to 2147483647",
                                         [DLC_F32] = "numbers up to 3.4e38"};
    return FAIL(error, "%.15g does not fit %s, which holds %s", value, dlc_type_name(dlc_type), ranges[dlc_type]);
}
