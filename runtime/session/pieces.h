// States of which each rank holds only a piece, as `dlc --shard` makes them. Offsets count the whole tensor's bytes.
#pragma once

#include "runtime/session/session.h"

// A copy of the program, for free(), whose sizes are those of one rank among several. NULL on failure.
DlcProgram *program_for_rank(const DlcProgram *program, int rank, int ranks, Error *error);

// Makes the session, which must not have started, plan as the first of that many ranks would.
void session_pretend_ranks(Session *session, int ranks);

typedef struct {
    int64_t start, end;
} ByteRange;

// All of the state, unless it is in pieces.
ByteRange held_bytes(const Session *session, int64_t state);

// Writes whichever of these bytes this rank holds.
bool write_held_bytes(Session *session, int64_t state, int64_t offset, const void *source, int64_t bytes, Error *error);

// For the leading rank, which fetches the bytes from those that own them. Meanwhile the others must be in serve_pieces,
// from which end_serving_pieces lets them return. Without pieces on other ranks, those two do nothing.
bool read_whole_state(Session *session, int64_t state, int64_t offset, void *target, int64_t bytes, Error *error);
bool serve_pieces(Session *session, Error *error);
bool end_serving_pieces(Session *session, Error *error);

// Whether the ranks must run the task's main entry equally often.
bool runs_in_lockstep(const Session *session, Task task);

// Of an entry that runs in lockstep: how many runs this rank must add to its own, so that all have as many.
// Every rank must call it. Otherwise it gives 0.
bool count_idle_runs(const Session *session, int entry, int64_t own_runs, int64_t *idle_runs, Error *error);
