// Copies a model from one session to another of the same program, which may be on another device.
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/tensor.h"
#include "common/macros.h"
#include "runtime/session/session.h"

enum { PIECE_BYTES = 1 << 20 };

bool session_copy_labels(Session *target, const Session *source, Error *error) {
    char *labels = label_maps_to_json(source->labels);
    bool ok = !labels || label_maps_load(target->labels, labels, "the training data", error);
    free(labels);
    json_object_update(label_maps_columns(target->labels), label_maps_columns(source->labels));
    json_object_update(label_maps_learned(target->labels), label_maps_learned(source->labels));
    return ok;
}

bool session_copy_model(Session *target, Session *source, Error *error) {
    const DlcProgram *program = source->program;
    target->step = source->step;
    target->total_steps = source->total_steps;
    target->seed = source->seed;
    target->flags_changed = true;
    memcpy(target->flags, source->flags, program->flag_count * sizeof *target->flags);
    char *piece = allocate(PIECE_BYTES, 1, error);
    bool ok = piece != NULL;
    for (int64_t i = 0; i < program->state_count; i++) {
        int64_t total = session_holds(target, i) ? dlc_tensor_bytes(&program->states[i].tensor) : 0;
        for (int64_t done = 0; ok && done < total; done += PIECE_BYTES) {
            int64_t bytes = MIN(PIECE_BYTES, total - done);
            ok = source->device->methods->read_state(source->device, i, done, piece, bytes, error) &&
                 target->device->methods->write_state(target->device, i, done, piece, bytes, error);
        }
    }
    free(piece);
    return ok;
}
