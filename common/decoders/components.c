// Connected components by union-find. A tree's root is always its first pixel, so a parent comes before its children.
#include "common/decoders/decoders.h"
#include "common/macros.h"

#include <string.h>

enum { CENTRE = 4, NEIGHBOURHOOD = 9, BACKGROUND = -1 };

int64_t components_scratch_bytes(const Decoder *decoder) {
    return 2 * (decoder->height * decoder->width + 1) * (int64_t)sizeof(int32_t);
}

static int32_t find_root(int32_t *parents, int32_t pixel) {
    while (parents[pixel] != pixel)
        pixel = parents[pixel] = parents[parents[pixel]];
    return pixel;
}

static void join(int32_t *parents, int32_t a, int32_t b) {
    a = find_root(parents, a);
    b = find_root(parents, b);
    parents[MAX(a, b)] = MIN(a, b);
}

// Each pixel looks at the four neighbours that come before it, and at their links in the opposite direction.
static void build_trees(const Decoder *decoder, const uint8_t *neighbourhoods, int32_t *parents) {
    int64_t width = decoder->width, pixels = decoder->height * width;
    for (int32_t pixel = 0; pixel < pixels; pixel++) {
        parents[pixel] = neighbourhoods[CENTRE * pixels + pixel] ? pixel : BACKGROUND;
        for (int link = 0; link < CENTRE && parents[pixel] != BACKGROUND; link++) {
            int64_t y = pixel / width + link / 3 - 1, x = pixel % width + link % 3 - 1, other = y * width + x;
            if (y < 0 || x < 0 || x >= width || parents[other] == BACKGROUND)
                continue;
            if (neighbourhoods[link * pixels + pixel] || neighbourhoods[(NEIGHBOURHOOD - 1 - link) * pixels + other])
                join(parents, pixel, (int32_t)other);
        }
    }
}

// A counting sort, which replaces each root's size with its number.
static void rank_by_size(int64_t pixels, int32_t *sizes, int32_t *ahead) {
    for (int64_t pixel = 0; pixel < pixels; pixel++)
        if (sizes[pixel])
            ahead[sizes[pixel] - 1]++;
    for (int64_t size = pixels - 1; size > 0; size--) // then ahead[size] counts the larger components
        ahead[size] += ahead[size + 1];
    for (int64_t pixel = 0; pixel < pixels; pixel++)
        if (sizes[pixel])
            sizes[pixel] = ++ahead[sizes[pixel]];
}

void number_components(const Decoder *decoder, const uint8_t *neighbourhoods, int32_t *numbers, int32_t *scratch) {
    int64_t pixels = decoder->height * decoder->width;
    int32_t *parents = numbers, *by_root = scratch;
    memset(scratch, 0, (size_t)components_scratch_bytes(decoder));
    build_trees(decoder, neighbourhoods, parents);
    for (int64_t pixel = 0; pixel < pixels; pixel++)
        if (parents[pixel] != BACKGROUND) {
            parents[pixel] = parents[parents[pixel]]; // which is the root, since the parent has had its turn
            by_root[parents[pixel]]++;
        }
    rank_by_size(pixels, by_root, scratch + pixels + 1);
    for (int64_t pixel = 0; pixel < pixels; pixel++)
        numbers[pixel] = parents[pixel] == BACKGROUND ? 0 : by_root[parents[pixel]];
}
