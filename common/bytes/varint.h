// Integers in seven bits a byte, the lowest first, as protocol buffers, Thrift and Snappy store them.
#pragma once

#include "common/bytes/span.h"

// Takes one off the start of `rest`. Gives false if it is cut short or too long.
static inline bool take_varint(Span *rest, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 64 && rest->length > 0; shift += 7) {
        uint8_t byte = (uint8_t)*rest->text;
        *rest = span_from(*rest, 1);
        *value |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}
