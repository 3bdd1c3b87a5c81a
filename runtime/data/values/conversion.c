// Parquet has only two widths of integers and two of floats, so those get loops of their own. They test nothing until
// their end, so that they become vector code.
#include "runtime/data/values/conversion.h"

#include "common/macros.h"

#include <string.h>

enum { CONVERTED_AT_ONCE = 512 };

// Less the type's lowest, every number that fits has only the bits of `span`.
#define NARROW_INTEGERS(name, From, To, lowest, span)                                                                  \
    static bool name(const char *restrict numbers, int64_t count, To converted[restrict]) {                            \
        From bits = 0;                                                                                                 \
        for (int64_t i = 0; i < count; i++) {                                                                          \
            From number;                                                                                               \
            memcpy(&number, numbers + i * sizeof number, sizeof number);                                               \
            bits |= number - (From)(lowest);                                                                           \
            converted[i] = (To)number;                                                                                 \
        }                                                                                                              \
        return bits <= (span);                                                                                         \
    }

NARROW_INTEGERS(i64_to_i32, uint64_t, int32_t, INT32_MIN, UINT32_MAX)
NARROW_INTEGERS(i64_to_u8, uint64_t, uint8_t, 0, UINT8_MAX)
NARROW_INTEGERS(i32_to_u8, uint32_t, uint8_t, 0, UINT8_MAX)

// Gives false for any infinity, which may or may not have been one before.
static bool f64_to_f32(const char *restrict numbers, int64_t count, float *restrict converted) {
    int infinities = 0;
    for (int64_t i = 0; i < count; i++) {
        double number;
        memcpy(&number, numbers + i * sizeof number, sizeof number);
        converted[i] = (float)number;
        infinities |= fabsf(converted[i]) == INFINITY;
    }
    return !infinities;
}

static bool convert_through_doubles(ElementType element, const char *numbers, int64_t count, int64_t type,
                                    char *converted) {
    double values[CONVERTED_AT_ONCE];
    for (int64_t done = 0; done < count; done += CONVERTED_AT_ONCE) {
        int64_t part = MIN(CONVERTED_AT_ONCE, count - done);
        elements_decode(element, numbers + done * element.bytes, part, values);
        if (elements_encode(values, part, type, converted + done * dlc_type_bytes(type)) < part)
            return false;
    }
    return true;
}

bool elements_convert(ElementType element, const char *numbers, int64_t count, int64_t dlc_type, void *converted) {
    bool is_whole = (element.kind == ELEMENT_SIGNED || element.kind == ELEMENT_UNSIGNED) && !element.big_endian;
    if (element_is_native(element, dlc_type)) {
        memcpy(converted, numbers, count * element.bytes);
        return true;
    }
    if (is_whole && dlc_type == DLC_U8 && element.bytes >= 4)
        return (element.bytes == 4 ? i32_to_u8 : i64_to_u8)(numbers, count, converted);
    if (dlc_type == DLC_I32 && element_is_native(element, DLC_I64))
        return i64_to_i32(numbers, count, converted);
    if (dlc_type == DLC_F32 && element_is_native(element, DLC_F64) && f64_to_f32(numbers, count, converted))
        return true;
    return convert_through_doubles(element, numbers, count, dlc_type, converted);
}

bool floats_are_finite(const float *values, int64_t count) {
    int others = 0;
    for (int64_t i = 0; i < count; i++)
        others |= !(fabsf(values[i]) < INFINITY);
    return !others;
}
