#include "runtime/checkpoint/save.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/file.h"
#include "common/base/tensor.h"
#include "common/macros.h"
#include "common/weights/convert.h"
#include "common/weights/format.h"
#include "runtime/session/pieces.h"

typedef struct {
    Session *session;
    SaveContent content;
    const Base *base;
    json_t *header, *metadata;
    AtomicFile file;
    Checksum *checksum;
    int64_t described_bytes; // of the tensors that the header has so far
    float *piece;
    bool *is_trained; // by state: whether a training step writes it
} Saver;

static bool is_saved(const Saver *saver, const DlcState *state) {
    if (base_has(saver->base, state - saver->session->program->states))
        return false;
    return is_model_state(state) || (saver->content == SAVE_EVERYTHING && state->role != DLC_STATE_ACCUMULATOR);
}

static void find_trained_states(Saver *saver) {
    const DlcCode *code = &saver->session->program->cpu;
    int train = task_entry(code, TASK_TRAIN);
    if (train == DLC_NO_ENTRY)
        return;
    const DlcEntry *entry = &code->entries[train];
    for (const DlcLaunch *launch = entry->launches; launch && launch < entry->launches + entry->launch_count;
         launch++) {
        for (int64_t i = 0; i < launch->binding_count; i++) {
            const DlcBuffer *buffer = &entry->buffers[launch->bindings[i].buffer];
            if (launch->bindings[i].written && buffer->kind == DLC_BUFFER_STATE)
                saver->is_trained[buffer->index] = true;
        }
    }
}

// Adds a state to the file under one name.
typedef bool TensorWriter(Saver *saver, int64_t number, const char *name, Error *error);

static bool for_each_tensor(Saver *saver, TensorWriter *write, Error *error) {
    const DlcProgram *program = saver->session->program;
    bool ok = true;
    for (int64_t i = 0; ok && i < program->state_count; i++) {
        if (!is_saved(saver, &program->states[i]))
            continue;
        char *name = stored_name(&program->states[i], error);
        ok = name && write(saver, i, name, error);
        for (int64_t tie = 0; ok && tie < program->tie_count && program->ties[tie].is_saved; tie++)
            if (strcmp(program->ties[tie].name, name) == 0)
                ok = write(saver, i, program->ties[tie].alias, error);
        free(name);
    }
    return ok;
}

static bool describe_tensor(Saver *saver, int64_t number, const char *name, Error *error) {
    const DlcState *state = &saver->session->program->states[number];
    json_t *shape = json_array();
    bool ok = true;
    for (int axis = 0; axis < state->tensor.rank; axis++)
        ok &= json_array_append_new(shape, json_integer(state->tensor.dims[axis])) == 0;
    json_int_t start = saver->described_bytes, end = saver->described_bytes += dlc_tensor_bytes(&state->tensor);
    json_t *entry = json_pack("{ss so s[II]}", "dtype", dlc_type_facts(state->tensor.type)->dtype, "shape", shape,
                              "data_offsets", start, end);
    ok &= json_object_set_new(saver->header, name, entry) == 0;
    return ok || FAIL_OUT_OF_MEMORY(error);
}

// The text for KEY_EMA, for free(); or NULL if no averages are saved.
static char *encode_decay(const Saver *saver) {
    double decay = saver->session->program->ema_decay;
    json_t *number = decay != 0 && saver->content == SAVE_EVERYTHING ? json_real(decay) : NULL;
    char *text = number ? json_dumps(number, JSON_ENCODE_ANY) : NULL;
    json_decref(number);
    return text;
}

// Sets the text for KEY_READERS, if they have learned anything.
static bool add_readers(Saver *saver, Error *error) {
    json_t *learned = label_maps_learned(saver->session->labels);
    if (json_object_size(learned) == 0)
        return true;
    json_t *readers = json_pack("{si sO}", "version", READERS_VERSION, "inputs", learned);
    char *text = readers ? json_dumps(readers, JSON_COMPACT | JSON_SORT_KEYS) : NULL;
    bool ok = text && json_object_set_new(saver->metadata, KEY_READERS, json_string(text)) == 0;
    free(text);
    json_decref(readers);
    return ok || FAIL_OUT_OF_MEMORY(error);
}

static bool add_total_steps(Saver *saver, Error *error) {
    const Session *session = saver->session;
    if (!session->program->reads_total_steps)
        return true;
    json_t *text = json_sprintf("%lld", (long long)session->total_steps);
    return json_object_set_new(saver->metadata, KEY_TOTAL_STEPS, text) == 0 || FAIL_OUT_OF_MEMORY(error);
}

static bool build_header(Saver *saver, const char *run, Error *error) {
    const DlcProgram *program = saver->session->program;
    char step[24], unknown_sum[CHECKSUM_DIGITS + 1], *labels = label_maps_to_json(saver->session->labels);
    json_t *orders = label_maps_columns(saver->session->labels);
    char *columns = json_object_size(orders) ? json_dumps(orders, JSON_COMPACT | JSON_SORT_KEYS) : NULL;
    char *decay = encode_decay(saver), base[BASE_TEXT_BYTES];
    snprintf(step, sizeof step, "%lld", (long long)saver->session->step);
    snprintf(unknown_sum, sizeof unknown_sum, "%0*d", CHECKSUM_DIGITS, 0);
    saver->header = json_pack("{s{ss ss ss ss ss* ss* ss* ss* ss* ss*}}", "__metadata__", "format", "pt", KEY_FORMAT,
                              FORMAT_VERSION, KEY_CHECKSUM, unknown_sum, KEY_STEP, step, KEY_SOURCE,
                              program->source_hash, KEY_LABELS, labels, KEY_COLUMNS, columns, KEY_EMA, decay, KEY_RUN,
                              run, KEY_BASE, base_describe(saver->base, program, base) ? base : NULL);
    free(labels);
    free(columns);
    free(decay);
    if (!(saver->metadata = json_object_get(saver->header, "__metadata__")))
        return FAIL_OUT_OF_MEMORY(error);
    return add_readers(saver, error) && add_total_steps(saver, error) && for_each_tensor(saver, describe_tensor, error);
}

// Spaces pad the header so that the tensors start on a multiple of eight.
static bool write_header(Saver *saver, Error *error) {
    if (fseek(saver->file.stream, 0, SEEK_SET) != 0)
        return FAIL_ERRNO(error, "cannot write %s", saver->file.path);
    char *text = json_dumps(saver->header, JSON_COMPACT);
    if (!text)
        return FAIL_OUT_OF_MEMORY(error);
    uint64_t length = ROUND_UP(strlen(text), 8);
    fwrite(&length, sizeof length, 1, saver->file.stream);
    fprintf(saver->file.stream, "%s%*s", text, (int)(length - strlen(text)), "");
    free(text);
    return length <= SAFETENSORS_MAX_HEADER_BYTES ||
           FAIL(error, "cannot write %s: its names and label maps exceed %d MiB", saver->file.path,
                SAFETENSORS_MAX_HEADER_BYTES >> 20);
}

static bool write_values(Saver *saver, int64_t number, Error *error) {
    Session *session = saver->session;
    const DlcTensor *tensor = &session->program->states[number].tensor;
    int64_t average = saver->content == SAVE_AVERAGED && session->step ? average_of(session->program, number) : -1;
    int64_t source = average >= 0 ? average : number;
    float divisor = average_divisor(session->program->ema_decay, session->step);
    for (int64_t done = 0, total = dlc_tensor_bytes(tensor); done < total; done += TRANSFER_BYTES) {
        int64_t bytes = MIN(TRANSFER_BYTES, total - done), floats = tensor->type == DLC_F32 ? bytes / 4 : 0;
        if (!read_whole_state(session, source, done, saver->piece, bytes, error))
            return false;
        for (int64_t i = 0; average >= 0 && i < floats; i++)
            saver->piece[i] /= divisor;
        // What training never writes may hold infinities on purpose, as a mask does.
        if (saver->is_trained[number] && !all_finite(saver->piece, floats)) {
            session->saw_non_finite = true;
            return FAIL(error, "%s is not finite after step %lld, so %s was not written", tensor->name,
                        (long long)session->step, saver->file.path);
        }
        checksum_add_bytes(saver->checksum, saver->piece, bytes);
        if (fwrite(saver->piece, 1, bytes, saver->file.stream) != (size_t)bytes)
            return FAIL_ERRNO(error, "cannot write %s", saver->file.path);
    }
    return true;
}

static bool write_tensor(Saver *saver, int64_t number, const char *name, Error *error) {
    const DlcTensor *tensor = &saver->session->program->states[number].tensor;
    if (!session_holds(saver->session, number))
        return FAIL(error, "cannot write %s: %s is not in memory", saver->file.path, tensor->name);
    checksum_start_entry(saver->checksum, name, dlc_type_facts(tensor->type)->dtype);
    if (!write_values(saver, number, error))
        return false;
    checksum_end_entry(saver->checksum);
    return true;
}

// The header is written twice, since the checksum is known last.
static bool write_file(Saver *saver, const char *path, const char *run, Error *error) {
    find_trained_states(saver);
    if (!build_header(saver, run, error) || !atomic_file_open(&saver->file, path, error) ||
        !write_header(saver, error) || !for_each_tensor(saver, write_tensor, error))
        return false;
    char digits[CHECKSUM_DIGITS + 1];
    checksum_finish(saver->checksum, saver->metadata, digits);
    if (json_object_set_new(saver->metadata, KEY_CHECKSUM, json_string(digits)) != 0)
        return FAIL_OUT_OF_MEMORY(error);
    return write_header(saver, error) && atomic_file_commit(&saver->file, error);
}

bool save_state(Session *session, const char *path, SaveContent content, const Base *base, const char *run,
                Error *error) {
    if (!session_settle(session, error))
        return false;
    if (session->is_spoiled)
        return FAIL(error, "%s was not written: a training step failed, perhaps halfway through its update", path);
    Saver saver = {
        .session = session,
        .content = content,
        .base = base,
        .checksum = checksum_open(error),
        .piece = allocate(TRANSFER_BYTES, 1, error),
        .is_trained = allocate(session->program->state_count, sizeof(bool), error),
    };
    bool ok = saver.checksum && saver.piece && saver.is_trained && write_file(&saver, path, run, error);
    atomic_file_discard(&saver.file);
    json_decref(saver.header);
    checksum_close(saver.checksum);
    free(saver.piece);
    free(saver.is_trained);
    return ok;
}
