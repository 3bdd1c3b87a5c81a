#include "common/decoders/decoders.h"

#include <string.h>

static void suppress(int64_t count, const uint8_t *conflicts, uint8_t *stays) {
    memset(stays, 1, (size_t)count);
    for (int64_t i = 0; i < count; i++)
        for (int64_t j = stays[i] ? i + 1 : count; j < count; j++)
            stays[j] &= !conflicts[i * count + j];
}

int64_t decoder_scratch_bytes(const Decoder *decoder) {
    switch (decoder->kind) {
    case DECODER_COMPONENTS: return components_scratch_bytes(decoder);
    case DECODER_RECTANGLES: return rectangles_scratch_bytes(decoder);
    default: return 0;
    }
}

void decode_row(const Decoder *decoder, const void *operand, void *result, void *scratch) {
    switch (decoder->kind) {
    case DECODER_COMPONENTS: number_components(decoder, operand, result, scratch); break;
    case DECODER_RECTANGLES: enclose_in_rectangles(decoder, operand, result, scratch); break;
    default: suppress(decoder->width, operand, result);
    }
}
