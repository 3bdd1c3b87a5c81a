// Blocks are placed one by one, each in the smallest gap left by the placed blocks that are alive with it. That is done
// in a few orders, and the lowest result is kept.
//
// A tree over time finds the gaps without visiting every neighbour: each of its nodes keeps the memory taken during its
// span as merged ranges, and there are few of those because placed blocks touch.
#include "common/memory/packing.h"

#include <stdlib.h>
#include <string.h>

#include "common/macros.h"

enum {
    CLOSE_ENOUGH = 50,        // a packing within one part in this many of the bound ends the search
    RETRY_PLACEMENTS = 20000, // what may be spent, in blocks placed, on improving each order
    MAX_RETRIES = 8,
};

// Multiplies a misfit's priority. Sizes often differ by a factor of two, and this takes it past such a neighbour.
static const double PROMOTION = 2.1;

typedef struct {
    int64_t start, end;
} Range;

// In rising order, and no two touch.
typedef struct {
    Range *items;
    int64_t count, capacity;
} Ranges;

typedef struct {
    Ranges throughout; // taken by blocks for which this is a highest node whose whole span they cover
    Ranges sometimes;  // taken by those blocks of this node and of all below it
} TimeNode;

typedef struct {
    PackedBlock block; // with its size aligned
    int64_t number;
    double priority;
} Item;

typedef struct {
    Item *items;
    int64_t count, moments;
    TimeNode *nodes; // node 1 spans all moments, and node n has the halves 2n and 2n + 1
    int64_t node_count;
    Ranges taken, merged; // working space, with room for every block
    bool out_of_memory;
} Packer;

typedef struct {
    int64_t node, first, last;
} Span;

static int64_t bounded_sum(int64_t a, int64_t b) {
    return MIN(a + b, PACKING_TOO_LARGE);
}

static Span half_of(Span span, int half) {
    int64_t middle = span.first + (span.last - span.first) / 2;
    return half ? (Span){2 * span.node + 1, middle + 1, span.last} : (Span){2 * span.node, span.first, middle};
}

static bool add_range(Ranges *ranges, Range range) {
    int64_t from = 0;
    for (int64_t limit = ranges->count; from < limit;) {
        int64_t middle = (from + limit) / 2;
        if (ranges->items[middle].end < range.start)
            from = middle + 1;
        else
            limit = middle;
    }
    int64_t to = from;
    for (; to < ranges->count && ranges->items[to].start <= range.end; to++)
        range = (Range){MIN(range.start, ranges->items[to].start), MAX(range.end, ranges->items[to].end)};
    if (to == from && ranges->count == ranges->capacity) {
        Range *items = realloc(ranges->items, (2 * ranges->capacity + 2) * sizeof(Range));
        if (!items)
            return false;
        *ranges = (Ranges){items, ranges->count, 2 * ranges->capacity + 2};
    }
    memmove(ranges->items + from + 1, ranges->items + to, (ranges->count - to) * sizeof(Range));
    ranges->items[from] = range;
    ranges->count += from + 1 - to;
    return true;
}

static void merge_into_taken(Packer *packer, const Ranges *more) {
    if (!more->count)
        return;
    Ranges taken = packer->taken, merged = {packer->merged.items, 0, packer->merged.capacity};
    for (int64_t i = 0, j = 0; i < taken.count || j < more->count;) {
        bool from_taken = j == more->count || (i < taken.count && taken.items[i].start < more->items[j].start);
        Range next = from_taken ? taken.items[i++] : more->items[j++];
        if (merged.count && next.start <= merged.items[merged.count - 1].end)
            merged.items[merged.count - 1].end = MAX(merged.items[merged.count - 1].end, next.end);
        else
            merged.items[merged.count++] = next;
    }
    packer->taken = merged;
    packer->merged = taken;
}

static void collect_taken(Packer *packer, Span span, const PackedBlock *block) {
    const TimeNode *node = &packer->nodes[span.node];
    if (block->last < span.first || span.last < block->first || !node->sometimes.count)
        return;
    bool covers = block->first <= span.first && span.last <= block->last;
    merge_into_taken(packer, covers ? &node->sometimes : &node->throughout);
    for (int half = 0; half < 2 && !covers; half++)
        collect_taken(packer, half_of(span, half), block);
}

static void mark_taken(Packer *packer, Span span, const PackedBlock *block) {
    if (block->last < span.first || span.last < block->first)
        return;
    TimeNode *node = &packer->nodes[span.node];
    Range range = {block->offset, bounded_sum(block->offset, block->bytes)};
    bool covers = block->first <= span.first && span.last <= block->last;
    if (!add_range(&node->sometimes, range) || (covers && !add_range(&node->throughout, range)))
        packer->out_of_memory = true;
    for (int half = 0; half < 2 && !covers; half++)
        mark_taken(packer, half_of(span, half), block);
}

// The start of the smallest gap that is large enough, or else of the free memory above everything.
static int64_t best_fit(const Ranges *taken, int64_t bytes) {
    int64_t best = -1, best_size = INT64_MAX, start = 0;
    for (int64_t i = 0; i < taken->count; i++) {
        int64_t size = taken->items[i].start - start;
        if (size >= bytes && size < best_size) {
            best = start;
            best_size = size;
        }
        start = taken->items[i].end;
    }
    return best >= 0 ? best : start;
}

static int compare_items(const void *left, const void *right) {
    const Item *a = left, *b = right;
    if (a->priority != b->priority)
        return a->priority > b->priority ? -1 : 1;
    if (a->block.first != b->block.first)
        return a->block.first < b->block.first ? -1 : 1;
    return a->number < b->number ? -1 : a->number > b->number;
}

// Places the items from the highest priority down, and gives the bytes that they take.
static int64_t place_all(Packer *packer) {
    qsort(packer->items, packer->count, sizeof(Item), compare_items);
    for (int64_t i = 0; i < packer->node_count; i++)
        packer->nodes[i].throughout.count = packer->nodes[i].sometimes.count = 0;
    Span all = {1, 0, packer->moments - 1};
    int64_t top = 0;
    for (int64_t i = 0; i < packer->count; i++) {
        PackedBlock *block = &packer->items[i].block;
        packer->taken.count = 0;
        collect_taken(packer, all, block);
        block->offset = best_fit(&packer->taken, block->bytes);
        mark_taken(packer, all, block);
        top = MAX(top, bounded_sum(block->offset, block->bytes));
    }
    return top;
}

typedef enum { BY_SIZE, BY_AREA, BY_DEATH, BY_PEAK, BY_LIFETIME, ORDER_COUNT } Order;

static double priority_in(Order order, const PackedBlock *block, int64_t busiest) {
    double size = (double)block->bytes, lifetime = (double)(block->last - block->first + 1);
    switch (order) {
    case BY_SIZE: return size;
    case BY_AREA: return size * lifetime;
    case BY_DEATH: return (double)block->last + 1; // what a backward pass frees last goes to the bottom of a stack
    case BY_PEAK: return block->first <= busiest && busiest <= block->last ? lifetime * PACKING_TOO_LARGE : size;
    case BY_LIFETIME:
    case ORDER_COUNT: break;
    }
    return lifetime;
}

// Blocks that ended above the bound were placed too late, so they move up the order.
static void promote_misfits(Packer *packer, int64_t bound) {
    for (int64_t i = 0; i < packer->count; i++)
        if (packer->items[i].block.offset + packer->items[i].block.bytes > bound)
            packer->items[i].priority *= PROMOTION;
}

static void search_orders(Packer *packer, PackedBlock *blocks, Packing *packing) {
    int64_t retries = MIN(RETRY_PLACEMENTS / packer->count, MAX_RETRIES);
    packing->bytes = INT64_MAX;
    for (Order order = 0; order < ORDER_COUNT; order++) {
        for (int64_t i = 0; i < packer->count; i++)
            packer->items[i].priority = priority_in(order, &packer->items[i].block, packing->busiest);
        for (int64_t attempt = 0; attempt <= retries; attempt++) {
            int64_t bytes = place_all(packer);
            for (int64_t i = 0; i < packer->count && bytes < packing->bytes; i++)
                blocks[packer->items[i].number].offset = packer->items[i].block.offset;
            packing->bytes = MIN(packing->bytes, bytes);
            if (packing->bytes - packing->live_bytes <= packing->live_bytes / CLOSE_ENOUGH)
                return;
            promote_misfits(packer, packing->live_bytes);
        }
    }
}

static bool find_busiest(const Packer *packer, Packing *packing) {
    __int128 *changes = calloc(packer->moments + 1, sizeof *changes), live = 0;
    if (!changes)
        return false;
    for (int64_t i = 0; i < packer->count; i++) {
        const PackedBlock *block = &packer->items[i].block;
        changes[block->first] += block->bytes;
        changes[block->last + 1] -= block->bytes;
    }
    for (int64_t moment = 0; moment < packer->moments; moment++) {
        live += changes[moment];
        if (MIN(live, PACKING_TOO_LARGE) > packing->live_bytes)
            *packing = (Packing){.live_bytes = (int64_t)MIN(live, PACKING_TOO_LARGE), .busiest = moment};
    }
    free(changes);
    return true;
}

static bool pack_items(Packer *packer, PackedBlock *blocks, Packing *packing) {
    for (packer->node_count = 2; packer->node_count < 2 * packer->moments;)
        packer->node_count *= 2;
    packer->nodes = calloc(packer->node_count, sizeof(TimeNode));
    packer->taken = (Ranges){calloc(packer->count, sizeof(Range)), 0, packer->count};
    packer->merged = (Ranges){calloc(packer->count, sizeof(Range)), 0, packer->count};
    bool ok = packer->nodes && packer->taken.items && packer->merged.items && find_busiest(packer, packing);
    if (ok)
        search_orders(packer, blocks, packing);
    for (int64_t i = 0; packer->nodes && i < packer->node_count; i++) {
        free(packer->nodes[i].throughout.items);
        free(packer->nodes[i].sometimes.items);
    }
    free(packer->nodes);
    free(packer->taken.items);
    free(packer->merged.items);
    return ok && !packer->out_of_memory;
}

bool pack_blocks(PackedBlock *blocks, int64_t count, int64_t alignment, Packing *packing) {
    Packer packer = {.items = calloc(count + 1, sizeof(Item))};
    if (!packer.items)
        return false;
    for (int64_t i = 0; i < count; i++) {
        blocks[i].offset = 0;
        if (blocks[i].bytes <= 0)
            continue;
        Item *item = &packer.items[packer.count++];
        *item = (Item){.block = blocks[i], .number = i};
        item->block.bytes = ROUND_UP(MIN(blocks[i].bytes, PACKING_TOO_LARGE), alignment);
        packer.moments = MAX(packer.moments, blocks[i].last + 1);
    }
    *packing = (Packing){0};
    bool ok = !packer.count || pack_items(&packer, blocks, packing);
    free(packer.items);
    return ok;
}
