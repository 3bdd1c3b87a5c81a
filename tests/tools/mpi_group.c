// Run under mpirun with three ranks: checks the group's collectives, and then acts out a rank that stalls.
#include <stdlib.h>
#include <unistd.h>

#include "runtime/ranks/group.h"
#include "tests/unit/check.h"

#if DLC_HAVE_MPI

enum { RANKS = 3, LARGE = (16 << 20) + 5 }; // more than one message of int32_t

static void check_sums(Group *group, Error *error) {
    int rank = group->rank;
    float sums[] = {0.5F * (float)rank, 1};
    int64_t wide = (int64_t)rank << 40;
    int32_t *large = allocate(LARGE, sizeof *large, error);
    large[0] = large[LARGE - 1] = rank + 1;
    CHECK(group->methods->start_sum(group, sums, 2, DLC_F32, error));
    CHECK(group->methods->start_sum(group, &wide, 1, DLC_I64, error));
    CHECK(group->methods->start_sum(group, NULL, 0, DLC_I32, error));
    CHECK(group->methods->start_sum(group, large, LARGE, DLC_I32, error));
    CHECK(group_wait(group, error));
    CHECK(sums[0] == 1.5F && sums[1] == 3);
    CHECK(wide == 3LL << 40 && large[0] == 6 && large[LARGE - 1] == 6);
    free(large);
}

// The middle rank has nothing to give.
static void check_gather(Group *group, int64_t last_bytes, Error *error) {
    const int64_t bytes[RANKS] = {2, 0, last_bytes};
    char *mine = allocate(last_bytes, 1, error), *all = allocate(2 + last_bytes, 1, error);
    mine[1] = mine[last_bytes - 1] = (char)('a' + group->rank);
    CHECK(group->methods->start_gather(group, mine, all, bytes, error) && group_wait(group, error));
    CHECK(all[1] == 'a' && all[3] == 'c' && all[1 + last_bytes] == 'c');
    free(mine);
    free(all);
}

// The parts end in different chunks, and the middle rank owns nothing. Two scatters are under way at once.
static void check_scatters(Group *group, Error *error) {
    enum { FIRST = 200003, LAST = 70001 };
    const int64_t bytes[RANKS] = {FIRST * sizeof(float), 0, LAST * sizeof(float)};
    int64_t start = group->rank ? FIRST : 0, count = bytes[group->rank] / (int64_t)sizeof(float), wrong = 0;
    float *all = allocate(FIRST + LAST, sizeof *all, error), *mine = allocate(2 * count + 1, sizeof *mine, error);
    for (int i = 0; i < FIRST + LAST; i++)
        all[i] = (float)(i << group->rank);
    CHECK(group->methods->start_scatter(group, all, mine, bytes, error));
    CHECK(group->methods->start_scatter(group, all, mine + count, bytes, error) && group_wait(group, error));
    for (int64_t i = 0; i < 2 * count; i++)
        wrong += mine[i] != (float)((1 + 2 + 4) * (start + i % count));
    CHECK(wrong == 0 && mine[2 * count] == 0);
    free(all);
    free(mine);
}

// Rank 0 does not call the library until the result has come, so its helper must have done the work.
static void check_progress(Group *group, Error *error) {
    volatile int32_t sum = 1;
    CHECK(group->methods->start_sum(group, (void *)&sum, 1, DLC_I32, error));
    while (group->rank == 0 && sum != RANKS)
        usleep(1000);
    CHECK(group_wait(group, error) && sum == RANKS);
}

int main(void) {
    Error error = {0};
    Group *group;
    CHECK_THAT(mpi_join(&group, RANKS, 60, &error), "%s", error.message);
    CHECK(group && group->size == RANKS && group->local_size == RANKS && group->local_rank == group->rank);
    check_sums(group, &error);
    check_gather(group, 3, &error);
    check_gather(group, 4LL * LARGE, &error);
    check_scatters(group, &error);
    check_progress(group, &error);
    if (group->rank == 1)
        pause();
    group->timeout_seconds = 0.5;
    group->methods->close(group);
}

#else

int main(void) {
    CHECK_THAT(false, "this build has no MPI");
}

#endif
