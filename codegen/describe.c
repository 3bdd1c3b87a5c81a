#include "codegen/describe.h"

#include "codegen/describe_tokenizer.h"
#include "common/macros.h"

typedef struct {
    Tables *tables;
    const Model *model;
    Map *tokenizers; // the handles of those described so far
} Describer;

static DlcLocation describe_location(const Describer *describer, Location at) {
    return (DlcLocation){table_string(describer->tables, at.file ? at.file->path : NULL), at.line};
}

// A leading `batch` is left out, so that what has rows is described by one row.
static DlcTensor describe_tensor(const Describer *describer, const Declaration *declaration) {
    DlcTensor tensor = {.name = table_string(describer->tables, declaration->name),
                        .type = declaration->type,
                        .at = describe_location(describer, declaration->at)};
    if (shape_is_ragged(&declaration->shape))
        tensor.shape_text = table_string(describer->tables, shape_text(describer->model->arena, &declaration->shape));
    for (int axis = 0; axis < declaration->shape.rank; axis++) {
        Dim dim = declaration->shape.dims[axis];
        if (axis == 0 && dim_equal(dim, dim_batch()))
            continue;
        while (dim_has_rows(dim))
            dim = dim_div(dim, dim_batch());
        ENSURE(tensor.rank < DLC_MAX_RANK);
        tensor.extents[tensor.rank] = dim_describe(dim);
        tensor.dims[tensor.rank++] = dim_at(dim, 1);
    }
    return tensor;
}

static DlcState describe_state(const Describer *describer, const State *state) {
    return (DlcState){describe_tensor(describer, &state->tensor),
                      state->role,
                      state->owner,
                      state->trained,
                      state->slabs,
                      state->compact};
}

static DlcTie describe_tie(const Describer *describer, const DlcTie *tie) {
    return (DlcTie){table_string(describer->tables, tie->alias), table_string(describer->tables, tie->name),
                    tie->is_saved};
}

static DlcFlag describe_flag(const Describer *describer, const Flag *flag) {
    return (DlcFlag){table_string(describer->tables, flag->name), flag->value};
}

static DlcPartial describe_partial(const Describer *describer, const Partial *partial) {
    return (DlcPartial){describe_tensor(describer, &partial->tensor), partial->gathering};
}

static DlcMetric describe_metric(const Describer *describer, const Metric *metric) {
    DlcMetric described = {.name = table_string(describer->tables, metric->name),
                           .explains = metric->explains,
                           .why_undefined = table_string(describer->tables, metric->why_undefined),
                           .mixes_rows_at = table_string(describer->tables, metric->mixes_rows_at),
                           .rank = metric->shape.rank,
                           .label_input = metric->label_input,
                           .is_confusion = metric->is_confusion};
    for (int axis = 0; axis < metric->shape.rank; axis++)
        described.dims[axis] = dim_constant(metric->shape.dims[axis]);
    return described;
}

static DlcSite describe_site(const Describer *describer, const Site *site) {
    return (DlcSite){describe_location(describer, site->at), site->kind, table_string(describer->tables, site->before),
                     table_string(describer->tables, site->after)};
}

static DlcRequirement describe_requirement(const Describer *describer, const Requirement *requirement) {
    return (DlcRequirement){requirement->task, dim_describe(requirement->slack), dim_declared_sizes(requirement->slack),
                            describe_location(describer, requirement->at),
                            table_string(describer->tables, requirement->text)};
}

static DlcEncoding describe_encoding(const Describer *describer, DlcEncoding encoding) {
    Tables *tables = describer->tables;
    if (encoding.name)
        encoding.code = table_symbol(tables, arena_format(describer->model->arena, "dlc_%s_encoder", encoding.name));
    encoding.name = table_string(tables, encoding.name);
    encoding.na_values = table_string(tables, encoding.na_values);
    encoding.parts = table_string(tables, encoding.parts);
    encoding.time_format = table_string(tables, encoding.time_format);
    return encoding;
}

// Readers that share a tokenizer share its tables.
static DlcTokenizing describe_tokenizing(const Describer *describer, DlcTokenizing settings) {
    const Model *model = describer->model;
    const DlcTokenizer *given = settings.tokenizer;
    if (!given)
        return settings;
    bool generates =
        model->generation.at.file && model->readers.items[model->generation.tokens].tokens.tokenizer == given;
    void **described = map_slot(model->arena, describer->tokenizers, (const void *)&given, sizeof(void *));
    if (!*described)
        *described = (void *)describe_tokenizer_tables(describer->tables, given, generates);
    settings.tokenizer = *described;
    settings.messages = table_string(describer->tables, settings.messages);
    settings.label_names = table_string(describer->tables, settings.label_names);
    return settings;
}

static DlcReader describe_reader(const Describer *describer, const DlcReader *given) {
    static const char *const symbols[] = {
#define READER(KIND, name) [DLC_READER_##KIND] = "dlc_" #name "_reader",
#define ENCODER(KIND, name) [DLC_READER_##KIND] = "dlc_encoded_reader",
#include "common/abi/readers.def"
    };
    DlcReader reader = *given;
    if (given->kind < COUNT_OF(symbols) && symbols[given->kind])
        reader.code = table_symbol(describer->tables, symbols[given->kind]);
    const char **columns = NEW_ARRAY(describer->model->arena, const char *, given->column_count);
    for (int64_t i = 0; i < given->column_count; i++)
        columns[i] = table_string(describer->tables, given->columns[i]);
    reader.columns = table_add(describer->tables, columns, sizeof *columns * given->column_count);
    reader.encoding = describe_encoding(describer, given->encoding);
    reader.window.time_format = table_string(describer->tables, given->window.time_format);
    reader.tokens = describe_tokenizing(describer, given->tokens);
    reader.vocabulary = NULL;
    reader.padding_warning = table_string(describer->tables, given->padding_warning);
    return reader;
}

// Sets `table` and `table_count` from one of the model's lists, with an `Item` from `describe` for each item.
#define DESCRIBE_LIST(describer, list, Item, describe, table, table_count)                                             \
    do {                                                                                                               \
        Item *described = NEW_ARRAY((describer)->model->arena, Item, (list).count);                                    \
        for (int i = 0; i < (list).count; i++)                                                                         \
            described[i] = describe(describer, &(list).items[i]);                                                      \
        (table) = table_add((describer)->tables, described, sizeof(Item) * (list).count);                              \
        (table_count) = (list).count;                                                                                  \
    } while (0)

static void describe_declarations(const Describer *describer, DlcProgram *program) {
    const Model *model = describer->model;
    DESCRIBE_LIST(describer, model->readers, DlcReader, describe_reader, program->readers, program->input_count);
    DESCRIBE_LIST(describer, model->inputs, DlcTensor, describe_tensor, program->inputs, program->input_count);
    DESCRIBE_LIST(describer, model->outputs, DlcTensor, describe_tensor, program->outputs, program->output_count);
    DESCRIBE_LIST(describer, model->states, DlcState, describe_state, program->states, program->state_count);
    DESCRIBE_LIST(describer, model->ties, DlcTie, describe_tie, program->ties, program->tie_count);
    program->input_link_count = model->input_links.count;
    program->input_links =
        table_add(describer->tables, model->input_links.items, sizeof(DlcInputLink) * model->input_links.count);
    program->adapter_count = model->adapters.count;
    program->adapters = table_add(describer->tables, model->adapters.items, sizeof(DlcAdapter) * model->adapters.count);
    program->export_config = table_string(describer->tables, model->export_config);
    DESCRIBE_LIST(describer, model->flags, DlcFlag, describe_flag, program->flags, program->flag_count);
    DESCRIBE_LIST(describer, model->rates, DlcFlag, describe_flag, program->rates, program->rate_count);
    DESCRIBE_LIST(describer, model->partials, DlcPartial, describe_partial, program->partials, program->partial_count);
    DESCRIBE_LIST(describer, model->metrics, DlcMetric, describe_metric, program->metrics, program->metric_count);
    DESCRIBE_LIST(describer, model->sites, DlcSite, describe_site, program->sites, program->site_count);
    DESCRIBE_LIST(describer, model->requirements, DlcRequirement, describe_requirement, program->requirements,
                  program->requirement_count);
}

static DlcGeneration describe_generation(Tables *tables, const Generation *generation) {
    int count = generation->stop_tokens.count;
    return (DlcGeneration){generation->tokens, generation->vocabulary, count,
                           table_bytes(tables, generation->stop_tokens.items, count * sizeof(int64_t))};
}

// It must come last, since describing anything else may add variables.
static DlcSizes describe_sizes(Tables *tables, const Model *model) {
    DlcSizes sizes = size_table_describe(model->sizes);
    DlcDeclaredSize *declared = NEW_ARRAY(model->arena, DlcDeclaredSize, sizes.declared_count);
    for (int64_t i = 0; i < sizes.declared_count; i++) {
        declared[i] = sizes.declared[i];
        declared[i].name = table_string(tables, declared[i].name);
        Location at = model->declared_sizes.items[i].at;
        declared[i].place = table_string(tables, arena_format(model->arena, "%s:%d", at.file->path, at.line));
    }
    sizes.declared = table_add(tables, declared, sizeof *declared * sizes.declared_count);
    sizes.variables = table_add(tables, sizes.variables, sizeof *sizes.variables * sizes.variable_count);
    return sizes;
}

// Those of the processor's extensions that the executable checks for before it runs any generated code.
static const char *needed_features(Arena *arena, const CpuModule *module) {
    static const char *const names[] = {
#define FEATURE(name, ...) name,
#include "common/abi/features.def"
    };
    Text list = {.arena = arena};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (cpu_module_has_feature(module, names[i]))
            text_printf(&list, "%s%s", list.length ? "," : "", names[i]);
    return text_string(&list);
}

static const struct ImageSupport *describe_image_support(Tables *tables, const Model *model) {
    FOR_EACH (reader, model->readers)
        if (dlc_reader_takes_images(reader->kind))
            return table_symbol(tables, "dlc_image_support");
    return NULL;
}

void describe_program(CpuModule *module, const Compilation *compilation, DlcProgram program, const char *symbol) {
    const Model *model = compilation->model;
    Tables *tables = cpu_module_tables(module);
    program.cpu = table_code(tables, &compilation->entries, NULL, NULL);
    describe_declarations(&(Describer){tables, model, &(Map){0}}, &program);
    program.images = describe_image_support(tables, model);
    program.source_name = table_string(tables, model->files.items[0]->path);
    program.cpu_name = table_string(tables, cpu_module_cpu_name(module));
    program.cpu_features = table_string(tables, needed_features(model->arena, module));
    program.why_no_micro_batches = table_string(tables, model->why_no_micro_batches);
    program.loss_mixes_rows_at = table_string(tables, model->loss_mixes_rows_at);
    program.scores_at_one_size = model->scores_at_one_size;
    program.evaluates_in_parts = model->evaluates_in_parts;
    program.predicts_in_parts = model->predicts_in_parts;
    program.batch_size = model->batch_size;
    program.epochs = model->epochs;
    program.ema_decay = model->ema_decay;
    program.reads_total_steps = entries_read_control(&model->entries, DLC_CONTROL_TOTAL_STEPS);
    program.best_metric = model->best_metric;
    program.best_is_lowest = model->best_is_lowest;
    program.thread_scratch_bytes = cpu_module_scratch_bytes(module);
    program.generation = describe_generation(tables, &model->generation);
    program.sizes = describe_sizes(tables, model);
    cpu_module_export(module, symbol, &program, sizeof program);
}
