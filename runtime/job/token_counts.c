#include "runtime/job/token_counts.h"

#include "runtime/session/run_sizes.h"

static bool holds_tokens(const DlcProgram *program, int64_t input) {
    if (program_can(program, TASK_GENERATE_STEP))
        return input == program->generation.tokens;
    const DlcReader *reader = program->readers ? &program->readers[input] : NULL;
    return reader && (reader->kind == DLC_READER_WORDPIECE || reader->kind == DLC_READER_TOKENIZER) &&
           reader->part == DLC_TOKEN_IDS;
}

static int64_t count_in_input(const DlcProgram *program, const BatchPlace *batch, int64_t input) {
    const DlcTensor *tensor = &program->inputs[input];
    if (!tensor_is_ragged(tensor))
        return batch->rows * dlc_tensor_elements(tensor);
    int64_t count = 0;
    for (int64_t place = 0; place < batch->rows; place++) {
        RowShape shape;
        Error ignored; // the batch has been read, so its rows have shapes
        if (dataset_row_shape(batch->set->dataset, input, batch_row(batch, place), &shape, &ignored))
            count += shape.dims[0];
    }
    return count;
}

int64_t count_tokens(const DlcProgram *program, const BatchPlace *batch) {
    int64_t count = 0;
    for (int64_t input = 0; input < program->input_count; input++)
        if (batch->set->used[input] && holds_tokens(program, input))
            count += count_in_input(program, batch, input);
    return count;
}
