#include "runtime/session/packer.h"

#include "common/macros.h"

#include <stdlib.h>

struct Packer {
    Session *session;
    // By input.
    void **buffers; // NULL for one that the task does not use
    void **packed;  // each is a buffer, or rows that needed no copying
    int64_t *paddings;
    // By output. The first two have only NULLs unless the task is prediction.
    void **outputs;
    RowShape **output_shapes;
};

static bool is_row_numbers(const DlcProgram *program, int64_t input) {
    return program->readers && program->readers[input].kind == DLC_READER_ROW_NUMBERS;
}

static bool is_packed(const DlcProgram *program, Task task, int64_t input) {
    return program->sizes.declared_count && (is_row_numbers(program, input) || tasks_use_input(program, task, input));
}

static int64_t count_unpacked(const DlcProgram *program, Task task) {
    return program->sizes.declared_count && task == TASK_PREDICT ? program->output_count : 0;
}

int64_t packer_planned_bytes(const DlcProgram *program, Task task, int64_t rows) {
    double bytes = 0;
    for (int64_t i = 0; i < program->input_count; i++)
        if (is_packed(program, task, i))
            bytes += (double)rows * (double)dlc_tensor_bytes(&program->inputs[i]) + 2 * DLC_ALIGNMENT;
    for (int64_t i = 0; i < count_unpacked(program, task); i++)
        bytes += (double)rows * (double)(dlc_tensor_bytes(&program->outputs[i]) + sizeof(RowShape));
    return (int64_t)MIN(bytes, 0x1p60);
}

void *allocate_batch(const DlcTensor *tensor, int64_t rows, Error *error) {
    int64_t bytes = ROUND_UP(rows * dlc_tensor_bytes(tensor), DLC_ALIGNMENT) + DLC_ALIGNMENT;
    void *memory = aligned_alloc(DLC_ALIGNMENT, bytes);
    if (!memory)
        error_format_as(error, ERROR_OUT_OF_MEMORY, "out of memory: a batch of %s needs %s", tensor->name,
                        describe_bytes(bytes).text);
    return memory;
}

static int64_t padding_of(const DlcReader *reader) {
    return reader->kind == DLC_READER_WORDPIECE || reader->kind == DLC_READER_TOKENIZER ? reader->pad_token
                                                                                        : reader->padding;
}

static bool take_memory(Packer *packer, Task task, int64_t rows, Error *error) {
    const DlcProgram *program = packer->session->program;
    if (!(packer->buffers = allocate(program->input_count, sizeof(void *), error)) ||
        !(packer->packed = allocate(program->input_count, sizeof(void *), error)) ||
        !(packer->paddings = allocate(program->input_count, sizeof(int64_t), error)) ||
        !(packer->outputs = allocate(program->output_count, sizeof(void *), error)) ||
        !(packer->output_shapes = allocate(program->output_count, sizeof(RowShape *), error)))
        return false;
    for (int64_t i = 0; i < program->input_count; i++) {
        if (!is_packed(program, task, i))
            continue;
        packer->paddings[i] = padding_of(&program->readers[i]);
        if (!(packer->buffers[i] = allocate_batch(&program->inputs[i], rows, error)))
            return false;
    }
    for (int64_t i = 0; i < count_unpacked(program, task); i++)
        if (!(packer->outputs[i] = allocate_batch(&program->outputs[i], rows, error)) ||
            !(packer->output_shapes[i] = allocate(rows, sizeof(RowShape), error)))
            return false;
    return true;
}

Packer *packer_open(Session *session, Task task, int64_t rows, Error *error) {
    Packer *packer = allocate(1, sizeof *packer, error);
    if (!packer)
        return NULL;
    packer->session = session;
    if (take_memory(packer, task, rows, error))
        return packer;
    packer_close(packer);
    return NULL;
}

void packer_close(Packer *packer) {
    if (!packer)
        return;
    const DlcProgram *program = packer->session->program;
    for (int64_t i = 0; packer->buffers && i < program->input_count; i++)
        free(packer->buffers[i]);
    for (int64_t i = 0; packer->output_shapes && i < program->output_count; i++) {
        free(packer->outputs[i]);
        free(packer->output_shapes[i]);
    }
    free(packer->buffers);
    free(packer->packed);
    free(packer->paddings);
    free(packer->outputs);
    free(packer->output_shapes);
    free(packer);
}

static int64_t chosen_row(const RowChoice *choice, int64_t place) {
    return choice->rows ? choice->rows[place] : place;
}

static void pack_lengths(const DlcReader *reader, const RowChoice *choice, int32_t *lengths) {
    const RowShape *shapes = choice->inputs->shapes[reader->measured_input];
    for (int64_t place = 0; place < choice->count; place++)
        lengths[place] = (int32_t)shapes[chosen_row(choice, place)].dims[reader->measured_axis];
}

static void pack_row_numbers(const RowChoice *choice, int32_t *numbers) {
    for (int64_t place = 0; place < choice->count; place++)
        numbers[place] = (int32_t)(choice->first_number + chosen_row(choice, place));
}

static void pack_values(const Packer *packer, const RowChoice *choice, int64_t input, char *target) {
    const DlcTensor *tensor = &packer->session->program->inputs[input];
    RowShape shape = session_row_shape(packer->session, tensor, &choice->sizes);
    for (int64_t place = 0; place < choice->count; place++, target += row_bytes(tensor, &shape)) {
        RowView row = ragged_row(choice->inputs, tensor, input, chosen_row(choice, place));
        row_copy(tensor, &row, &shape, packer->paddings[input], target);
    }
}

void *const *packer_pack(Packer *packer, const RowChoice *choice) {
    const DlcProgram *program = packer->session->program;
    packer->session->sizes = choice->sizes;
    for (int64_t i = 0; i < program->input_count; i++) {
        packer->packed[i] = packer->buffers[i];
        if (is_row_numbers(program, i))
            pack_row_numbers(choice, packer->buffers[i]);
        else if (packer->buffers[i] && reads_lengths(program->readers, i))
            pack_lengths(&program->readers[i], choice, packer->buffers[i]);
        else if (packer->buffers[i] && (choice->rows || tensor_is_ragged(&program->inputs[i])))
            pack_values(packer, choice, i, packer->buffers[i]);
        else
            packer->packed[i] = tensor_is_ragged(&program->inputs[i]) ? NULL : choice->inputs->values[i];
    }
    return packer->packed;
}

static void unpack_output(Packer *packer, const RowChoice *choice, int64_t output, const char *values) {
    const Session *session = packer->session;
    const DlcTensor *tensor = &session->program->outputs[output];
    RowShape padded = session_row_shape(session, tensor, &choice->sizes);
    for (int64_t place = 0; place < choice->count; place++, values += row_bytes(tensor, &padded)) {
        int64_t row = chosen_row(choice, place);
        SizeValues own = sizes_of_row(session->program, choice->inputs, row);
        RowShape *shape = &packer->output_shapes[output][row];
        *shape = session_row_shape(session, tensor, &own);
        row_shape_cut(tensor, shape, &padded); // as for `a - b`, which may be less in the batch than in the row
        row_copy(tensor, &(RowView){values, padded, padded}, shape, 0,
                 (char *)packer->outputs[output] + row * dlc_tensor_bytes(tensor));
    }
}

RaggedRows packer_unpack(Packer *packer, const RowChoice *choice, const void *const *outputs) {
    const DlcProgram *program = packer->session->program;
    if (!program->sizes.declared_count)
        return (RaggedRows){.values = (void *const *)outputs};
    for (int64_t i = 0; i < program->output_count; i++)
        unpack_output(packer, choice, i, outputs[i]);
    return (RaggedRows){packer->outputs, packer->output_shapes, NULL};
}
