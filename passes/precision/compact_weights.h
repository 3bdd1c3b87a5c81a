// Chooses the compact form in which a device may hold each weight that it does not train: see common/abi/storage.h.
#pragma once

#include "passes/base/compilation.h"

// Sets each state's `compact`, and changes no graph. Under `quantize`, it warns if no weight can be.
void choose_compact_weights(Model *model, const PassOptions *options);

static inline DlcStorage compact_form_in(const Entry *entry, const State *state) {
    return state->trained && entry->task == DLC_TASK_TRAIN ? DLC_STORAGE_PLAIN : state->compact;
}
