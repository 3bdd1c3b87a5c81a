#include "common/weights/matcher.h"

#include <stdlib.h>

#include "common/base/file.h"
#include "common/bytes/bytes.h"
#include "common/macros.h"
#include "common/weights/base.h"
#include "common/weights/blocks.h"
#include "common/weights/convert.h"
#include "common/weights/format.h"
#include "common/weights/names.h"
#include "common/weights/peft.h"
#include "common/weights/published.h"

enum { COMPARED_AT_ONCE = 2048 };

// Takes over the line, which is NULL if it could not be made.
static bool add_line(Lines *lines, char *line, Error *error) {
    if (line && RESERVE(lines->items, lines->capacity, lines->count + 1, error)) {
        lines->items[lines->count++] = line;
        return true;
    }
    free(line);
    return false;
}

static bool is_wanted(const Matcher *matcher, const DlcState *state) {
    return is_model_state(state) || (matcher->request->resuming && state->role != DLC_STATE_ACCUMULATOR);
}

// With `averaged`, a weight answers to the name of its moving average instead of its own.
static bool index_states(Matcher *matcher, Error *error) {
    const DlcProgram *program = matcher->program;
    for (int64_t i = 0; i < program->state_count; i++) {
        int64_t average = matcher->request->averaged ? average_of(program, i) : -1;
        matcher->matches[i] = (Match){.is_average = average >= 0};
        if (!is_wanted(matcher, &program->states[i]))
            continue;
        char *name = stored_name(&program->states[average >= 0 ? average : i], error);
        Span own_name = span_of(program->states[i].tensor.name);
        bool ok = name && text_index_put(&matcher->state_named, span_of(name), i, error) &&
                  (average < 0 || text_index_put(&matcher->state_named, own_name, PASSED_OVER, error));
        free(name);
        if (!ok)
            return false;
    }
    return true;
}

const int64_t *find_state(const Matcher *matcher, const char *name) {
    const int64_t *number = text_index_find(&matcher->state_named, span_of(name));
    if (number || has_prefix(name, RESUME_PREFIX))
        return number;
    Error ignored; // without memory, the name is reported as unknown
    char *respelled = respelled_name(name, &ignored);
    const char *spellings[] = {name, respelled};
    for (int i = 0; !number && i < COUNT_OF(spellings) && spellings[i]; i++) {
        char *untied = untied_name(matcher->program, spellings[i], &ignored);
        number = untied ? text_index_find(&matcher->state_named, span_of(untied)) : NULL;
        free(untied);
    }
    free(respelled);
    return number;
}

static char *mapped_name(const Matcher *matcher, const WeightSource *source, const char *name, Error *error) {
    const Wrapper *wrapper = &matcher->wrappers[source - matcher->request->sources];
    if ((*wrapper->from || *wrapper->to) && has_prefix(name, wrapper->from) && !find_state(matcher, name))
        return allocate_text(error, "%s%s", wrapper->to, name + strlen(wrapper->from));
    for (int i = 0; i < source->map_count && !has_prefix(name, RESUME_PREFIX); i++)
        if (has_prefix(name, source->maps[i].from))
            return allocate_text(error, "%s%s", source->maps[i].to, name + strlen(source->maps[i].from));
    return allocate_text(error, "%s", name);
}

// Whole numbers suit a buffer, such as a mask. As a weight they would be quantised values, which need their scale.
bool suits(const DlcState *state, const StoredTensor *tensor) {
    const DlcTensor *declared = &state->tensor;
    if (holds_blocks_of(tensor, state))
        return true;
    if (tensor->rank != declared->rank || memcmp(tensor->dims, declared->dims, tensor->rank * sizeof(int64_t)) != 0)
        return false;
    if (declared->type != DLC_F32)
        return strcmp(tensor->dtype, dlc_type_facts(declared->type)->dtype) == 0;
    return is_real_dtype(tensor->dtype) || (state->role == DLC_STATE_BUFFER && is_whole_dtype(tensor->dtype));
}

// PyTorch keeps these beside weights, and nothing here needs them.
static bool is_bookkeeping(const char *name) {
    return has_suffix(name, "num_batches_tracked") || has_suffix(name, "position_ids");
}

static bool compare_values(const Match *a, const Match *b, bool *are_equal, Error *error) {
    float a_values[COMPARED_AT_ONCE], b_values[COMPARED_AT_ONCE];
    *are_equal = true;
    for (int64_t done = 0; *are_equal && done < a->tensor->elements; done += COMPARED_AT_ONCE) {
        int64_t count = MIN(COMPARED_AT_ONCE, a->tensor->elements - done);
        if (!read_floats(&a->file->contents, a->tensor, done, count, a_values, error) ||
            !read_floats(&b->file->contents, b->tensor, done, count, b_values, error))
            return false;
        *are_equal = memcmp(a_values, b_values, count * sizeof(float)) == 0;
    }
    return true;
}

// One source offers a second tensor for a state. PyTorch saves a tied weight under each of its names.
static bool settle_rivals(const Matcher *matcher, Match *match, const Match *rival, const char *name, Error *error) {
    const char *path = rival->file->source->path;
    if (!match->is_by_alias && !rival->is_by_alias && strcmp(match->tensor->name, rival->tensor->name) == 0)
        return FAIL(error, "both %s and %s have the tensor %s", match->file->path, rival->file->path, name);
    if (!match->is_by_alias && !rival->is_by_alias)
        return FAIL(error, "%s: --map-prefix gives both %s and %s the name %s", path, match->tensor->name,
                    rival->tensor->name, name);
    bool are_equal;
    if (!compare_values(match, rival, &are_equal, error))
        return false;
    const Match *kept = rival->is_by_alias ? match : rival, *other = rival->is_by_alias ? rival : match;
    if (!are_equal && !matcher->request->partial)
        return FAIL(error, "%s: %s and %s conflict: they are one weight in the program, but their values differ", path,
                    kept->tensor->name, other->tensor->name);
    if (!are_equal)
        note(matcher->messages,
             "warning: %s: %s is skipped, since it conflicts with %s, which is the same weight in the program", path,
             other->tensor->name, kept->tensor->name);
    *match = *kept;
    return true;
}

static bool add_unknown(Matcher *matcher, const WeightFile *file, const StoredTensor *tensor, const char *name,
                        Error *error) {
    if (!RESERVE(matcher->unknown, matcher->unknown_capacity, matcher->unknown_count + 1, error))
        return false;
    char *copy = allocate_text(error, "%s", name);
    matcher->unknown[matcher->unknown_count++] = (UnknownTensor){file, tensor, copy};
    return copy != NULL;
}

// Whether a tensor is a kind of state of this weight, as "resume/ema.w" and "resume/optimizer.exp_avg.w" are of "w".
static bool is_named_after(const char *name, const char *weight) {
    if (has_prefix(name, AVERAGE_PREFIX))
        return strcmp(name + strlen(AVERAGE_PREFIX), weight) == 0;
    const char *dot = has_prefix(name, OPTIMIZER_PREFIX) ? strchr(name + strlen(OPTIMIZER_PREFIX), '.') : NULL;
    return dot && strcmp(dot + 1, weight) == 0;
}

// Earlier releases kept state for a weight that the loss reaches only through steps, such as round(), although its
// gradient is zero. An edit of the optimiser also leaves state over, and that must be refused. So an edited program has
// to keep the same kind of state for some other weight.
static bool is_obsolete_state(const DlcProgram *program, const WeightFile *file, const char *name) {
    const DlcState *states = program->states;
    int64_t weight = 0;
    while (weight < program->state_count &&
           !(states[weight].trained && is_named_after(name, states[weight].tensor.name)))
        weight++;
    if (weight == program->state_count)
        return false;
    const char *kind = name + strlen(RESUME_PREFIX);
    size_t kind_length = strlen(kind) - strlen(states[weight].tensor.name);
    bool others_keep_it = false;
    for (int64_t i = 0; i < program->state_count; i++) {
        if (states[i].role != DLC_STATE_OPTIMIZER && states[i].role != DLC_STATE_AVERAGE)
            continue;
        if (states[i].owner == weight)
            return false;
        others_keep_it |= strncmp(states[i].tensor.name, kind, kind_length) == 0;
    }
    return others_keep_it || !has_other_source(&file->contents, program);
}

static bool match_tensor(Matcher *matcher, const WeightFile *file, const StoredTensor *tensor, const char *name,
                         Error *error) {
    const int64_t *number = find_state(matcher, name);
    if ((number && *number == PASSED_OVER) ||
        (!number && (is_bookkeeping(name) || (has_prefix(name, RESUME_PREFIX) && !matcher->request->resuming))))
        return true;
    if (!number)
        return (file->is_published && is_stale_buffer(tensor)) || is_obsolete_state(matcher->program, file, name) ||
               add_unknown(matcher, file, tensor, name, error);
    const DlcState *state = &matcher->program->states[*number];
    Match *match = &matcher->matches[*number];
    if (file->is_published && !matcher->request->partial && scores_other_classes(state, tensor)) {
        match->had_other_classes = true;
        return true;
    }
    match->was_offered = true;
    if (!suits(state, tensor))
        return add_line(&matcher->problems[PROBLEM_MISSHAPEN],
                        allocate_text(error, "misshapen: %s is %s %s in %s, but %s %s in the program", name,
                                      tensor->dtype, describe_dims(tensor->rank, tensor->dims).text, file->path,
                                      dlc_type_facts(state->tensor.type)->dtype,
                                      describe_dims(state->tensor.rank, state->tensor.dims).text),
                        error);
    matcher->gave_something[file->source - matcher->request->sources] = true;
    Match offer = {file, tensor, match->is_average, true,
                   .is_by_alias = !text_index_find(&matcher->state_named, span_of(name))};
    if (match->file && match->file->source == file->source)
        return settle_rivals(matcher, match, &offer, name, error);
    *match = offer;
    return true;
}

static bool match_table(Matcher *matcher, const WeightFile *file, Error *error) {
    int64_t state = table_named(matcher->program, file->source->table);
    if (state < 0)
        return FAIL(error, "the program has no weight called %s", file->source->table);
    matcher->matches[state] = (Match){.file = file, .was_offered = true};
    matcher->gave_something[file->source - matcher->request->sources] = true;
    return true;
}

static bool match_file(Matcher *matcher, const WeightFile *file, Error *error) {
    if (file->source->table)
        return match_table(matcher, file, error);
    for (int64_t i = 0; i < file->contents.count; i++) {
        const StoredTensor *tensor = &file->contents.tensors[i];
        bool is_wrapped = file->is_peft && has_prefix(tensor->name, PEFT_PREFIX);
        char *name = mapped_name(matcher, file->source, tensor->name + (is_wrapped ? strlen(PEFT_PREFIX) : 0), error);
        bool ok = name && match_tensor(matcher, file, tensor, name, error);
        free(name);
        if (!ok)
            return false;
    }
    return true;
}

static bool note_layer(TextIndex *layers, Span name, Error *error) {
    char text[sizeof(Description)];
    snprintf(text, sizeof text, "%.*s", (int)name.length, name.text);
    return text_index_put(layers, span_of(pattern_of(text).text), 0, error);
}

static bool find_unknown(Matcher *matcher, Error *error) {
    for (int64_t i = 0; i < matcher->unknown_count; i++) {
        const UnknownTensor *unknown = &matcher->unknown[i];
        Span head = matcher->request->partial ? (Span){0} : unused_head_of(matcher, unknown);
        bool ok = head.length ? note_layer(&matcher->unused_heads, head, error)
                              : add_line(&matcher->problems[PROBLEM_UNKNOWN],
                                         allocate_text(error, "not in the program: %s %s, of %s", unknown->name,
                                                       describe_dims(unknown->tensor->rank, unknown->tensor->dims).text,
                                                       unknown->file->path),
                                         error);
        if (!ok)
            return false;
    }
    return true;
}

// Either the files have no adapters, which then start as ones that change nothing; or they may lack the base.
static void excuse_for_adapters(Matcher *matcher) {
    const DlcProgram *program = matcher->program;
    Match *matches = matcher->matches;
    bool are_offered = matcher->request->resuming;
    for (int64_t i = 0; i < program->adapter_count; i++)
        are_offered |= matches[program->adapters[i].down].was_offered || matches[program->adapters[i].up].was_offered;
    for (int64_t i = 0; i < program->adapter_count && !are_offered; i++)
        matches[program->adapters[i].down].is_idle = matches[program->adapters[i].up].is_idle = true;
    matcher->has_new_adapters = program->adapter_count && !are_offered;
    for (int64_t i = 0; are_offered && i < program->state_count; i++)
        matches[i].is_kept = !matches[i].was_offered && base_has(matcher->request->base, i);
}

static bool note_missing(Matcher *matcher, int64_t state, bool may_be_new, Error *error) {
    const DlcTensor *tensor = &matcher->program->states[state].tensor;
    const Match *match = &matcher->matches[state];
    Span new_layer = may_be_new ? new_layer_of(matcher, state) : (Span){0};
    if (match->had_other_classes)
        new_layer = span_of(tensor->name);
    if (new_layer.length && matcher->request->for_training)
        return note_layer(&matcher->new_layers, new_layer, error);
    matcher->lacks_new_layer |= new_layer.length > 0;
    return add_line(&matcher->problems[PROBLEM_MISSING],
                    allocate_text(error, "missing: %s%s %s%s", match->is_average ? "the moving average of " : "",
                                  tensor->name, describe_dims(tensor->rank, tensor->dims).text,
                                  match->had_other_classes ? ", since the folder's head has other classes" : ""),
                    error);
}

// Training that is given only tables is meant to start the rest afresh.
static bool find_missing(Matcher *matcher, Error *error) {
    const WeightsRequest *request = matcher->request;
    const DlcProgram *program = matcher->program;
    bool only_tables = true, has_published = false;
    for (int i = 0; i < request->count; i++)
        only_tables &= request->sources[i].table != NULL;
    for (const WeightFile *file = matcher->files->items; file < matcher->files->items + matcher->files->count; file++)
        has_published |= file->is_published && matcher->gave_something[file->source - request->sources];
    excuse_for_adapters(matcher);
    for (int64_t i = 0; i < program->state_count && !(only_tables && request->for_training); i++) {
        const Match *match = &matcher->matches[i];
        if (is_wanted(matcher, &program->states[i]) && !match->was_offered && !match->is_kept && !match->is_idle &&
            !note_missing(matcher, i, has_published && !request->partial, error))
            return false;
    }
    return true;
}

static void free_matcher(Matcher *matcher) {
    free(matcher->gave_something);
    free(matcher->wrappers);
    text_index_free(&matcher->new_layers);
    text_index_free(&matcher->unused_heads);
    text_index_free(&matcher->state_named);
    for (int64_t i = 0; i < matcher->unknown_count; i++)
        free(matcher->unknown[i].name);
    free(matcher->unknown);
    for (Lines *lines = matcher->problems; lines < matcher->problems + PROBLEM_COUNT; lines++) {
        for (int64_t i = 0; i < lines->count; i++)
            free(lines->items[i]);
        free(lines->items);
    }
}

bool match_weights(const DlcProgram *program, const WeightsRequest *request, const WeightFiles *files, Match *matches,
                   FILE *messages, Error *error) {
    Matcher matcher = {.program = program,
                       .messages = messages,
                       .request = request,
                       .files = files,
                       .matches = matches,
                       .gave_something = allocate(request->count, sizeof(bool), error),
                       .wrappers = allocate(request->count, sizeof(Wrapper), error)};
    bool ok =
        matcher.gave_something && matcher.wrappers && index_states(&matcher, error) && find_wrappers(&matcher, error);
    for (int64_t i = 0; ok && i < files->count; i++)
        ok = match_file(&matcher, &files->items[i], error);
    ok = ok && find_unknown(&matcher, error) && find_missing(&matcher, error) && report_mismatches(&matcher, error);
    for (int64_t i = 0; ok && program->adapter_count && i < files->count; i++)
        ok = !files->items[i].is_peft || peft_check(program, &files->items[i], matches, error);
    if (request->has_new_layers)
        *request->has_new_layers = text_index_count(&matcher.new_layers) > 0;
    Base unkept = {0};
    if (ok && program->adapter_count)
        ok = base_update(request->base ? request->base : &unkept, program, request, files, matches, messages, error);
    base_free(&unkept);
    free_matcher(&matcher);
    return ok;
}

bool check_average(const Match *match, Error *error) {
    return !match->is_average || stored_step(&match->file->contents) ||
           FAIL(error, "%s has no moving average yet, since no step was taken", match->file->contents.path);
}
