#include "runtime/api/description.h"

#include "common/macros.h"
#include "runtime/api/element_types.h"
#include "runtime/api/pool.h"
#include "runtime/commands/notices.h"
#include "runtime/data/values/row_shape.h"
#include "runtime/session/session.h"

#include <pthread.h>

static dlc_description description;
static bool is_described;
static Pool pool;

// Adds to the end of a list.
static bool describe_tensor(const DlcTensor *tensor, bool has_rows, const dlc_tensor *list, int64_t *count) {
    dlc_tensor *described = (dlc_tensor *)list + (*count)++;
    *described = (dlc_tensor){.name = tensor->name, .type = api_type_of(tensor->type)};
    if (has_rows) {
        described->varying_axes = BIT(0);
        described->shape[described->rank++] = -1;
    }
    for (int64_t axis = 0; axis < tensor->rank; axis++) {
        described->varying_axes |= axis_is_ragged(tensor, axis) ? BIT(described->rank) : 0;
        described->shape[described->rank++] = tensor->dims[axis];
    }
    Error ignored;
    char *text = has_rows ? allocate_text(&ignored, "%s", describe_rows(tensor).text)
                          : allocate_text(&ignored, "%s%s", dlc_type_name(tensor->type),
                                          describe_dims(tensor->rank, tensor->dims).text);
    return (described->declaration = pool_keep(&pool, text, &ignored)) != NULL;
}

static void describe_reader(const DlcReader *reader, dlc_tensor *input) {
    static const char *const NAMES[] = {
#define READER(KIND, name) [DLC_READER_##KIND] = #name,
#include "common/abi/readers.def"
    };
    input->reader = NAMES[reader->kind];
    input->column_count = reader->column_count;
    input->columns = reader->columns;
}

static bool describe_inputs(const DlcProgram *program, dlc_tensor *inputs) {
    for (int64_t i = 0; i < program->input_count; i++) {
        if (input_is_hidden(program->readers, i))
            continue;
        if (!describe_tensor(&program->inputs[i], true, inputs, &description.input_count))
            return false;
        if (program_can(program, TASK_GENERATE_STEP) && i == program->generation.tokens)
            description.tokens = &inputs[description.input_count - 1];
        if (program->readers)
            describe_reader(&program->readers[i], &inputs[description.input_count - 1]);
    }
    return true;
}

static bool describe_tensors(const DlcProgram *program, dlc_tensor *room) {
    description.inputs = room;
    description.outputs = description.inputs + program->input_count;
    description.weights = description.outputs + program->output_count;
    description.metrics = description.weights + program->state_count;
    bool ok = describe_inputs(program, room);
    for (int64_t i = 0; i < program->output_count; i++)
        ok &= describe_tensor(&program->outputs[i], true, description.outputs, &description.output_count);
    for (const DlcState *state = program->states; state < program->states + program->state_count; state++)
        if (is_model_state(state))
            ok &= describe_tensor(&state->tensor, false, description.weights, &description.weight_count);
    for (const DlcMetric *metric = program->metrics; metric < program->metrics + program->metric_count; metric++) {
        DlcTensor tensor = {metric->name, DLC_F64, metric->rank, .dims = {metric->dims[0], metric->dims[1]}};
        if (metric->explains < 0)
            ok &= describe_tensor(&tensor, false, description.metrics, &description.metric_count);
    }
    return ok;
}

static uint32_t list_abilities(const DlcProgram *program) {
    return (program_can(program, TASK_TRAIN) ? DLC_CAN_FIT : 0) |
           (program_can(program, TASK_EVALUATE) ? DLC_CAN_EVALUATE : 0) |
           (program_can(program, TASK_PREDICT) ? DLC_CAN_PREDICT : 0) |
           (program_can(program, TASK_GENERATE_STEP) ? DLC_CAN_GENERATE : 0) | (program->weights ? DLC_HAS_WEIGHTS : 0);
}

// NULL without memory.
static const char *gather_notices(void) {
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    if (!stream)
        return NULL;
    print_notices(stream, "library");
    bool is_whole = !ferror(stream);
    is_whole &= fclose(stream) == 0;
    Error ignored;
    return pool_keep(&pool, text, &ignored) && is_whole ? text : NULL;
}

static void describe(void) {
    const DlcProgram *program = &dlc_program;
    description = (dlc_description){
        .source = program->source_name,
        .source_hash = program->source_hash,
        .compiler_version = program->compiler_version,
        .abilities = list_abilities(program),
        .batch_size = program->batch_size,
        .epochs = program->epochs,
        .flag_count = program->flag_count,
        .licenses = gather_notices(),
    };
    Error ignored;
    int64_t most = program->input_count + program->output_count + program->state_count + program->metric_count;
    dlc_tensor *room = pool_take(&pool, most, sizeof *room, &ignored);
    dlc_flag *flags = pool_take(&pool, program->flag_count, sizeof *flags, &ignored);
    for (int64_t i = 0; flags && i < program->flag_count; i++)
        flags[i] = (dlc_flag){program->flags[i].name, program->flags[i].value};
    description.flags = flags;
    is_described = description.licenses && room && flags && describe_tensors(program, room);
}

const dlc_description *describe_library(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, describe);
    return is_described ? &description : NULL;
}
