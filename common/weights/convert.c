#include "common/weights/convert.h"

#include "common/base/half.h"

#include <math.h>
#include <string.h>

static bool is(const char *dtype, const char *name) {
    return strcmp(dtype, name) == 0;
}

bool is_real_dtype(const char *dtype) {
    return is(dtype, "F32") || is(dtype, "F16") || is(dtype, "BF16") || is(dtype, "F64");
}

bool is_whole_dtype(const char *dtype) {
    return is(dtype, "I64") || is(dtype, "I32") || is(dtype, "U8") || is(dtype, "BOOL");
}

#define CONVERT(Type, conversion)                                                                                      \
    for (int64_t i = 0; i < count; i++)                                                                                \
    floats[i] = conversion(((const Type *)stored)[i])

void convert_to_floats(const char *dtype, const void *stored, int64_t count, float *floats) {
    if (is(dtype, "F32"))
        memcpy(floats, stored, count * sizeof *floats);
    else if (is(dtype, "F16"))
        CONVERT(uint16_t, float_from_half);
    else if (is(dtype, "BF16"))
        CONVERT(uint16_t, float_from_bfloat);
    else if (is(dtype, "F64"))
        CONVERT(double, (float));
    else if (is(dtype, "I64"))
        CONVERT(int64_t, (float));
    else if (is(dtype, "I32"))
        CONVERT(int32_t, (float));
    else
        CONVERT(uint8_t, (float));
}

bool all_finite(const float *floats, int64_t count) {
    bool finite = true;
    for (int64_t i = 0; i < count; i++)
        finite &= isfinite(floats[i]) != 0;
    return finite;
}
