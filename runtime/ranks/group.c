#include "runtime/ranks/group.h"

#include <stdlib.h>
#include <string.h>

#include "common/abi/exchange.h"
#include "common/base/clock.h"
#include "common/macros.h"

bool group_wait(Group *group, Error *error) {
    if (!group)
        return true;
    double start = clock_seconds();
    bool ok = group->methods->wait(group, error);
    group->waited_seconds += clock_seconds() - start;
    return ok;
}

bool group_exchange(Group *group, const void *mine, void *all, int64_t bytes, Error *error) {
    if (!group) {
        memcpy(all, mine, bytes);
        return true;
    }
    int64_t *sizes = allocate(group->size, sizeof *sizes, error);
    for (int rank = 0; sizes && rank < group->size; rank++)
        sizes[rank] = bytes;
    bool ok = sizes && group->methods->start_gather(group, mine, all, sizes, error) && group_wait(group, error);
    free(sizes);
    return ok;
}

bool group_announce(Group *group, void *value, int64_t bytes, Error *error) {
    if (!group)
        return true;
    int64_t *sizes = allocate(group->size, sizeof *sizes, error);
    void *heard = sizes ? allocate(bytes, 1, error) : NULL;
    if (heard)
        sizes[0] = bytes;
    bool ok = heard && group->methods->start_gather(group, value, heard, sizes, error) && group_wait(group, error);
    if (ok)
        memcpy(value, heard, bytes);
    free(heard);
    free(sizes);
    return ok;
}

bool group_most(Group *group, int64_t *number, Error *error) {
    int64_t *all = allocate(group_size(group), sizeof *all, error);
    bool ok = all && group_exchange(group, number, all, sizeof *number, error);
    for (int rank = 0; ok && rank < group_size(group); rank++)
        *number = MAX(*number, all[rank]);
    free(all);
    return ok;
}

bool group_union(Group *group, unsigned *bits, Error *error) {
    if (!group)
        return true;
    unsigned *all = allocate(group->size, sizeof *all, error);
    bool ok = all && group_exchange(group, bits, all, sizeof *bits, error);
    for (int rank = 0; ok && rank < group->size; rank++)
        *bits |= all[rank];
    free(all);
    return ok;
}

bool group_any(Group *group, bool *holds, Error *error) {
    unsigned bits = *holds;
    bool ok = group_union(group, &bits, error);
    *holds = bits;
    return ok;
}

bool group_barrier(Group *group, Error *error) {
    bool nothing = false;
    return group_any(group, &nothing, error);
}

void group_fail(Group *group, const Error *error) {
    char line[sizeof "error: rank 2147483647: " + ERROR_CAPACITY];
    snprintf(line, sizeof line, "error: rank %d: %s", group->rank, error->message);
    group->methods->abort(group, line, error_status(error));
}

Share group_share(int64_t whole_rows, int rank, int size) {
    int64_t first = dlc_shard_start(whole_rows, rank, size);
    return (Share){first, dlc_shard_start(whole_rows, rank + 1, size) - first};
}
