#include "runtime/checkpoint/weights.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/base/file.h"
#include "common/base/tensor.h"
#include "common/macros.h"
#include "common/weights/blocks.h"
#include "common/weights/convert.h"
#include "common/weights/format.h"
#include "common/weights/names.h"
#include "common/weights/storage.h"
#include "common/weights/values.h"
#include "runtime/checkpoint/meanings.h"
#include "runtime/checkpoint/vectors.h"
#include "runtime/data/formats/arrays/array_file.h"
#include "runtime/device/holdings.h"
#include "runtime/session/pieces.h"

enum { FLOAT_BYTES = sizeof(float) };

// One state on its way in.
typedef struct {
    Session *session;
    int64_t state;
    bool has_non_finite;
} Destination;

static const DlcTensor *declared_as(const Destination *destination) {
    return &destination->session->program->states[destination->state].tensor;
}

static bool store_floats(void *context, int64_t first, const float *values, int64_t count, Error *error) {
    Destination *destination = context;
    destination->has_non_finite |= !all_finite(values, count);
    return write_held_bytes(destination->session, destination->state, first * FLOAT_BYTES, values, count * FLOAT_BYTES,
                            error);
}

// A moving average is kept as the weight that it stands for, times a factor that depends on the decay and the step.
typedef struct {
    float in_file, in_session;
} Factors;

static Factors find_factors(const Destination *destination, const Safetensors *file, const Match *match) {
    const DlcProgram *program = destination->session->program;
    int64_t step = stored_step(file);
    bool is_stored_average = has_prefix(match->tensor->name, RESUME_PREFIX);
    bool goes_to_average = program->states[destination->state].role == DLC_STATE_AVERAGE;
    if (!step || !(match->is_average || goes_to_average))
        return (Factors){1, 1};
    return (Factors){is_stored_average ? average_divisor(stored_decay(file, program), step) : 1,
                     goes_to_average ? average_divisor(program->ema_decay, step) : 1};
}

static bool copy_integers(const Destination *destination, const Match *match, int64_t first, int64_t count,
                          ValuePiece *piece, Error *error) {
    int64_t size = dlc_type_bytes(declared_as(destination)->type);
    return safetensors_read(&match->file->contents, match->tensor, first * size, piece->stored, count * size, error) &&
           write_held_bytes(destination->session, destination->state, first * size, piece->stored, count * size, error);
}

// Under --quantize, a weight has the same values on a device that holds it in floats.
static bool is_rounded_to_blocks(const Session *session, const DlcState *state) {
    return state->compact == DLC_STORAGE_INT8 && !(state->trained && (session->workload.tasks & TASK_TRAIN));
}

static bool round_tensor(Destination *destination, const Match *match, ValuePiece *piece, Error *error) {
    Device *device = destination->session->device;
    const DlcState *state = &device->program->states[destination->state];
    DlcBlock *held = device_choose_storage(device, destination->state, true);
    BlockReader reader;
    bool ok = block_reader_open(&reader, state, match, error);
    for (int64_t done = 0, total = dlc_tensor_elements(&state->tensor); ok && done < total; done += VALUES_AT_ONCE) {
        int64_t count = MIN(VALUES_AT_ONCE, total - done);
        DlcBlock *blocks = held ? held + done / DLC_BLOCK_ELEMENTS : (DlcBlock *)piece->stored;
        ok = read_blocks(&reader, done, count, blocks, error);
        destination->has_non_finite |= ok && !storage_is_finite(DLC_STORAGE_INT8, blocks, count);
        if (ok && !held) {
            storage_widen(DLC_STORAGE_INT8, blocks, count, piece->floats);
            ok = store_floats(destination, done, piece->floats, count, error);
        }
    }
    block_reader_close(&reader);
    return ok;
}

static bool copy_tensor(Destination *destination, const Match *match, ValuePiece *piece, Error *error) {
    Session *session = destination->session;
    const DlcState *state = &session->program->states[destination->state];
    ByteRange held = held_bytes(session, destination->state);
    int64_t held_size = dlc_type_bytes(state->tensor.type), end = held.end / held_size;
    Factors factors = find_factors(destination, &match->file->contents, match);
    device_choose_storage(session->device, destination->state, false);
    for (int64_t done = held.start / held_size; done < end; done += VALUES_AT_ONCE) {
        int64_t count = MIN(VALUES_AT_ONCE, end - done);
        if (state->tensor.type != DLC_F32) {
            if (!copy_integers(destination, match, done, count, piece, error))
                return false;
            continue;
        }
        if (!read_values(state, match, done, count, piece, error))
            return false;
        for (int64_t i = 0; factors.in_file != factors.in_session && i < count; i++)
            piece->floats[i] = piece->floats[i] / factors.in_file * factors.in_session;
        if (!store_floats(destination, done, piece->floats, count, error))
            return false;
    }
    return true;
}

// The executable's own weights are pages of its file, which need not stay in memory beside their copy.
static void release_built_in(const Session *session, const Match *match) {
    const char *file = match->file->contents.memory;
    if (!file || file != session->program->weights)
        return;
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE), start = (uintptr_t)(file + match->tensor->offset);
    int64_t before = (int64_t)(-start % page), pages = (match->tensor->bytes - before) / (int64_t)page;
    if (pages > 0)
        madvise((char *)file + match->tensor->offset + before, (size_t)pages * page, MADV_DONTNEED);
}

// False if the tensor cannot be read where it lies.
static bool hold_in_place(Destination *destination, const Match *match) {
    Device *device = destination->session->device;
    const DlcState *state = &device->program->states[destination->state];
    const Safetensors *file = &match->file->contents;
    if (!device_may_hold_compact(device, destination->state) || !is_stored_compact(state, match->tensor) ||
        match->is_average || match->tensor->offset % sizeof(uint16_t))
        return false;
    if (file->memory && file->memory == device->program->weights)
        device_hold_in_place(device, destination->state, file->memory + match->tensor->offset);
    else if (file->memory || !device_map_state(device, destination->state, file->stream, match->tensor->offset))
        return false;
    destination->has_non_finite = !storage_is_finite(state->compact, device->holdings[destination->state].origin,
                                                     dlc_tensor_elements(&state->tensor));
    return true;
}

static bool load_tensor(Destination *destination, const Match *match, ValuePiece *piece, Error *error) {
    if (!check_average(match, error))
        return false;
    if (hold_in_place(destination, match))
        return true;
    const Session *session = destination->session;
    bool rounds = is_rounded_to_blocks(session, &session->program->states[destination->state]);
    bool copied =
        rounds ? round_tensor(destination, match, piece, error) : copy_tensor(destination, match, piece, error);
    release_built_in(session, match);
    return copied;
}

static bool check_vector_coverage(const Destination *destination, const WeightsRequest *request,
                                  const VectorRequest *vectors, const VectorReport *report, Error *error) {
    static const char *const MATCHINGS[] = {[VECTORS_BY_WORD] = "by their words",
                                            [VECTORS_BY_NUMBER] = "by their numbers",
                                            [VECTORS_IN_ORDER] = "in order"};
    const DlcTensor *table = declared_as(destination);
    bool in_order = report->matching == VECTORS_IN_ORDER;
    if (!request->partial && in_order && report->vectors != vectors->rows)
        return FAIL(error,
                    "%s has %lld vectors, but %s is %s\n  --words FILE gives each row's word, and --partial loads the "
                    "rows that both have.",
                    vectors->path, (long long)report->vectors, table->name,
                    describe_dims(table->rank, table->dims).text);
    if (!report->filled_rows || (!request->partial && !request->for_training && report->filled_rows < vectors->rows))
        return FAIL(error, "%s fills only %lld of the %lld rows of %s", vectors->path, (long long)report->filled_rows,
                    (long long)vectors->rows, table->name);
    note(destination->session->options.messages,
         "%s: %lld of its %lld vectors fill %s %s; %lld rows keep their initial values", vectors->path,
         (long long)report->filled_rows, (long long)report->vectors, table->name, MATCHINGS[report->matching],
         (long long)(vectors->rows - report->filled_rows));
    return true;
}

static bool load_vectors(Destination *destination, const WeightsRequest *request, const WeightSource *source,
                         Error *error) {
    const DlcTensor *table = declared_as(destination);
    if (table->rank != 2)
        return FAIL(error, "%s is not an NPY file, and vectors in text cannot fill %s, which is %s", source->path,
                    table->name, describe_dims(table->rank, table->dims).text);
    VectorRequest vectors = {source->path, source->words, table->dims[0], table->dims[1], store_floats, destination};
    VectorReport report;
    return vectors_read(&vectors, &report, error) &&
           check_vector_coverage(destination, request, &vectors, &report, error);
}

static bool is_npy_file(const char *path, bool *is_npy, Error *error) {
    static const char MAGIC[] = "\x93NUMPY";
    FILE *stream = fopen(path, "re");
    if (!stream)
        return FAIL_ERRNO(error, "cannot open %s", path);
    char start[sizeof MAGIC] = "";
    bool has_magic = fread(start, strlen(MAGIC), 1, stream) == 1 && strcmp(start, MAGIC) == 0;
    fclose(stream);
    *is_npy = has_magic || has_suffix(path, ".npy.gz");
    return true;
}

static bool load_table(Destination *destination, const WeightsRequest *request, const WeightSource *source,
                       Error *error) {
    bool is_npy = false;
    if (!is_npy_file(source->path, &is_npy, error))
        return false;
    device_choose_storage(destination->session->device, destination->state, false);
    if (is_npy)
        return array_file_read_f32(source->path, declared_as(destination), store_floats, destination, error);
    return load_vectors(destination, request, source, error);
}

static bool load_matches(Session *session, const WeightsRequest *request, const Match *matches, Error *error) {
    ValuePiece *piece = allocate(1, sizeof *piece, error);
    bool ok = piece != NULL;
    for (int64_t i = 0; ok && i < session->program->state_count; i++) {
        const WeightFile *file = matches[i].file;
        if (!file || !session_holds(session, i))
            continue;
        int64_t average = request->for_validation ? average_of(session->program, i) : -1;
        Destination destination = {.session = session, .state = average >= 0 ? average : i};
        ok = matches[i].tensor ? load_tensor(&destination, &matches[i], piece, error)
                               : load_table(&destination, request, file->source, error);
        if (destination.has_non_finite && session->program->states[i].role == DLC_STATE_WEIGHT)
            note(session->options.messages, "warning: %s has values that are not finite in %s",
                 declared_as(&destination)->name, file->path);
    }
    free(piece);
    return ok;
}

// Training has given them their first values instead.
static bool zero_idle_adapters(Session *session, const Match *matches, Error *error) {
    static const float zeros[1024];
    bool ok = true;
    for (int64_t i = 0; i < session->program->state_count; i++) {
        ByteRange held = matches[i].is_idle && session_holds(session, i) ? held_bytes(session, i) : (ByteRange){0};
        for (int64_t done = held.start; ok && done < held.end; done += sizeof zeros)
            ok = write_held_bytes(session, i, done, zeros, MIN(held.end - done, (int64_t)sizeof zeros), error);
    }
    return ok;
}

static bool holds_averages(const Safetensors *file) {
    for (int64_t i = 0; i < file->count; i++)
        if (has_prefix(file->tensors[i].name, AVERAGE_PREFIX))
            return true;
    return false;
}

// Whether a checkpoint's moving averages suit a program whose `ema` may have been edited.
static bool check_averages(const Session *session, const WeightsRequest *request, const Safetensors *file,
                           Error *error) {
    const DlcProgram *program = session->program;
    FILE *messages = request->keeps_meanings ? NULL : session->options.messages;
    if (request->resuming && has_other_source(file, program) && holds_averages(file) != (program->ema_decay != 0))
        return FAIL(error,
                    "the run was started %s `ema`, and the program now %s\n  To start a new run from these weights, "
                    "use --weights FILE.",
                    holds_averages(file) ? "with" : "without", holds_averages(file) ? "lacks it" : "sets it");
    if (!(request->resuming || request->averaged) || !holds_averages(file))
        return true;
    if (stored_decay(file, program) != program->ema_decay)
        note(messages, "warning: the moving averages of %s were made with the decay %g, and the program's ema is %g%s",
             file->path, stored_decay(file, program), program->ema_decay,
             request->resuming ? ", which applies from here on" : "");
    else if (!safetensors_metadata(file, KEY_EMA) && has_other_source(file, program))
        note(messages,
             "warning: %s does not record the decay of its moving averages; they are wrong unless its ema was %g too",
             file->path, program->ema_decay);
    return true;
}

static bool promise_matches(Session *session, const WeightsRequest *request, Error *error) {
    const DlcProgram *program = session->program;
    WeightFiles files = {0};
    Match *matches = allocate(program->state_count, sizeof *matches, error);
    bool ok = matches && weight_files_open(&files, request, error) &&
              match_weights(program, request, &files, matches, NULL, error);
    for (int64_t i = 0; ok && i < program->state_count; i++) {
        const DlcState *state = &program->states[i];
        session->device->promised[i] =
            matches[i].tensor && !(request->for_training && state->trained) &&
            (state->compact == DLC_STORAGE_INT8 || is_stored_compact(state, matches[i].tensor));
    }
    weight_files_close(&files);
    free(matches);
    return ok;
}

bool weights_foresee(Session *session, WeightsRequest request, Error *error) {
    const DlcProgram *program = session->program;
    Device *device = session->device;
    bool any = false;
    for (int64_t i = 0; i < program->state_count; i++)
        any |= program->states[i].compact && !(request.for_training && program->states[i].trained);
    if (!any || device->main_side != SIDE_HOST)
        return true;
    if (!(device->promised = allocate(program->state_count, sizeof(bool), error)))
        return false;
    for (int64_t i = 0; !request.count && i < program->state_count; i++)
        device->promised[i] = program->states[i].compact == DLC_STORAGE_INT8;
    request.only_headers = true;
    return !request.count || promise_matches(session, &request, error);
}

bool weights_load(Session *session, const WeightsRequest *request, Error *error) {
    WeightsRequest with_base = *request;
    with_base.base = &session->base;
    WeightFiles files = {0};
    Match *matches = allocate(session->program->state_count, sizeof *matches, error);
    bool ok = matches && session_settle(session, error) && weight_files_open(&files, request, error);
    for (int64_t i = 0; ok && i < files.count; i++)
        ok = check_averages(session, request, &files.items[i].contents, error);
    ok = ok && match_weights(session->program, &with_base, &files, matches, session->options.messages, error) &&
         (request->keeps_meanings || meanings_take(session, request, &files, matches, error)) &&
         load_matches(session, request, matches, error) &&
         (request->for_training || zero_idle_adapters(session, matches, error));
    for (int64_t i = 0; ok && i < files.count && (request->resuming || !request->for_training); i++)
        if (files.items[i].contents.header) {
            session->step = stored_step(&files.items[i].contents);
            session->total_steps = stored_total_steps(&files.items[i].contents);
        }
    weight_files_close(&files);
    free(matches);
    return ok;
}
