#include "runtime/data/encoders/counter.h"

#include "common/macros.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_SLOTS = 1 << 16, PILE_BITS = 4, PILES = 1 << PILE_BITS, READ_AT_ONCE = 256 };

struct Counter {
    const FileOptions *files;
    ValueCount *slots; // a free one has the count 0
    int64_t slot_count, used;
    int depth;           // how often the values being counted have been dealt out
    Store *piles[PILES]; // NULL until the table overflows
};

Counter *counter_open(int64_t most, const FileOptions *files, Error *error) {
    Counter *counter = allocate(1, sizeof *counter, error);
    if (!counter)
        return NULL;
    *counter = (Counter){files, .slot_count = 2};
    while (counter->slot_count < MOST_SLOTS && counter->slot_count / 2 <= most)
        counter->slot_count *= 2;
    if ((counter->slots = allocate(counter->slot_count, sizeof *counter->slots, error)))
        return counter;
    counter_close(counter);
    return NULL;
}

void counter_close(Counter *counter) {
    if (!counter)
        return;
    for (int i = 0; i < PILES; i++)
        store_release(counter->piles[i]);
    free(counter->slots);
    free(counter);
}

static bool empty_table(Counter *counter, CountVisitor *visit, void *context, Error *error) {
    for (ValueCount *slot = counter->slots; slot < counter->slots + counter->slot_count; slot++) {
        if (slot->count > 0 && !visit(context, slot, error))
            return false;
        slot->count = 0;
    }
    counter->used = 0;
    return true;
}

// The lowest bits of a hash choose its slot, and the highest its piles. A pile whose hashes differ in too few bits to
// fill the table is never dealt out, so those do not run out.
static bool deal(void *context, const ValueCount *value, Error *error) {
    Counter *counter = context;
    Store **pile = &counter->piles[value->hash << counter->depth * PILE_BITS >> (64 - PILE_BITS)];
    return (*pile || (*pile = store_new(counter->files, error))) && store_append(*pile, value, sizeof *value, error);
}

bool counter_add(Counter *counter, ValueCount value, Error *error) {
    for (uint64_t place = value.hash;; place++) {
        ValueCount *slot = &counter->slots[place & (uint64_t)(counter->slot_count - 1)];
        if (slot->count == 0) {
            *slot = value;
            return ++counter->used < counter->slot_count / 2 || empty_table(counter, deal, counter, error);
        }
        if (slot->hash == value.hash) {
            slot->count += value.count;
            return true;
        }
    }
}

static bool add_pile(Counter *counter, const Store *pile, Error *error) {
    ValueCount values[READ_AT_ONCE];
    for (int64_t done = 0; done < store_size(pile); done += sizeof values) {
        int64_t bytes = MIN(store_size(pile) - done, (int64_t)sizeof values);
        if (!store_read(pile, done, values, bytes, error))
            return false;
        for (size_t i = 0; i < bytes / sizeof *values; i++)
            if (!counter_add(counter, values[i], error))
                return false;
    }
    return true;
}

bool counter_finish(Counter *counter, CountVisitor *visit, void *context, Error *error) {
    bool has_piles = false;
    for (int i = 0; i < PILES; i++)
        has_piles |= counter->piles[i] != NULL;
    if (!has_piles)
        return empty_table(counter, visit, context, error);
    bool ok = empty_table(counter, deal, counter, error);
    Store *piles[PILES];
    for (int i = 0; i < PILES; i++) {
        piles[i] = counter->piles[i];
        counter->piles[i] = NULL;
        ok = ok && (!piles[i] || store_seal(piles[i], error));
    }
    counter->depth++;
    for (int i = 0; i < PILES; i++) {
        ok = ok && (!piles[i] || add_pile(counter, piles[i], error));
        store_release(piles[i]);
        ok = ok && counter_finish(counter, visit, context, error);
    }
    counter->depth--;
    return ok;
}
