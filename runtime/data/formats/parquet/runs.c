#include "runtime/data/formats/parquet/runs.h"

#include "common/bytes/bytes.h"
#include "common/macros.h"
#include "runtime/data/formats/parquet/thrift.h"

enum { GROUP = 8 }; // a packed run counts its values in such groups

Runs runs_of_bits(Span bits) {
    return (Runs){.width = 1, .left = 8 * bits.length, .packed = bits.text};
}

// Some writers leave off the bytes that would only fill the last group.
static bool start_run(Runs *runs) {
    uint64_t head;
    Span bytes;
    if (!take_varint(&runs->rest, &head) || head > UINT32_MAX)
        return false;
    int64_t count = (int64_t)(head >> 1);
    bool is_packed = head & 1;
    if (is_packed) {
        int64_t whole_size = count * runs->width, size = MIN(whole_size, runs->rest.length);
        if (!take_bytes(&runs->rest, size, &bytes))
            return false;
        runs->left = size == whole_size ? count * GROUP : size * 8 / runs->width;
        runs->packed = bytes.text;
        runs->repeated = 0;
    } else {
        if (!take_bytes(&runs->rest, CEIL_DIV(runs->width, 8), &bytes))
            return false;
        runs->left = count;
        runs->packed = NULL;
        runs->repeated = (uint32_t)load_little(bytes.text, (int)bytes.length);
    }
    runs->bit = 0;
    return true;
}

// Gives how many of the wanted values the current run has, and counts them as taken; or 0 at the end.
static int64_t advance(Runs *runs, int64_t wanted) {
    while (runs->left == 0)
        if (!start_run(runs))
            return 0;
    int64_t count = MIN(wanted, runs->left);
    runs->left -= count;
    return count;
}

// A width of at most 32 bits always lies within one word.
#define UNPACK(runs, count, Value, values)                                                                             \
    do {                                                                                                               \
        const char *packed = (runs)->packed;                                                                           \
        uint64_t bit = (runs)->bit, width = (runs)->width, mask = (UINT64_C(1) << width) - 1, word;                    \
        for (int64_t i = 0; i < (count); i++, bit += width) {                                                          \
            memcpy(&word, packed + (bit >> 3), sizeof word);                                                           \
            (values)[i] = (Value)(word >> (bit & 7) & mask);                                                           \
        }                                                                                                              \
        (runs)->bit = (int64_t)bit;                                                                                    \
    } while (0)

bool runs_take_levels(Runs *runs, int64_t count, uint8_t *levels) {
    for (int64_t part; count > 0 && (part = advance(runs, count)) > 0; count -= part, levels += part) {
        if (runs->packed)
            UNPACK(runs, part, uint8_t, levels);
        else
            memset(levels, (int)runs->repeated, part);
    }
    return count == 0;
}

bool runs_take_numbers(Runs *runs, int64_t count, uint32_t *numbers) {
    for (int64_t part; count > 0 && (part = advance(runs, count)) > 0; count -= part, numbers += part) {
        uint32_t repeated = runs->repeated;
        if (runs->packed)
            UNPACK(runs, part, uint32_t, numbers);
        else
            for (int64_t i = 0; i < part; i++)
                numbers[i] = repeated;
    }
    return count == 0;
}
