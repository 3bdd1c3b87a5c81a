#include "common/decoders/decoders.h"

#include <string.h>

static void suppress(int64_t count, const uint8_t *conflicts, uint8_t *stays) {
    memset(stays, 1, (size_t)count);
    for (int64_t i = 0; i < count; i++)
        if (stays[i])
            for (int64_t j = i + 1; j < count; j++)
                stays[j] &= !conflicts[i * count + j];
}

int64_t decoder_scratch_bytes(const Decoder *decoder) {
    switch ((DecoderKind)decoder->kind) {
    case DECODER_SUPPRESS: break;
    case DECODER_COMPONENTS: return components_scratch_bytes(decoder);
    case DECODER_RECTANGLES: return rectangles_scratch_bytes(decoder);
    }
    return 0;
}

void decode_row(const Decoder *decoder, const void *operand, void *result, void *scratch) {
    switch ((DecoderKind)decoder->kind) {
    case DECODER_SUPPRESS: suppress(decoder->width, operand, result); break;
    case DECODER_COMPONENTS: number_components(decoder, operand, result, scratch); break;
    case DECODER_RECTANGLES: enclose_in_rectangles(decoder, operand, result, scratch); break;
    }
}
