#include "runtime/cuda/check/readout.h"

#include "common/base/types.h"
#include "common/macros.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <xxhash.h>

enum {
    MAX_SAMPLES = 1 << 20,
    CHUNK_SAMPLES = 1 << 12,  // the stretches that are downloaded at once
    WORST_ELEMENT_FACTOR = 4, // one element may be off by this many tolerances of the largest
};

static bool is_nan(int64_t type, const void *values, int64_t position) {
    if (type == DLC_F32)
        return isnan(((const float *)values)[position]);
    if (type == DLC_BF16)
        return isnan(float_from_bfloat(((const uint16_t *)values)[position]));
    return isnan(dlc_load(type, values, position));
}

// `values` are the elements from `first` on, which is the start of a stretch.
static void take_in(Readout *readout, int64_t type, const void *values, int64_t first, int64_t count, int64_t stretch) {
    readout->all_bits = XXH64(values, count * dlc_type_bytes(type), readout->all_bits);
    for (int64_t i = 0; i < count; i++) {
        if (is_nan(type, values, i)) {
            readout->nan_count++;
            readout->nan_places += scramble(first + i);
        }
    }
    for (int64_t start = 0; start < count; start += stretch) {
        int64_t position = start + (int64_t)(scramble(first + start) % MIN(stretch, count - start));
        readout->samples[readout->sample_count++] = (float)dlc_load(type, values, position);
    }
}

bool read_out(Readout *readout, const Gpu *gpu, CUdeviceptr tensor, int64_t type, int64_t bytes, Error *error) {
    int64_t width = dlc_type_bytes(type), elements = bytes / width;
    int64_t stretch = MAX(CEIL_DIV(elements, MAX_SAMPLES), 1);
    int64_t chunk = MIN(stretch * MAX(MAX_SAMPLES / stretch, CHUNK_SAMPLES), elements);
    readout_free(readout);
    void *values = allocate(chunk, width, error);
    bool ok = values && (readout->samples = allocate(CEIL_DIV(elements, stretch), sizeof(float), error));
    for (int64_t first = 0; ok && first < elements; first += chunk) {
        int64_t count = MIN(chunk, elements - first);
        ok = gpu_download(gpu, values, (void *)(tensor + first * width), count * width, error) && gpu_wait(gpu, error);
        if (ok)
            take_in(readout, type, values, first, count, stretch);
    }
    free(values);
    return ok;
}

void readout_free(Readout *readout) {
    free(readout->samples);
    *readout = (Readout){0};
}

bool readouts_agree(const Readout *found, const Readout *expected, double tolerance, Error *error) {
    if (found->nan_places != expected->nan_places)
        return FAIL(error, "%" PRId64 " elements are NaN or unwritten, against %" PRId64 " of the plain kernel's",
                    found->nan_count, expected->nan_count);
    double squares = 0, squared_errors = 0, largest = 0, worst = 0;
    for (int64_t i = 0; i < expected->sample_count; i++) {
        double wanted = expected->samples[i], value = found->samples[i];
        double difference = value == wanted || isnan(wanted) ? 0 : fabs(value - wanted);
        double size = isfinite(wanted) ? fabs(wanted) : 0;
        squares += size * size;
        squared_errors += difference * difference;
        largest = MAX(largest, size);
        worst = MAX(worst, difference);
    }
    if (sqrt(squared_errors) > tolerance * sqrt(squares))
        return FAIL(error, "its relative error against the plain kernel is %.1e, and %.0e is allowed",
                    sqrt(squared_errors / squares), tolerance);
    if (worst > WORST_ELEMENT_FACTOR * tolerance * largest)
        return FAIL(error, "an element differs from the plain kernel's by %.1e of the largest, and %.0e is allowed",
                    worst / largest, WORST_ELEMENT_FACTOR * tolerance);
    return true;
}
