#include "runtime/library/call.h"

#include "common/macros.h"
#include "runtime/library/raw_input.h"

#include <stdlib.h>
#include <string.h>

// Where the caller's struct has the members for an input.
typedef struct {
    bool is_read;
    int64_t values, first_lengths;
    RawInput *raw; // if an encoder makes the input
} Members;

struct Call {
    Session *session;
    Task task;
    Packer *packer;
    Members *members; // by input
    int64_t first_size;
    // Of the call.
    void *const *given;
    SizeValues sizes;
    RowShape *dense_shapes;
    // Of its latest batch.
    int64_t first_row;
    void **values;
    RowShape **shapes;
    RaggedRows inputs;
    RowChoice choice;
};

static void find_members(Call *call) {
    const DlcProgram *program = call->session->program;
    int64_t next = 0;
    for (int64_t i = 0; i < program->input_count; i++) {
        call->members[i] = (Members){tasks_read_input(program, call->task, i), .values = next};
        next += !input_is_hidden(program->readers, i);
    }
    for (int64_t i = 0; i < program->input_count; i++) {
        call->members[i].first_lengths = next;
        next += count_ragged_axes(&program->inputs[i]);
    }
    call->first_size = next;
}

static bool take_memory(Call *call, Error *error) {
    const DlcProgram *program = call->session->program;
    int64_t rows = call->session->workload.batch_size;
    if (!(call->members = allocate(program->input_count, sizeof *call->members, error)) ||
        !(call->dense_shapes = allocate(program->input_count, sizeof(RowShape), error)) ||
        !(call->values = allocate(program->input_count, sizeof(void *), error)) ||
        !(call->shapes = allocate(program->input_count, sizeof(RowShape *), error)))
        return false;
    for (int64_t i = 0; i < program->input_count; i++)
        if (tensor_is_ragged(&program->inputs[i]) && !(call->shapes[i] = allocate(rows, sizeof(RowShape), error)))
            return false;
    find_members(call);
    return (call->packer = packer_open(call->session, call->task, rows, error)) != NULL;
}

static bool open_raw_inputs(Call *call, Error *error) {
    const Session *session = call->session;
    for (int64_t i = 0; session->program->readers && i < session->program->input_count; i++)
        if (call->members[i].is_read && session->program->readers[i].encoding.code &&
            !(call->members[i].raw = raw_input_open(session, i, session->workload.batch_size, error)))
            return false;
    return true;
}

Call *call_open(Session *session, Task task, Error *error) {
    Call *call = allocate(1, sizeof *call, error);
    if (!call)
        return NULL;
    *call = (Call){.session = session, .task = task};
    if (!take_memory(call, error) || !open_raw_inputs(call, error)) {
        call_close(call);
        return NULL;
    }
    call->inputs = (RaggedRows){call->values, call->shapes, call->dense_shapes};
    return call;
}

void call_close(Call *call) {
    if (!call)
        return;
    for (int64_t i = 0; call->shapes && i < call->session->program->input_count; i++)
        free(call->shapes[i]);
    for (int64_t i = 0; call->members && i < call->session->program->input_count; i++)
        raw_input_close(call->members[i].raw);
    packer_close(call->packer);
    free(call->members);
    free(call->dense_shapes);
    free(call->values);
    free(call->shapes);
    free(call);
}

void call_forget_weights(Call *call) {
    for (int64_t i = 0; call && i < call->session->program->input_count; i++)
        if (call->members[i].raw)
            raw_input_forget(call->members[i].raw);
}

static bool take_size(Call *call, int number, Error *error) {
    const DlcDeclaredSize *declared = &call->session->program->sizes.declared[number];
    int64_t *size = &call->sizes.of[number];
    memcpy(size, &call->given[call->first_size + number], sizeof *size);
    return (*size >= 1 && *size <= declared->bound) ||
           FAIL(error, "the size '%s' must be from 1 to %jd, not %jd", declared->name, declared->bound, *size);
}

// Only those that the task's inputs name need be set.
static bool take_sizes(Call *call, void *const *inputs, Error *error) {
    const DlcProgram *program = call->session->program;
    call->given = inputs;
    for (int64_t i = 0; i < program->input_count; i++) {
        const DlcTensor *tensor = &program->inputs[i];
        for (int64_t axis = 0; call->members[i].is_read && axis < tensor->rank; axis++)
            if (axis_is_ragged(tensor, axis) && !take_size(call, size_of_axis(program, tensor, axis), error))
                return false;
        call->dense_shapes[i] = session_row_shape(call->session, tensor, &call->sizes);
    }
    return true;
}

bool call_begin(Call *call, void *const *inputs, Error *error) {
    const DlcProgram *program = call->session->program;
    for (int64_t i = 0; i < program->input_count; i++)
        if (call->members[i].is_read && !inputs[call->members[i].values])
            return FAIL(error, "the input '%s' is needed, but is NULL", program->inputs[i].name);
    return take_sizes(call, inputs, error);
}

static bool take_shape(const Call *call, int64_t input, int64_t row, RowShape *shape, Error *error) {
    const DlcProgram *program = call->session->program;
    const DlcTensor *tensor = &program->inputs[input];
    *shape = call->dense_shapes[input];
    for (int64_t axis = 0, member = call->members[input].first_lengths; axis < tensor->rank; axis++) {
        const int32_t *lengths = axis_is_ragged(tensor, axis) ? call->given[member++] : NULL;
        if (!lengths)
            continue;
        if (lengths[row] < 0 || lengths[row] > shape->dims[axis])
            return FAIL(error, "the lengths of '%s' have %d at index %jd, but the size '%s' is %jd", tensor->name,
                        lengths[row], row, program->sizes.declared[size_of_axis(program, tensor, axis)].name,
                        shape->dims[axis]);
        shape->dims[axis] = lengths[row];
    }
    return true;
}

void *const *call_take_batch(Call *call, int64_t first, int64_t rows, Error *error) {
    const DlcProgram *program = call->session->program;
    for (int64_t i = 0; i < program->input_count; i++) {
        if (!call->members[i].is_read)
            continue;
        char *values = call->given[call->members[i].values];
        RawInput *raw = call->members[i].raw;
        call->values[i] = raw ? raw_input_encode(raw, values, first, rows, error)
                              : values + first * row_bytes(&program->inputs[i], &call->dense_shapes[i]);
        if (!call->values[i])
            return NULL;
        for (int64_t row = 0; call->shapes[i] && row < rows; row++)
            if (!take_shape(call, i, first + row, &call->shapes[i][row], error))
                return NULL;
    }
    call->first_row = first;
    call->choice = (RowChoice){&call->inputs, NULL, rows, sizes_of_rows(program, &call->inputs, NULL, rows), first};
    if (check_sizes(call->session, call->task, &call->choice.sizes, error))
        return packer_pack(call->packer, &call->choice);
    error_append(error, ", in the rows at indices %jd to %jd", first, first + rows - 1);
    return NULL;
}

// `lengths` are the members for the output's ragged axes.
static void give_ragged_output(const Call *call, const RaggedRows *results, int64_t output, char *values,
                               void *const *lengths) {
    const DlcTensor *tensor = &call->session->program->outputs[output];
    RowShape dense = session_row_shape(call->session, tensor, &call->sizes);
    for (int64_t i = 0, place = call->first_row; i < call->choice.count; i++, place++) {
        RowView row = ragged_row(results, tensor, output, i);
        row_shape_cut(tensor, &row.shape, &dense);
        if (values)
            row_copy(tensor, &row, &dense, 0, values + place * row_bytes(tensor, &dense));
        for (int64_t axis = 0, member = 0; axis < tensor->rank; axis++) {
            int32_t *axis_lengths = axis_is_ragged(tensor, axis) ? lengths[member++] : NULL;
            if (axis_lengths)
                axis_lengths[place] = (int32_t)row.shape.dims[axis];
        }
    }
}

void call_give_outputs(Call *call, const void *const *results, void *const *outputs) {
    const DlcProgram *program = call->session->program;
    RaggedRows rows = packer_unpack(call->packer, &call->choice, results);
    void *const *lengths = outputs + program->output_count;
    for (int64_t i = 0; i < program->output_count; i++) {
        int64_t bytes = dlc_tensor_bytes(&program->outputs[i]);
        if (tensor_is_ragged(&program->outputs[i]))
            give_ragged_output(call, &rows, i, outputs[i], lengths);
        else if (outputs[i] && bytes)
            memcpy((char *)outputs[i] + call->first_row * bytes, rows.values[i], call->choice.count * bytes);
        lengths += count_ragged_axes(&program->outputs[i]);
    }
}

bool call_output_shapes(Call *call, void *const *inputs, int64_t *dims, Error *error) {
    const DlcProgram *program = call->session->program;
    if (!take_sizes(call, inputs, error))
        return false;
    for (const DlcTensor *output = program->outputs; output < program->outputs + program->output_count; output++) {
        RowShape shape = session_row_shape(call->session, output, &call->sizes);
        for (int64_t axis = 0; tensor_is_ragged(output) && axis < output->rank; axis++)
            *dims++ = shape.dims[axis];
    }
    return true;
}
