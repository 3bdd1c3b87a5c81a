#include "runtime/session/run_sizes.h"

#include "common/macros.h"

int size_of_axis(const DlcProgram *program, const DlcTensor *input, int64_t axis) {
    int number = 0;
    while (program->sizes.declared[number].variable != input->extents[axis].variable)
        number++;
    return number;
}

unsigned masked_sizes(const DlcProgram *program) {
    unsigned masked = 0;
    for (int64_t i = 0; i < program->sizes.declared_count; i++)
        masked |= program->sizes.declared[i].is_masked ? BIT(i) : 0;
    return masked;
}

bool variable_is_masked(const DlcSizes *sizes, int64_t variable) {
    for (int64_t i = 0; i < sizes->declared_count; i++)
        if (sizes->declared[i].variable == variable)
            return sizes->declared[i].is_masked;
    const DlcSize *terms = sizes->variables[variable].operands.terms;
    for (int i = 0; i < DLC_MAX_TERMS && terms[i].scale; i++)
        if (variable_is_masked(sizes, terms[i].variable))
            return true;
    return false;
}

// A mask, by their numbers.
static unsigned sizes_named_by(const DlcProgram *program, int64_t input) {
    const DlcTensor *tensor = &program->inputs[input];
    unsigned named = 0;
    for (int64_t axis = 0; axis < tensor->rank; axis++)
        if (axis_is_ragged(tensor, axis))
            named |= BIT(size_of_axis(program, tensor, axis));
    return named;
}

static bool is_required_of(const DlcRequirement *requirement, unsigned tasks) {
    return HAS_BIT(tasks & TASK_VALIDATE ? tasks | TASK_EVALUATE : tasks, requirement->task);
}

static bool uses_values_or_lengths(const DlcProgram *program, unsigned tasks, int64_t input) {
    for (int64_t i = 0; i < program->input_count; i++)
        if (reads_lengths(program->readers, i) && program->readers[i].measured_input == input &&
            tasks_use_input(program, tasks, i))
            return true;
    return tasks_use_input(program, tasks, input);
}

static bool is_read_for_a_size(const DlcProgram *program, unsigned tasks, int64_t input) {
    unsigned lacking = 0;
    for (int64_t i = 0; i < program->requirement_count; i++)
        if (is_required_of(&program->requirements[i], tasks))
            lacking |= (unsigned)program->requirements[i].declared_sizes;
    for (int64_t i = 0; i < program->input_count; i++)
        if (sizes_named_by(program, i) && (i < input || uses_values_or_lengths(program, tasks, i)))
            lacking &= ~sizes_named_by(program, i);
    return lacking & sizes_named_by(program, input);
}

bool tasks_read_input(const DlcProgram *program, unsigned tasks, int64_t input) {
    if (!tensor_is_ragged(&program->inputs[input]))
        return !input_is_hidden(program->readers, input) && tasks_use_input(program, tasks, input);
    return uses_values_or_lengths(program, tasks, input) || is_read_for_a_size(program, tasks, input);
}

void sizes_include_shape(const DlcProgram *program, int64_t input, const RowShape *shape, SizeValues *sizes) {
    const DlcTensor *tensor = &program->inputs[input];
    for (int64_t axis = 0; axis < tensor->rank; axis++) {
        if (!axis_is_ragged(tensor, axis))
            continue;
        int64_t *size = &sizes->of[size_of_axis(program, tensor, axis)];
        *size = MAX(*size, shape->dims[axis]);
    }
}

static void include_row(const DlcProgram *program, const RaggedRows *inputs, int64_t row, SizeValues *sizes) {
    for (int64_t i = 0; i < program->input_count; i++)
        if (inputs->values[i] && tensor_is_ragged(&program->inputs[i]))
            sizes_include_shape(program, i, &inputs->shapes[i][row], sizes);
}

SizeValues sizes_of_row(const DlcProgram *program, const RaggedRows *inputs, int64_t row) {
    SizeValues sizes = {0};
    include_row(program, inputs, row, &sizes);
    return sizes;
}

SizeValues sizes_at_least_one(const DlcProgram *program, SizeValues sizes) {
    for (int64_t i = 0; i < program->sizes.declared_count; i++)
        sizes.of[i] = MAX(sizes.of[i], 1);
    return sizes;
}

SizeValues sizes_of_rows(const DlcProgram *program, const RaggedRows *inputs, const int64_t *rows, int64_t count) {
    SizeValues sizes = {0};
    for (int64_t i = 0; program->sizes.declared_count && i < count; i++)
        include_row(program, inputs, rows ? rows[i] : i, &sizes);
    return sizes_at_least_one(program, sizes);
}

// Valid until the next call.
static const int64_t *variables_of_one_row(const Session *session, const SizeValues *sizes) {
    dlc_sizes_fill(&session->program->sizes, 1, sizes->of, session->variables);
    return session->variables;
}

RowShape session_row_shape(const Session *session, const DlcTensor *tensor, const SizeValues *sizes) {
    if (!tensor_is_ragged(tensor))
        return row_bounds(tensor);
    return row_shape_at(tensor, &session->program->sizes, variables_of_one_row(session, sizes));
}

int64_t session_row_bytes(const Session *session, const DlcTensor *tensor) {
    RowShape shape = session_row_shape(session, tensor, &session->sizes);
    return row_bytes(tensor, &shape);
}

const DlcRequirement *unmet_requirement(const Session *session, Task task, const SizeValues *sizes) {
    const DlcProgram *program = session->program;
    const int64_t *variables = variables_of_one_row(session, sizes);
    for (int64_t i = 0; i < program->requirement_count; i++)
        if (is_required_of(&program->requirements[i], task) && dlc_size(program->requirements[i].slack, variables) < 0)
            return &program->requirements[i];
    return NULL;
}

bool check_sizes(const Session *session, Task task, const SizeValues *sizes, Error *error) {
    const DlcRequirement *unmet = unmet_requirement(session, task, sizes);
    if (!unmet)
        return true;
    error_format(error, "%s", unmet->text);
    const char *joint = ", but";
    FOR_BITS (size, unmet->declared_sizes) {
        error_append(error, "%s %s is %jd", joint, session->program->sizes.declared[size].name, sizes->of[size]);
        joint = " and";
    }
    return unmet->at.file ? FAIL_WITHIN(error, "%s:%jd: ", unmet->at.file, unmet->at.line) : false;
}
