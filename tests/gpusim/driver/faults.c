// Spoils the results of chosen kernels and library calls, as a faulty device or library would.
#include "tests/gpusim/driver/driver.h"

#include <stdlib.h>
#include <string.h>

// Whether GPUSIM_FAULTS, a list such as "wrong:cublasLt,crash:attention", has this kind with a part of this name.
bool sim_has_fault(const char *kind, const char *name, CUcontext context) {
    const char *list = getenv("GPUSIM_FAULTS");
    if (!list || context->device->number != driver.faulty_device)
        return false;
    char *copy = strdup(list), *rest = copy;
    bool is_listed = false;
    for (char *item; !is_listed && (item = strsep(&rest, ","));) {
        const char *listed_kind = strsep(&item, ":");
        is_listed = item && strcmp(listed_kind, kind) == 0 && strstr(name, item);
    }
    free(copy);
    return is_listed;
}

static bool has_fault(const Work *work, const char *kind) {
    return sim_has_fault(kind, work->name, work->context);
}

static const Span *first_result(const Work *work) {
    for (int i = 0; work->computes && i < work->span_count; i++)
        if (work->spans[i].written && work->spans[i].bytes >= sizeof(uint32_t))
            return &work->spans[i];
    return NULL;
}

// These change whole words, so that they serve both f32 and pairs of bf16.
static void spoil(const Work *work, const Span *result, uint32_t earlier_word) {
    enum { THOUSAND = 0x447A0000, BEYOND_TF32 = 0x1FFF };
    static unsigned runs;
    uint32_t *words = (uint32_t *)sim_span_data(result);
    if (has_fault(work, "wrong"))
        words[0] = THOUSAND;
    if (has_fault(work, "unwritten"))
        words[0] = earlier_word;
    if (has_fault(work, "unrepeatable"))
        words[0] ^= runs++ % 2;
    if (has_fault(work, "coarse"))
        for (uint64_t i = 0; i < result->bytes / sizeof *words; i++)
            words[i] &= ~(uint32_t)BEYOND_TF32;
    uint64_t end = result->tensor_base + result->tensor_bytes - result->allocation->address;
    if (has_fault(work, "overrun") && end < result->allocation->bytes)
        result->allocation->data[end] = 0;
    if (has_fault(work, "crash"))
        work->context->device->error = CUDA_ERROR_LAUNCH_FAILED;
}

bool run_with_faults(Work *work, Counts *counts) {
    const Span *result = getenv("GPUSIM_FAULTS") ? first_result(work) : NULL;
    if (!result)
        return work->run(work, counts);
    uint32_t earlier_word = *(const uint32_t *)sim_span_data(result);
    bool is_done = work->run(work, counts);
    if (is_done)
        spoil(work, result, earlier_word);
    return is_done;
}
