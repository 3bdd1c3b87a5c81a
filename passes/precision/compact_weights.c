#include "passes/precision/compact_weights.h"

// Each that may be in bf16 costs its readers a second kernel.
enum { FEWEST_BF16_ELEMENTS = 64 * 1024 };

static DlcStorage compact_form(const State *state, const PassOptions *options) {
    const Shape *shape = &state->tensor.shape;
    if (state->role != DLC_STATE_WEIGHT || shape->rank != 2 || options->sharding)
        return DLC_STORAGE_PLAIN;
    int64_t rows = dim_constant(shape->dims[0]), columns = dim_constant(shape->dims[1]);
    // Few rows, as an adapter or a small head has, would save nothing.
    if (options->quantize && columns % DLC_BLOCK_ELEMENTS == 0 && rows >= DLC_BLOCK_ELEMENTS)
        return DLC_STORAGE_INT8;
    return rows * columns >= FEWEST_BF16_ELEMENTS || options->force_fast_paths ? DLC_STORAGE_BF16 : DLC_STORAGE_PLAIN;
}

void choose_compact_weights(Model *model, const PassOptions *options) {
    bool any_in_blocks = false;
    FOR_EACH (state, model->states) {
        state->compact = compact_form(state, options);
        any_in_blocks |= state->compact == DLC_STORAGE_INT8;
    }
    if (options->quantize && !any_in_blocks)
        report(SEVERITY_WARNING, (Location){0},
               "--quantize changes nothing: no weight is a matrix with at least %d rows, and a multiple of %d columns",
               DLC_BLOCK_ELEMENTS, DLC_BLOCK_ELEMENTS);
}
