// The steps of decoding that tensor code cannot express, because each of their choices depends on the ones before.
// They work on one row at a time, and allocate nothing. The interpreter calls them too.
#pragma once

#include <stdint.h>

typedef enum {
    // bool[n, n] to bool[n]. Item j stays unless an earlier item i stays and [i, j] is true.
    DECODER_SUPPRESS,
    // bool[3, 3, height, width] to i32[height, width]. [1, 1] marks the pixels, and the rest links each to its
    // neighbours; either end's link joins two pixels. Components count from 1, the largest first, and then by their
    // first pixels. Other pixels get 0.
    DECODER_COMPONENTS,
    // i32[height, width] to f32[count, 8]: for each id from 1, x and y of the corners of the smallest rotated rectangle
    // that covers its pixels, clockwise on a screen from the top left. An id that does not occur gets zeros.
    DECODER_RECTANGLES,
} DecoderKind;

// Part of the ABI: every field takes eight bytes.
typedef struct {
    int64_t kind;          // DecoderKind
    int64_t height, width; // the operand's last two sizes
    int64_t count;         // of rectangles
} Decoder;

// A multiple of 8.
int64_t decoder_scratch_bytes(const Decoder *decoder);

void decode_row(const Decoder *decoder, const void *operand, void *result, void *scratch);

// ---- For decode_row ----

int64_t components_scratch_bytes(const Decoder *decoder);
void number_components(const Decoder *decoder, const uint8_t *neighbourhoods, int32_t *numbers, int32_t *scratch);

int64_t rectangles_scratch_bytes(const Decoder *decoder);
void enclose_in_rectangles(const Decoder *decoder, const int32_t *ids, float *corners, void *scratch);
