#include "runtime/cuda/placement.h"

#include "common/base/tensor.h"
#include "runtime/cuda/launch/launch.h"

#include <inttypes.h>

// The bytes that a launch copies to the given side.
static int64_t transferred(const Device *device, const DlcEntry *entry, int64_t number, Side target, int64_t rows) {
    const DlcLaunch *launch = &entry->launches[number];
    const DlcSize *bytes = launch_detail(entry, number, DLC_CUDA_TRANSFER);
    return bytes && buffer_side(&entry->buffers[launch->bindings[1].buffer]) == target
               ? dlc_size_most(*bytes, &device->program->sizes, rows)
               : 0;
}

Traffic cuda_traffic(const Device *device, int id, int64_t rows) {
    const DlcEntry *entry = device_entry(device, id);
    Traffic traffic = {DLC_CONTROL_COUNT * sizeof(int32_t), sizeof(DlcFault)};
    for (int64_t i = 0; i < entry->buffer_count; i++)
        if (entry->buffers[i].kind == DLC_BUFFER_INPUT && entry->buffers[i].on_gpu)
            traffic.to_gpu_bytes += dlc_size_most(entry->buffers[i].bytes, &device->program->sizes, rows);
    for (int64_t i = 0; i < entry->result_count; i++)
        if (entry->buffers[entry->results[i].buffer].on_gpu)
            traffic.to_host_bytes +=
                dlc_size_most(entry->buffers[entry->results[i].buffer].bytes, &device->program->sizes, rows);
    for (int64_t i = 0; i < entry->launch_count; i++) {
        traffic.to_gpu_bytes += transferred(device, entry, i, SIDE_GPU, rows);
        traffic.to_host_bytes += transferred(device, entry, i, SIDE_HOST, rows);
    }
    return traffic;
}

static const DlcTensor *weight_in(const Device *device, const DlcBuffer *buffer) {
    const DlcState *state = buffer->kind == DLC_BUFFER_STATE ? &device->program->states[buffer->index] : NULL;
    return state && is_model_state(state) ? &state->tensor : NULL;
}

static void print_side(FILE *out, const Device *device, const DlcEntry *entry, Side side) {
    int64_t weights = 0, bytes = 0, launches = 0;
    for (int64_t i = 0; i < entry->buffer_count; i++) {
        const DlcTensor *weight =
            buffer_side(&entry->buffers[i]) == side ? weight_in(device, &entry->buffers[i]) : NULL;
        weights += weight != NULL;
        bytes += weight ? dlc_tensor_bytes(weight) : 0;
    }
    for (int64_t i = 0; i < entry->launch_count; i++)
        launches += is_host_launch(entry, i) == (side == SIDE_HOST);
    fprintf(out, "    on the %s: %" PRId64 " launches, %" PRId64 " weights (%s)%s\n", side == SIDE_GPU ? "gpu" : "cpu",
            launches, weights, describe_bytes(bytes).text,
            side == SIDE_HOST && launches + weights ? ", because of `on cpu` or a decoder" : "");
}

static void print_host_work(FILE *out, const Device *device, const DlcEntry *entry, int64_t rows) {
    for (int64_t i = 0; i < entry->buffer_count; i++) {
        const DlcTensor *weight = entry->buffers[i].on_gpu ? NULL : weight_in(device, &entry->buffers[i]);
        if (weight)
            fprintf(out, "      weight %s\n", weight->name);
    }
    for (int64_t i = 0; i < entry->launch_count; i++) {
        const DlcLaunch *launch = &entry->launches[i];
        int64_t up = transferred(device, entry, i, SIDE_GPU, rows),
                down = transferred(device, entry, i, SIDE_HOST, rows);
        if (is_host_launch(entry, i))
            fprintf(out, "      %s  %s\n", launch->name, launch->lines);
        else if (up || down)
            fprintf(out, "      copy of %s to the %s  %s\n", describe_bytes(up + down).text, up ? "gpu" : "cpu",
                    launch->lines);
    }
}

void cuda_print_placement(FILE *out, const Device *device, int id, int64_t rows) {
    const DlcEntry *entry = device_entry(device, id);
    fprintf(out, "  placement\n");
    print_side(out, device, entry, SIDE_GPU);
    print_side(out, device, entry, SIDE_HOST);
    print_host_work(out, device, entry, rows);
    Traffic traffic = cuda_traffic(device, id, rows);
    fprintf(out, "    moved per step: %s to the gpu, %s to the cpu\n", describe_bytes(traffic.to_gpu_bytes).text,
            describe_bytes(traffic.to_host_bytes).text);
}
