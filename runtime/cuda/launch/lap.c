#include "runtime/cuda/launch/lap.h"

#include "common/macros.h"

#include <stdlib.h>

static bool record(const Gpu *gpu, CUevent *event, Error *error) {
    const CudaLibraries *cuda = &gpu->cuda;
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    if ((!*event && !DRIVER(cuda, error, cuEventCreate, event, CU_EVENT_DEFAULT)) ||
        !DRIVER(cuda, error, cuStreamIsCapturing, gpu->stream, &capture))
        return false;
    // A plain record in a capture only orders the graph's nodes, and the external kind is refused outside one.
    return DRIVER(cuda, error, cuEventRecordWithFlags, *event, gpu->stream,
                  capture == CU_STREAM_CAPTURE_STATUS_NONE ? CU_EVENT_RECORD_DEFAULT : CU_EVENT_RECORD_EXTERNAL);
}

bool lap_start(Lap *lap, const Gpu *gpu, Error *error) {
    lap->next_mark = 0;
    return record(gpu, &lap->start, error);
}

static bool add_mark(Lap *lap, Error *error) {
    CUevent *marks = reallocarray((void *)lap->marks, lap->event_count + 1, sizeof(CUevent));
    if (!marks)
        return FAIL_OUT_OF_MEMORY(error);
    lap->marks = marks;
    marks[lap->event_count++] = NULL;
    return true;
}

bool lap_mark(Lap *lap, const Gpu *gpu, Error *error) {
    if (lap->next_mark == lap->event_count && !add_mark(lap, error))
        return false;
    lap->mark_count = lap->next_mark + 1;
    return record(gpu, &lap->marks[lap->next_mark++], error);
}

bool lap_end(Lap *lap, const Gpu *gpu, Error *error) {
    return lap->is_running = record(gpu, &lap->end, error);
}

bool lap_read(Lap *lap, const Gpu *gpu, DeviceTimes *times, Error *error) {
    CUevent from = lap->start;
    for (int i = 0; lap->is_running && i <= lap->mark_count; i++) {
        CUevent to = i < lap->mark_count ? lap->marks[i] : lap->end;
        float milliseconds = 0;
        if (!DRIVER(&gpu->cuda, error, cuEventElapsedTime, &milliseconds, from, to))
            return false;
        if (i % 2)
            times->wait_seconds += milliseconds / 1e3;
        else
            times->compute_seconds += milliseconds / 1e3;
        from = to;
    }
    lap->is_running = false;
    return true;
}

bool lap_is_held_up(const Lap *lap, const Gpu *gpu) {
    for (int i = 0; i + 1 < lap->mark_count; i += 2)
        if (gpu->cuda.cuEventQuery(lap->marks[i]) == CUDA_SUCCESS &&
            gpu->cuda.cuEventQuery(lap->marks[i + 1]) == CUDA_ERROR_NOT_READY)
            return true;
    return false;
}

void lap_free(Lap *lap, const Gpu *gpu) {
    gpu_destroy_event(gpu, lap->start);
    gpu_destroy_event(gpu, lap->end);
    for (int i = 0; i < lap->event_count; i++)
        gpu_destroy_event(gpu, lap->marks[i]);
    free((void *)lap->marks);
}
