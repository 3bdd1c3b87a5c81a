#include "common/weights/format.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "common/base/file.h"
#include "common/base/tensor.h"
#include "common/macros.h"

struct Checksum {
    XXH64_state_t *entry;
    uint64_t sum;
};

char *stored_name(const DlcState *state, Error *error) {
    return allocate_text(error, "%s%s", is_model_state(state) ? "" : RESUME_PREFIX, state->tensor.name);
}

float average_divisor(double decay, int64_t steps) {
    return (float)(1 - pow(decay, (double)steps));
}

Checksum *checksum_open(Error *error) {
    Checksum *checksum = allocate(1, sizeof *checksum, error);
    if (!checksum || (checksum->entry = XXH64_createState()))
        return checksum;
    free(checksum);
    error_out_of_memory(error);
    return NULL;
}

void checksum_close(Checksum *checksum) {
    if (checksum)
        XXH64_freeState(checksum->entry);
    free(checksum);
}

void checksum_start_entry(Checksum *checksum, const char *name, const char *dtype) {
    XXH64_reset(checksum->entry, 0);
    XXH64_update(checksum->entry, name, strlen(name) + 1);
    XXH64_update(checksum->entry, dtype, strlen(dtype) + 1);
}

void checksum_add_bytes(Checksum *checksum, const void *bytes, int64_t count) {
    XXH64_update(checksum->entry, bytes, count);
}

void checksum_end_entry(Checksum *checksum) {
    checksum->sum += XXH64_digest(checksum->entry);
}

void checksum_finish(Checksum *checksum, json_t *metadata, char digits[CHECKSUM_DIGITS + 1]) {
    for (void *at = json_object_iter(metadata); at; at = json_object_iter_next(metadata, at)) {
        const char *key = json_object_iter_key(at), *value = json_string_value(json_object_iter_value(at));
        if (value && has_prefix(key, "dlc.") && strcmp(key, KEY_CHECKSUM) != 0) {
            checksum_start_entry(checksum, key, "");
            checksum_add_bytes(checksum, value, (int64_t)strlen(value));
            checksum_end_entry(checksum);
        }
    }
    snprintf(digits, CHECKSUM_DIGITS + 1, "%016" PRIx64, checksum->sum);
}

static bool hash_tensors(const Safetensors *file, Checksum *checksum, char *piece, Error *error) {
    for (int64_t i = 0; i < file->count; i++) {
        const StoredTensor *tensor = &file->tensors[i];
        checksum_start_entry(checksum, tensor->name, tensor->dtype);
        for (int64_t done = 0; done < tensor->bytes; done += TRANSFER_BYTES) {
            int64_t bytes = MIN(TRANSFER_BYTES, tensor->bytes - done);
            if (!safetensors_read(file, tensor, done, piece, bytes, error))
                return false;
            checksum_add_bytes(checksum, piece, bytes);
        }
        checksum_end_entry(checksum);
    }
    return true;
}

bool stored_verify(const Safetensors *file, Error *error) {
    const char *version = safetensors_metadata(file, KEY_FORMAT), *expected = safetensors_metadata(file, KEY_CHECKSUM);
    if (version && strcmp(version, FORMAT_VERSION) != 0)
        return FAIL(error,
                    "%s has format version %s, and this executable reads version %s: compile it with a newer dlc",
                    file->path, version, FORMAT_VERSION);
    if (!expected)
        return true;
    char found[CHECKSUM_DIGITS + 1];
    Checksum *checksum = checksum_open(error);
    char *piece = allocate(TRANSFER_BYTES, 1, error);
    bool ok = checksum && piece && hash_tensors(file, checksum, piece, error);
    if (ok)
        checksum_finish(checksum, json_object_get(file->header, "__metadata__"), found);
    checksum_close(checksum);
    free(piece);
    if (ok && strcmp(found, expected) != 0)
        return FAIL(error,
                    "%s is damaged: its contents do not match its checksum\n  If it was edited on purpose, remove %s "
                    "from its metadata.",
                    file->path, KEY_CHECKSUM);
    return ok;
}

static int64_t stored_count(const Safetensors *file, const char *key) {
    const char *text = safetensors_metadata(file, key);
    int64_t count = text ? strtoll(text, NULL, 10) : 0;
    return count > 0 && count <= INT32_MAX ? count : 0;
}

int64_t stored_step(const Safetensors *file) {
    return stored_count(file, KEY_STEP);
}

int64_t stored_total_steps(const Safetensors *file) {
    return stored_count(file, KEY_TOTAL_STEPS);
}

bool has_other_source(const Safetensors *file, const DlcProgram *program) {
    const char *source = safetensors_metadata(file, KEY_SOURCE);
    return source && program->source_hash && strcmp(source, program->source_hash) != 0;
}

double stored_decay(const Safetensors *file, const DlcProgram *program) {
    const char *text = safetensors_metadata(file, KEY_EMA);
    double decay = text ? strtod(text, NULL) : 0;
    return decay > 0 && decay < 1 ? decay : program->ema_decay;
}

int64_t average_of(const DlcProgram *program, int64_t weight) {
    for (int64_t i = 0; program->ema_decay != 0 && i < program->state_count; i++)
        if (program->states[i].role == DLC_STATE_AVERAGE && program->states[i].owner == weight)
            return i;
    return -1;
}
