#include "runtime/ranks/threads.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/clock.h"

typedef struct Team Team;

typedef struct {
    Group base;
    Team *team;
    pthread_t thread;
    int64_t meetings; // that it has come to
    // The gather that it has started, if any. It receives nothing without `all`.
    bool is_gathering;
    const void *mine;
    void *all;
    int64_t bytes;
} Member;

struct Team {
    pthread_mutex_t lock;
    pthread_cond_t arrival;
    RankMain *rank_main;
    void *context;
    Member members[];
};

static bool is_late(const Member *member, int rank) {
    return member->team->members[rank].meetings < member->meetings;
}

static bool all_have_come(const Member *member) {
    for (int rank = 0; rank < member->base.size; rank++)
        if (is_late(member, rank))
            return false;
    return true;
}

static bool meet(Member *member, Error *error) {
    Team *team = member->team;
    struct timespec deadline = clock_after(member->base.timeout_seconds);
    pthread_mutex_lock(&team->lock);
    member->meetings++;
    pthread_cond_broadcast(&team->arrival);
    for (int status = 0; status == 0 && !all_have_come(member);)
        status = pthread_cond_clockwait(&team->arrival, &team->lock, CLOCK_MONOTONIC, &deadline);
    bool ok = all_have_come(member) || FAIL(error, "no answer within %g s from", member->base.timeout_seconds);
    for (int rank = 0; rank < member->base.size; rank++)
        if (is_late(member, rank))
            error_append(error, " rank %d", rank);
    pthread_mutex_unlock(&team->lock);
    return ok;
}

// Each copies from the others between two meetings, so no part changes while it is read.
static bool thread_wait(Group *group, Error *error) {
    Member *member = (Member *)group;
    char *target = member->all;
    if (!member->is_gathering)
        return true;
    if (!meet(member, error))
        return false;
    for (const Member *other = member->team->members; other < member->team->members + group->size; other++)
        target = target && other->bytes ? mempcpy(target, other->mine, other->bytes) : target;
    member->is_gathering = false;
    return meet(member, error);
}

static bool thread_start_gather(Group *group, const void *mine, void *all, const int64_t *bytes, Error *error) {
    Member *member = (Member *)group;
    if (!thread_wait(group, error))
        return false;
    member->is_gathering = true;
    member->mine = mine;
    member->all = all;
    member->bytes = bytes[group->rank];
    return true;
}

// The lock is never given back, so of several ranks that fail only the first speaks.
static void thread_abort(Group *group, const char *line, int status) {
    pthread_mutex_lock(&((Member *)group)->team->lock);
    note(stderr, "%s", line);
    _exit(status);
}

static void thread_close(UNUSED Group *group) {
}

static const GroupMethods THREAD_METHODS = {.start_gather = thread_start_gather,
                                            .start_collect = thread_start_gather,
                                            .wait = thread_wait,
                                            .abort = thread_abort,
                                            .close = thread_close};

static void *run_member(void *argument) {
    Member *member = argument;
    member->team->rank_main(&member->base, member->team->context);
    return NULL;
}

bool run_on_threads(int size, double timeout_seconds, RankMain *rank_main, void *context, Error *error) {
    Team *team = allocate(1, sizeof *team + size * sizeof(Member), error);
    if (!team)
        return false;
    *team = (Team){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, rank_main, context};
    for (int rank = 0; rank < size; rank++) {
        Group group = {.methods = &THREAD_METHODS,
                       .rank = rank,
                       .size = size,
                       .local_rank = rank,
                       .local_size = size,
                       .is_threads = true,
                       .timeout_seconds = timeout_seconds};
        team->members[rank] = (Member){.base = group, .team = team};
    }
    for (int rank = 1; rank < size; rank++)
        if (pthread_create(&team->members[rank].thread, NULL, run_member, &team->members[rank]) != 0)
            thread_abort(&team->members[0].base, "error: cannot start a thread for each GPU", 1);
    run_member(&team->members[0]);
    for (int rank = 1; rank < size; rank++)
        pthread_join(team->members[rank].thread, NULL);
    free(team);
    return true;
}
