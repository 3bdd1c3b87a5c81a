// Amounts of memory as people write them.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Reads a positive size such as 4096, 512M, 1.5G or 2GiB. The units K, M, G and T are powers of 1024.
bool parse_size(const char *text, int64_t *bytes);
