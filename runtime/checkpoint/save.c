#include "runtime/checkpoint/save.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/file.h"
#include "common/base/tensor.h"
#include "common/macros.h"
#include "common/weights/convert.h"
#include "common/weights/format.h"
#include "common/weights/new_header.h"
#include "runtime/session/pieces.h"

typedef struct {
    Session *session;
    SaveContent content;
    const Base *base;
    NewHeader header;
    AtomicFile file;
    Checksum *checksum;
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
    const DlcTensor *tensor = &saver->session->program->states[number].tensor;
    return new_header_add(&saver->header, name, dlc_type_facts(tensor->type)->dtype, tensor->rank, tensor->dims, error);
}

// ---- The metadata. Each of these gives false if memory runs out. ----

static bool set_text(json_t *metadata, const char *key, const char *text) {
    return !text || json_object_set_new(metadata, key, json_string(text)) == 0;
}

static bool set_count(json_t *metadata, const char *key, int64_t count) {
    return json_object_set_new(metadata, key, json_sprintf("%jd", count)) == 0;
}

// Metadata are strings, so the value goes in as its text. It is taken over.
static bool set_json(json_t *metadata, const char *key, json_t *value) {
    char *text = json_dumps(value, JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY);
    bool ok = text && set_text(metadata, key, text);
    free(text);
    json_decref(value);
    return ok;
}

// What gives the inputs' numbers their meaning.
static bool set_meanings(json_t *metadata, LabelMaps *maps) {
    char *labels = label_maps_to_json(maps);
    json_t *columns = label_maps_columns(maps), *learned = label_maps_learned(maps);
    bool ok = set_text(metadata, KEY_LABELS, labels);
    free(labels);
    if (json_object_size(columns))
        ok &= set_json(metadata, KEY_COLUMNS, json_incref(columns));
    if (json_object_size(learned))
        ok &= set_json(metadata, KEY_READERS, json_pack("{si sO}", "version", READERS_VERSION, "inputs", learned));
    return ok;
}

static bool set_metadata(const Saver *saver, const char *run) {
    const Session *session = saver->session;
    const DlcProgram *program = session->program;
    json_t *metadata = saver->header.metadata;
    char unknown_sum[CHECKSUM_DIGITS + 1], base[BASE_TEXT_BYTES];
    snprintf(unknown_sum, sizeof unknown_sum, "%0*d", CHECKSUM_DIGITS, 0);
    bool ok = set_text(metadata, KEY_FORMAT, FORMAT_VERSION) && set_text(metadata, KEY_CHECKSUM, unknown_sum) &&
              set_count(metadata, KEY_STEP, session->step) && set_text(metadata, KEY_SOURCE, program->source_hash) &&
              set_meanings(metadata, session->labels) && set_text(metadata, KEY_RUN, run);
    if (program->ema_decay != 0 && saver->content == SAVE_EVERYTHING)
        ok &= set_json(metadata, KEY_EMA, json_real(program->ema_decay));
    if (base_describe(saver->base, program, base))
        ok &= set_text(metadata, KEY_BASE, base);
    if (program->reads_total_steps)
        ok &= set_count(metadata, KEY_TOTAL_STEPS, session->total_steps);
    return ok;
}

// ---- The file ----

static bool build_header(Saver *saver, const char *run, Error *error) {
    return new_header_open(&saver->header, json_pack("{ss}", "format", "pt"), error) &&
           (set_metadata(saver, run) || FAIL_OUT_OF_MEMORY(error)) && for_each_tensor(saver, describe_tensor, error);
}

static bool write_header(Saver *saver, Error *error) {
    if (fseek(saver->file.stream, 0, SEEK_SET) != 0)
        return FAIL_ERRNO(error, "cannot write %s", saver->file.path);
    return new_header_write(&saver->header, saver->file.stream, saver->file.path, error);
}

static bool write_values(Saver *saver, int64_t number, Error *error) {
    Session *session = saver->session;
    const DlcTensor *tensor = &session->program->states[number].tensor;
    int64_t average = saver->content == SAVE_AVERAGED && session->step ? average_of(session->program, number) : -1;
    int64_t source = average >= 0 ? average : number;
    float divisor = average_divisor(session->program->ema_decay, session->step);
    for (int64_t done = 0, total = dlc_tensor_bytes(tensor); done < total; done += TRANSFER_BYTES) {
        int64_t bytes = MIN(TRANSFER_BYTES, total - done);
        int64_t floats = tensor->type == DLC_F32 ? bytes / (int64_t)sizeof(float) : 0;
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
    checksum_finish(saver->checksum, saver->header.metadata, digits);
    if (!set_text(saver->header.metadata, KEY_CHECKSUM, digits))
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
    new_header_close(&saver.header);
    checksum_close(saver.checksum);
    free(saver.piece);
    free(saver.is_trained);
    return ok;
}
