#include "common/memory/sharding.h"

#include <stdio.h>

#include "common/macros.h"

// While a step runs, a few weights or gradients are whole, or buckets of small ones.
enum { WHOLE_AT_ONCE = 4, BUCKET_BYTES = 4 << 20 };
static const double MARGIN = 1.05;

void model_bytes_add(ModelBytes *model, DlcStateRole role, bool is_trained, double bytes) {
    if (role == DLC_STATE_WEIGHT) {
        model->weights += bytes;
        model->largest_weight = MAX(model->largest_weight, bytes);
        model->gradients += is_trained ? bytes : 0;
    } else if (role == DLC_STATE_OPTIMIZER || role == DLC_STATE_AVERAGE) {
        model->state += bytes;
    } else if (role == DLC_STATE_BUFFER) {
        model->rest += bytes;
    }
}

// Half of the weights again allows for their copies in bf16. Whole weights have new pieces that wait to be gathered,
// and micro-batches then add up whole gradients.
static double bytes_on_each(const ModelBytes *model, DlcSharding sharding, int64_t devices, bool in_parts) {
    double whole = WHOLE_AT_ONCE * (model->largest_weight + MIN(BUCKET_BYTES, model->weights / WHOLE_AT_ONCE));
    double in_pieces = model->state + model->gradients;
    if (sharding == DLC_SHARD_WEIGHTS) {
        in_pieces += 1.5 * model->weights;
    } else {
        whole += model->weights + (in_parts ? model->gradients : 0);
        in_pieces += model->gradients;
    }
    int64_t rows = in_parts ? 1 : CEIL_DIV(model->batch_size, devices);
    return MARGIN * (whole + in_pieces / (double)devices + (double)rows * model->each_row + model->rest);
}

// The fewest that would each need at most `room`, with a margin; or 0 if no number would do.
static int64_t devices_for_sharding(const ModelBytes *model, DlcSharding sharding, double room) {
    for (int64_t devices = 2; devices <= MOST_SUGGESTED_DEVICES; devices++)
        if (bytes_on_each(model, sharding, devices, false) <= room ||
            (model->takes_micro_batches && bytes_on_each(model, sharding, devices, true) <= room))
            return devices;
    return 0;
}

Description describe_sharding_cures(const ModelBytes *model, DlcSharding present, double room) {
    bool has_state = model->gradients > 0 && present == DLC_SHARD_NOTHING;
    int64_t for_optimizer = has_state ? devices_for_sharding(model, DLC_SHARD_OPTIMIZER, room) : 0;
    int64_t for_weights = present != DLC_SHARD_WEIGHTS ? devices_for_sharding(model, DLC_SHARD_WEIGHTS, room) : 0;
    Description cures = {""};
    int length = 0;
    if (for_weights)
        length = snprintf(cures.text, sizeof cures.text,
                          "Compiled with dlc --shard weights, it would fit on %jd devices", for_weights);
    if (for_optimizer)
        snprintf(cures.text + length, sizeof cures.text - length,
                 length ? ", and with --shard optimizer on %jd"
                        : "Compiled with dlc --shard optimizer, it would fit on %jd devices",
                 for_optimizer);
    return cures;
}
