// The checksum of TFRecord files.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Tables for eight bytes at a time.
typedef struct {
    uint32_t tables[8][256];
} Crc32c;

void crc32c_init(Crc32c *crc);

// Castagnoli's CRC, rotated and offset as TFRecord stores it.
uint32_t crc32c_masked(const Crc32c *crc, const void *bytes, size_t count);
