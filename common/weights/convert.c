#include "common/weights/convert.h"

#include "common/base/types.h"

#include <math.h>
#include <string.h>

bool is_real_dtype(const char *dtype) {
    return kind_is_float(dtype_facts(dtype)->kind);
}

bool is_whole_dtype(const char *dtype) {
    const TypeFacts *facts = dtype_facts(dtype);
    return *facts->name && !kind_is_float(facts->kind);
}

void convert_to_floats(const char *dtype, const void *stored, int64_t count, float *floats) {
    if (strcmp(dtype, "F32") == 0) {
        memcpy(floats, stored, count * sizeof *floats);
        return;
    }
#define FILE_TYPE(NAME, kind, Bits, widen)                                                                             \
    if (strcmp(dtype, #NAME) == 0)                                                                                     \
        for (int64_t i = 0; i < count; i++)                                                                            \
            floats[i] = (float)widen(((const Bits *)stored)[i]);
#define TYPE(NAME, kind, Bits, widen, ...) FILE_TYPE(NAME, kind, Bits, widen)
#include "common/abi/types.def"
}

bool all_finite(const float *floats, int64_t count) {
    bool finite = true;
    for (int64_t i = 0; i < count; i++)
        finite &= isfinite(floats[i]) != 0;
    return finite;
}
