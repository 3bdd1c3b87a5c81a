#include "runtime/data/formats/crc32c.h"

#include <string.h>

static const uint32_t REFLECTED_POLYNOMIAL = 0x82F63B78, MASK_OFFSET = 0xA282EAD8;

// tables[n][b] is the effect of the byte b followed by n zeros.
void crc32c_init(Crc32c *crc) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t remainder = byte;
        for (int n = 0; n < 8; n++) {
            for (int bit = 0; bit < 8; bit++)
                remainder = remainder >> 1 ^ (remainder & 1 ? REFLECTED_POLYNOMIAL : 0);
            crc->tables[n][byte] = remainder;
        }
    }
}

uint32_t crc32c_masked(const Crc32c *crc, const void *bytes, size_t count) {
    const uint8_t *at = bytes;
    uint32_t remainder = UINT32_MAX;
    for (; count >= 8; count -= 8, at += 8) {
        uint64_t word;
        memcpy(&word, at, sizeof word);
        word ^= remainder;
        remainder = 0;
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++)
            remainder ^= crc->tables[7 - i][word >> 8 * i & 0xFF];
    }
    for (; count > 0; count--)
        remainder = remainder >> 8 ^ crc->tables[0][(remainder ^ *at++) & 0xFF];
    remainder = ~remainder;
    return (remainder >> 15 | remainder << 17) + MASK_OFFSET;
}
