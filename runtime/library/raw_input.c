#include "runtime/library/raw_input.h"

#include "runtime/data/encoders/encoder.h"

#include <stdlib.h>

struct RawInput {
    const Session *session;
    Encoding *encoding;
    NumberStyle style;
    bool has_recalled;
    char *cells, *values; // the raw values of one step, and a batch
};

RawInput *raw_input_open(const Session *session, int64_t input, int64_t rows, Error *error) {
    const DlcTensor *tensor = &session->program->inputs[input];
    const DlcReader *reader = &session->program->readers[input];
    RawInput *raw = allocate(1, sizeof *raw, error);
    if (!raw)
        return NULL;
    *raw = (RawInput){session, encoding_open(tensor, reader, NULL, error), .style = {'.', .no_grouping = true}};
    if (raw->encoding && (raw->cells = allocate(reader->encoding.columns, reader->encoding.code->raw_bytes, error)) &&
        (raw->values = allocate(rows, dlc_tensor_bytes(tensor), error))) {
        raw->encoding->style = &raw->style;
        return raw;
    }
    raw_input_close(raw);
    return NULL;
}

void raw_input_close(RawInput *raw) {
    if (!raw)
        return;
    encoding_close(raw->encoding);
    free(raw->cells);
    free(raw->values);
    free(raw);
}

void raw_input_forget(RawInput *raw) {
    raw->has_recalled = false;
}

static Cell given_cell(const DlcEncoding *settings, const void *given, int64_t index) {
    if (settings->takes_doubles)
        return cell_of_numbers((ElementType){ELEMENT_FLOAT, sizeof(double), false}, (const double *)given + index, 1);
    const char *text = ((const char *const *)given)[index];
    return text ? cell_of(CELL_STRING, span_of(text)) : (Cell){.kind = CELL_NULL};
}

// A step is a row, or one row of a window. One that has only NULLs is such a window's padding.
static bool encode_step(RawInput *raw, const void *given, int64_t step, void *values, Error *error) {
    Encoding *encoding = raw->encoding;
    int64_t columns = encoding->settings->columns;
    bool is_padding = encoding->reader->kind == DLC_READER_WINDOW;
    for (int64_t i = 0; i < columns; i++)
        is_padding &= given_cell(encoding->settings, given, step * columns + i).kind == CELL_NULL;
    for (int64_t i = 0; !is_padding && i < columns; i++) {
        Cell cell = given_cell(encoding->settings, given, step * columns + i);
        if (!encoding->encoder->take(encoding, i, &cell, raw->cells + i * encoding->encoder->raw_bytes, error))
            return FAIL_WITHIN(error, "column %s: ", encoding_column_name(encoding, i).text);
    }
    return encoding_encode_row(encoding, is_padding ? NULL : raw->cells, values, error);
}

void *raw_input_encode(RawInput *raw, const void *given, int64_t first, int64_t rows, Error *error) {
    Encoding *encoding = raw->encoding;
    if (!raw->has_recalled && !encoding_recall(encoding, label_maps_learned(raw->session->labels), NULL, error))
        return NULL;
    raw->has_recalled = true;
    int64_t step_bytes = encoding_row_bytes(encoding), steps = dlc_tensor_bytes(encoding->input) / step_bytes;
    for (int64_t i = 0; i < rows * steps; i++) {
        if (!encode_step(raw, given, first * steps + i, raw->values + i * step_bytes, error)) {
            error_format_prefix(error, "the input '%s', at index %jd, ", encoding->input->name, first + i / steps);
            return NULL;
        }
    }
    return raw->values;
}
