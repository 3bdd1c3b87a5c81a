#include "common/text/trie.h"

#include "common/bytes/bytes.h"
#include "common/macros.h"

#include <stdlib.h>

enum { ALPHABET = 256, SEARCHED_NODES = 2048 }; // a gap that is further back is given up

// A node whose children are still to be placed, with the keys that pass through it.
typedef struct {
    int32_t node, depth, first, end;
} Branch;

typedef struct {
    const TrieKey *keys;
    DlcTrieNode *nodes;
    int64_t size, capacity; // any node's children lie within the size
    int64_t first_free;
    Branch *waiting;
    int64_t waiting_count, waiting_capacity;
    Error *error;
} Builder;

static int compare_keys(const void *a, const void *b) {
    const TrieKey *x = a, *y = b;
    int order = span_compare(x->text, y->text);
    return order ? order : x->value - y->value;
}

static bool extend(Builder *builder, int64_t size) {
    if (!RESERVE(builder->nodes, builder->capacity, size, builder->error))
        return false;
    while (builder->size < size)
        builder->nodes[builder->size++] = (DlcTrieNode){0, TRIE_NONE, TRIE_NONE};
    return true;
}

static bool is_free(const Builder *builder, int64_t node) {
    return node >= builder->size || builder->nodes[node].parent == TRIE_NONE;
}

// It is at least 1, so that no child lands on the root.
static int64_t find_base(Builder *builder, const uint8_t *bytes, int count) {
    builder->first_free = MAX(builder->first_free, builder->size - SEARCHED_NODES);
    while (!is_free(builder, builder->first_free))
        builder->first_free++;
    for (int64_t base = builder->first_free - bytes[0];; base++) {
        int fitting = 0;
        while (fitting < count && is_free(builder, base + bytes[fitting]))
            fitting++;
        if (fitting == count)
            return base;
    }
}

static bool place_children(Builder *builder, Branch branch) {
    const TrieKey *keys = builder->keys;
    for (; branch.first < branch.end && keys[branch.first].text.length == branch.depth; branch.first++)
        builder->nodes[branch.node].value = keys[branch.first].value;
    uint8_t bytes[ALPHABET];
    int32_t starts[ALPHABET + 1];
    int count = 0;
    for (int32_t key = branch.first; key < branch.end; key++) {
        uint8_t byte = (uint8_t)keys[key].text.text[branch.depth];
        if (count == 0 || byte != bytes[count - 1]) {
            starts[count] = key;
            bytes[count++] = byte;
        }
    }
    if (count == 0)
        return true;
    starts[count] = branch.end;
    int64_t base = find_base(builder, bytes, count);
    if (!extend(builder, base + ALPHABET) ||
        !RESERVE(builder->waiting, builder->waiting_capacity, builder->waiting_count + count, builder->error))
        return false;
    builder->nodes[branch.node].base = (int32_t)base;
    for (int i = 0; i < count; i++) {
        int32_t child = (int32_t)base + bytes[i];
        builder->nodes[child].parent = branch.node;
        builder->waiting[builder->waiting_count++] = (Branch){child, branch.depth + 1, starts[i], starts[i + 1]};
    }
    return true;
}

DlcTrieNode *trie_build(TrieKey *keys, int64_t count, int64_t *size, Error *error) {
    if (count > 1)
        qsort(keys, count, sizeof *keys, compare_keys);
    Builder builder = {keys, .first_free = ALPHABET, .error = error};
    bool ok = extend(&builder, ALPHABET) && place_children(&builder, (Branch){TRIE_ROOT, .end = (int32_t)count});
    while (ok && builder.waiting_count > 0)
        ok = place_children(&builder, builder.waiting[--builder.waiting_count]);
    free(builder.waiting);
    *size = builder.size;
    if (ok)
        return builder.nodes;
    free(builder.nodes);
    return NULL;
}

int64_t trie_longest(const DlcTrieNode *trie, int32_t node, Span text, int32_t *value) {
    int64_t longest = 0;
    for (int64_t i = 0; node != TRIE_NONE && i < text.length; i++) {
        node = trie_step(trie, node, text.text[i]);
        if (trie_value(trie, node) != TRIE_NONE) {
            longest = i + 1;
            *value = trie[node].value;
        }
    }
    return longest;
}
