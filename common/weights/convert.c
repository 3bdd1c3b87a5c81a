#include "common/weights/convert.h"

#include "common/base/types.h"
#include "common/macros.h"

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

bool read_floats(const Safetensors *file, const StoredTensor *tensor, int64_t first, int64_t count, float *floats,
                 Error *error) {
    double stored[4096]; // of the widest type
    int64_t size = dtype_facts(tensor->dtype)->bytes;
    for (int64_t done = 0; done < count; done += COUNT_OF(stored)) {
        int64_t piece = MIN(COUNT_OF(stored), count - done);
        if (!safetensors_read(file, tensor, (first + done) * size, stored, piece * size, error))
            return false;
        convert_to_floats(tensor->dtype, stored, piece, floats + done);
    }
    return true;
}

bool all_finite(const float *floats, int64_t count) {
    bool finite = true;
    for (int64_t i = 0; i < count; i++)
        finite &= isfinite(floats[i]) != 0;
    return finite;
}
