#include "runtime/data/values/element.h"

#include "common/base/tensor.h"

#include <string.h>

ElementType element_type_of(int64_t dlc_type) {
    return (ElementType){dlc_type_facts(dlc_type)->kind, (int)dlc_type_bytes(dlc_type), false};
}

// A file's true may be any byte but 0, so its bools are never taken as they are.
bool element_is_native(ElementType type, int64_t dlc_type) {
    ElementType native = element_type_of(dlc_type);
    return type.kind != ELEMENT_BOOL && type.kind == native.kind && type.bytes == native.bytes &&
           (!type.big_endian || type.bytes == 1);
}

bool element_always_converts(ElementType type, int64_t dlc_type) {
    ElementType own = element_type_of(dlc_type);
    if (type.kind == ELEMENT_BOOL || (kind_is_float(own.kind) && !kind_is_float(type.kind)))
        return true;
    bool is_like = type.kind == own.kind || (kind_is_float(type.kind) && kind_is_float(own.kind));
    if (is_like)
        return type.bytes <= own.bytes;
    return type.kind == ELEMENT_UNSIGNED && own.kind == ELEMENT_SIGNED && type.bytes < own.bytes;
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
#define FILE_TYPE(NAME, kind, Bits, widen)                                                                             \
    case TYPE_KEY(ELEMENT_##kind, sizeof(Bits)): DECODE(Bits, widen);
#define TYPE(NAME, kind, Bits, widen, ...) FILE_TYPE(NAME, kind, Bits, widen)
#include "common/abi/types.def"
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

// A float may be rounded, but not to infinity. Anything else must be kept exactly.
#define ENCODE(kind, Bits, widen, narrow)                                                                              \
    for (; i < count; i++) {                                                                                           \
        double value = values[i];                                                                                      \
        if (!kind_is_float(kind) && !(value >= lowest && value <= highest))                                            \
            break;                                                                                                     \
        Bits bits = narrow(value);                                                                                     \
        if (kind_is_float(kind) ? isinf((double)widen(bits)) && !isinf(value) : widen(bits) != value)                  \
            break;                                                                                                     \
        ((Bits *)target)[i] = bits;                                                                                    \
    }                                                                                                                  \
    break

int64_t elements_encode(const double *values, int64_t count, int64_t dlc_type, void *target) {
    double lowest = dlc_type_facts(dlc_type)->lowest, highest = dlc_type_facts(dlc_type)->highest;
    int64_t i = 0;
    switch (dlc_type) {
#define TYPE(NAME, kind, Bits, widen, narrow, ...)                                                                     \
    case DLC_##NAME: ENCODE(ELEMENT_##kind, Bits, widen, narrow);
#include "common/abi/types.def"
    }
    return i;
}

bool element_refuse(double value, int64_t dlc_type, Error *error) {
    const TypeFacts *facts = dlc_type_facts(dlc_type);
    error_format(error, "%.15g does not fit %s, which holds ", value, facts->name);
    if (facts->kind == ELEMENT_BOOL) {
        error_append(error, "0 and 1");
    } else if (kind_is_float(facts->kind)) {
        int exponent = (int)log10(facts->highest);
        error_append(error, "numbers up to %.1fe%d", facts->highest / pow(10, exponent), exponent);
    } else {
        error_append(error, "whole numbers from %.0f to %.0f", facts->lowest, facts->highest);
    }
    return false;
}
