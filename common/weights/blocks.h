// Rounds a matrix to DlcBlocks.
//
// A block's scale is its largest magnitude over 127. But training leaves a column almost constant where its input is
// huge, as in four columns of GPT-2's head, and those would then cause most of the error. So a block that has such a
// column takes, among the next few scales, the one that suits it best.
#pragma once

#include "common/weights/values.h"

// dlc embeds blocks as a tensor of bytes, U8[rows, blocks in a row, bytes in one].
bool holds_blocks_of(const StoredTensor *tensor, const DlcState *state);

typedef struct {
    const DlcState *state;
    const Match *match;
    float *importance; // of each column's squared error: 1, or more for one that is almost constant
    ValuePiece *piece;
} BlockReader;

// Call block_reader_close whatever the result.
bool block_reader_open(BlockReader *reader, const DlcState *state, const Match *match, Error *error);
void block_reader_close(BlockReader *reader);

// Gives at most VALUES_AT_ONCE elements, in whole blocks.
bool read_blocks(const BlockReader *reader, int64_t first, int64_t count, DlcBlock *blocks, Error *error);
