// How the compiler describes the making of an input from columns, as in `= wordpiece("a", "b", vocab = ...)`.
// Part of common/abi/abi.h: every field takes eight bytes.
#pragma once

#include "common/abi/encoding.h"
#include "common/abi/tokenizer.h"

#include <stdint.h>

typedef enum {
    DLC_READER_NONE, // the input is the column with its name
#define READER(KIND, name) DLC_READER_##KIND,
#include "common/abi/readers.def"
    DLC_READER_LENGTHS,     // i32[batch]: how long each row of another input was, once cut, before it was padded
    DLC_READER_ROW_NUMBERS, // i32[batch]: see passes/rows/row_numbers.h
} DlcReaderKind;

static inline int dlc_reader_takes_images(int64_t kind) {
    return kind == DLC_READER_IMAGE || kind == DLC_READER_LABEL_IMAGE;
}

// Whether the runtime fills such an input by itself, so that users never hear of it.
static inline int dlc_reader_is_hidden(int64_t kind) {
    return kind == DLC_READER_LENGTHS || kind == DLC_READER_ROW_NUMBERS;
}

// What a wordpiece or tokenizer reader gives for each token.
typedef enum { DLC_TOKEN_IDS, DLC_TOKEN_SEGMENTS, DLC_TOKEN_MASK, DLC_TOKEN_LABELS, DLC_TOKEN_WORDS } DlcTokenPart;

typedef struct {
    int64_t kind;              // DlcReaderKind
    const struct Reader *code; // see runtime/data/loading/reader.h. NULL for those that have none.
    const char *const *columns;
    int64_t column_count;
    // The text of a wordpiece reader's vocab.txt, which is part of the source's hash. An executable has only `tokens`.
    const char *vocabulary;
    int64_t part;      // DlcTokenPart
    int64_t pad_token; // what follows a short row of that part
    // 0 stretches the image. Otherwise it is cut to the largest centred part that has the input's proportions, and
    // then to this fraction of that part's sides.
    double center_crop;
    int64_t padding;             // what fills a short list: 0, or the ignore_index of the loss whose target it is
    const char *padding_warning; // for a target whose padding had to stay 0; or NULL
    int64_t measured_input, measured_axis; // of lengths. The axis counts within a row, as a DlcTensor's do.
    DlcEncoding encoding;
    DlcWindow window;
    DlcTokenizing tokens;
    int64_t has_class_weights, class_weights; // the state that `fit` fills from the counts of the input's classes
} DlcReader;
