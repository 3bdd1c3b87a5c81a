// Runs a decoder with a task for each row.
#include "runtime/cpu/pool.h"

#include <stddef.h>

typedef struct {
    const CpuDecoderKernel *kernel;
    const char *operand;
    char *result, *scratch;
} DecodeJob;

static void decode_task(const void *opaque, int64_t row, void *thread_scratch) {
    (void)thread_scratch;
    const DecodeJob *job = opaque;
    const CpuDecoderKernel *kernel = job->kernel;
    int64_t scratch_bytes = decoder_scratch_bytes(&kernel->decoder);
    decode_row(&kernel->decoder, job->operand + row * kernel->operand_bytes, job->result + row * kernel->result_bytes,
               scratch_bytes ? job->scratch + row * scratch_bytes : NULL);
}

void dlc_cpu_decode(DlcFrame *frame, int64_t launch) {
    void *arguments[3] = {0};
    const CpuDecoderKernel *kernel = cpu_begin_launch(frame, launch, arguments);
    DecodeJob job = {kernel, arguments[0], arguments[1], arguments[2]};
    cpu_run_tasks(frame->cpu, decode_task, &job, dlc_size(kernel->rows, frame->sizes));
    cpu_end_launch(frame, launch);
}
