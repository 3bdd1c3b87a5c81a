#include "runtime/session/pieces.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/tensor.h"
#include "common/macros.h"
#include "runtime/ranks/group.h"

// ---- Sizes ----

// Memory is planned for the first rank's pieces, which are the largest, so all ranks have the same plan.
static void set_rank(DlcSizes *sizes, int rank, int ranks) {
    DlcVariable *variables = (DlcVariable *)sizes->variables;
    sizes->rank = rank;
    sizes->ranks = ranks;
    for (DlcVariable *variable = variables; variable < variables + sizes->variable_count; variable++) {
        const DlcSize *factors = variable->operands.terms;
        if (variable->kind == DLC_VARIABLE_PIECE_SLABS)
            variable->most = CEIL_DIV(variable->divisor, ranks);
        if (variable->kind == DLC_VARIABLE_PRODUCT)
            variable->most = dlc_times(variables[factors[0].variable].most, variables[factors[1].variable].most);
    }
}

DlcProgram *program_for_rank(const DlcProgram *program, int rank, int ranks, Error *error) {
    size_t variable_bytes = program->sizes.variable_count * sizeof(DlcVariable);
    DlcProgram *copy = allocate(1, sizeof *copy + variable_bytes, error);
    if (!copy)
        return NULL;
    *copy = *program;
    copy->sizes.variables = memcpy(copy + 1, program->sizes.variables, variable_bytes);
    set_rank(&copy->sizes, rank, ranks);
    return copy;
}

void session_pretend_ranks(Session *session, int ranks) {
    session->ranks = ranks;
    set_rank((DlcSizes *)&session->program->sizes, 0, ranks);
}

// ---- This rank's bytes ----

static ByteRange bytes_of_slabs(const DlcState *state, int64_t first, int64_t count) {
    int64_t slab_bytes = dlc_tensor_bytes(&state->tensor) / state->slabs;
    return (ByteRange){first * slab_bytes, (first + count) * slab_bytes};
}

static ByteRange overlap(ByteRange a, ByteRange b) {
    int64_t start = MAX(a.start, b.start);
    return (ByteRange){start, MAX(MIN(a.end, b.end), start)};
}

ByteRange held_bytes(const Session *session, int64_t state) {
    const DlcProgram *program = session->program;
    const DlcState *described = &program->states[state];
    if (!described->slabs)
        return (ByteRange){0, dlc_tensor_bytes(&described->tensor)};
    DlcPiece piece = dlc_held_piece(described->slabs, program->sizes.rank, program->sizes.ranks);
    return bytes_of_slabs(described, piece.start, piece.count);
}

bool write_held_bytes(Session *session, int64_t state, int64_t offset, const void *source, int64_t bytes,
                      Error *error) {
    ByteRange held = held_bytes(session, state), part = overlap(held, (ByteRange){offset, offset + bytes});
    return part.start == part.end || session->device->methods->write_state(
                                         session->device, state, part.start - held.start,
                                         (const char *)source + part.start - offset, part.end - part.start, error);
}

// ---- Other ranks' bytes ----

enum { NO_MORE = -1 };

typedef struct {
    int64_t state; // or NO_MORE
    ByteRange bytes;
} Request;

static Group *owners_of_pieces(const Session *session) {
    return session->program->sharding ? session->options.device.group : NULL;
}

static ByteRange requested_of(const Session *session, Request request, int rank) {
    const DlcState *state = &session->program->states[request.state];
    Share slabs = group_share(state->slabs, rank, session->ranks);
    return overlap(bytes_of_slabs(state, slabs.first, slabs.rows), request.bytes);
}

// Every rank sends the leader what it owns of the request. `target` is the leader's.
static bool answer(Session *session, Request request, void *target, Error *error) {
    Group *group = owners_of_pieces(session);
    Device *device = session->device;
    int64_t *bytes = allocate(group->size, sizeof *bytes, error);
    if (!bytes)
        return false;
    for (int rank = 0; rank < group->size; rank++) {
        ByteRange part = requested_of(session, request, rank);
        bytes[rank] = part.end - part.start;
    }
    int64_t offset = requested_of(session, request, group->rank).start - held_bytes(session, request.state).start;
    char *mine = allocate(bytes[group->rank], 1, error);
    bool ok = mine &&
              (!bytes[group->rank] ||
               device->methods->read_state(device, request.state, offset, mine, bytes[group->rank], error)) &&
              group->methods->start_collect(group, mine, target, bytes, error) && group_wait(group, error);
    free(mine);
    free(bytes);
    return ok;
}

bool read_whole_state(Session *session, int64_t state, int64_t offset, void *target, int64_t bytes, Error *error) {
    if (!owners_of_pieces(session) || !session->program->states[state].slabs)
        return session->device->methods->read_state(session->device, state, offset, target, bytes, error);
    Request request = {state, {offset, offset + bytes}};
    return group_announce(owners_of_pieces(session), &request, sizeof request, error) &&
           answer(session, request, target, error);
}

bool serve_pieces(Session *session, Error *error) {
    for (Request request; owners_of_pieces(session);) {
        if (!group_announce(owners_of_pieces(session), &request, sizeof request, error))
            return false;
        if (request.state == NO_MORE)
            break;
        if (!answer(session, request, NULL, error))
            return false;
    }
    return true;
}

bool end_serving_pieces(Session *session, Error *error) {
    return group_announce(owners_of_pieces(session), &(Request){.state = NO_MORE}, sizeof(Request), error);
}

// ---- Lockstep ----

bool runs_in_lockstep(const Session *session, Task task) {
    int entry = task_entry(session->device->code, task);
    return session->options.device.group && entry != DLC_NO_ENTRY &&
           (device_entry(session->device, entry)->traits & DLC_ENTRY_IN_LOCKSTEP);
}

bool count_idle_runs(const Session *session, int entry, int64_t own_runs, int64_t *idle_runs, Error *error) {
    int64_t most = own_runs;
    bool is_in_lockstep = device_entry(session->device, entry)->traits & DLC_ENTRY_IN_LOCKSTEP;
    bool ok = !is_in_lockstep || group_most(session->options.device.group, &most, error);
    *idle_runs = most - own_runs;
    return ok;
}
