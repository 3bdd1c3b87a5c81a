// The launches are cut into stretches, each of which reads a bucket's worth of weights or makes that much of gradients.
// While one runs, the weights of the next arrive, and the gradients of the last leave:
//
//   gather a; gather b; use a; use b; ...; use b; use a
//     =>  gather a | gather b; use a | use b | ... | gather b; ... | gather a; use b | use a
//
// So only two stretches' weights and gradients are whole at any time.
#include "passes/schedule/prefetch.h"

#include "common/macros.h"

enum {
    FEWEST_BUCKETS = 32, // so that a small model, too, has little of itself whole
    NEAR_STRETCHES = 2,  // a weight that is used again so soon would only make way for its own next copy
};

typedef struct {
    const Launch *gather; // that fills it, if it is a gathered weight
    bool is_gradient;     // a reduce-scatter reads it, and no launch so far has written it
    int copy;             // the buffer that its latest gather fills
    int last_stretch;     // that has used it, or -1
} BufferFacts;

typedef struct {
    Schedule *schedule;
    int64_t batch;
    Launches work;      // all but the gathers
    BufferFacts *facts; // by buffer, without the copies
    Launches *gathers;  // those that come before each launch of `work`
    VEC(int) starts;    // of the stretches
} Prefetcher;

static bool gathers_weight(const Schedule *schedule, const Launch *launch) {
    return launch->kernel->kind == KERNEL_TRANSFER && node_gathers_pieces(launch->nodes.items[0]) &&
           schedule->buffers.items[launch->bindings[1].buffer].kind == DLC_BUFFER_TEMPORARY;
}

static int64_t buffer_bytes(const Prefetcher *prefetcher, int buffer) {
    return dim_at(prefetcher->schedule->buffers.items[buffer].bytes, prefetcher->batch);
}

// Gives the bytes of all the weights.
static int64_t set_gathers_aside(Prefetcher *prefetcher) {
    Schedule *schedule = prefetcher->schedule;
    int64_t bytes = 0;
    FOR_EACH (launch, schedule->launches) {
        if (gathers_weight(schedule, launch)) {
            prefetcher->facts[launch->bindings[1].buffer] = (BufferFacts){launch, .last_stretch = -1};
            bytes += buffer_bytes(prefetcher, launch->bindings[1].buffer);
            continue;
        }
        if (launch->kernel->kind == KERNEL_TRANSFER && launch->nodes.items[0]->op == OP_SCATTER_SUM)
            prefetcher->facts[launch->bindings[0].buffer].is_gradient = true;
        vec_push(schedule->arena, &prefetcher->work, *launch);
    }
    return bytes;
}

static bool must_be_gathered(const BufferFacts *facts, int stretch) {
    return facts->gather && (facts->last_stretch < 0 || stretch - facts->last_stretch > NEAR_STRETCHES);
}

// The bytes that the launch adds to those that are whole in the stretch.
static int64_t added_bytes(const Prefetcher *prefetcher, const Launch *launch, int stretch) {
    int64_t bytes = 0;
    for (int i = 0; i < launch->kernel->arguments.count; i++) {
        const BufferFacts *facts = &prefetcher->facts[launch->bindings[i].buffer];
        if (facts->is_gradient || (facts->gather && facts->last_stretch < stretch))
            bytes += buffer_bytes(prefetcher, launch->bindings[i].buffer);
    }
    return bytes;
}

static bool writes_buffer(const Launch *launch, int buffer) {
    for (int i = 0; i < launch->kernel->arguments.count; i++)
        if (launch->bindings[i].buffer == buffer && launch->kernel->arguments.items[i].written)
            return true;
    return false;
}

// The place nearest to `wanted` that follows what computes the gather's source, or precedes the update of a state.
static int safe_place(const Prefetcher *prefetcher, const Launch *gather, int wanted, int use) {
    int source = gather->bindings[0].buffer;
    bool is_state = prefetcher->schedule->buffers.items[source].kind == DLC_BUFFER_STATE;
    for (int place = 0; place < use; place++)
        if (writes_buffer(&prefetcher->work.items[place], source))
            wanted = is_state ? MIN(wanted, place) : MAX(wanted, place + 1);
    return wanted;
}

static void gather_copy(Prefetcher *prefetcher, int buffer, int use) {
    Schedule *schedule = prefetcher->schedule;
    BufferFacts *facts = &prefetcher->facts[buffer];
    Buffer copy = schedule->buffers.items[buffer];
    facts->copy = schedule->buffers.count;
    vec_push(schedule->arena, &schedule->buffers, copy);
    Launch gather = *facts->gather;
    gather.bindings = arena_copy(schedule->arena, gather.bindings, 2 * sizeof(Binding));
    gather.bindings[1].buffer = facts->copy;
    int stretch_before = MAX(prefetcher->starts.count - 2, 0);
    vec_push(schedule->arena,
             &prefetcher->gathers[safe_place(prefetcher, &gather, prefetcher->starts.items[stretch_before], use)],
             gather);
}

static void read_latest_copies(const Prefetcher *prefetcher, Launch *launch) {
    FOR_EACH (inner, launch->folded)
        read_latest_copies(prefetcher, inner);
    for (int i = 0; i < launch->kernel->arguments.count; i++) {
        const BufferFacts *facts = &prefetcher->facts[launch->bindings[i].buffer];
        if (facts->gather)
            launch->bindings[i].buffer = facts->copy;
    }
}

static void cut_stretches(Prefetcher *prefetcher, int64_t bucket_bytes) {
    Arena *arena = prefetcher->schedule->arena;
    int64_t bytes = 0;
    vec_push(arena, &prefetcher->starts, 0);
    for (int place = 0; place < prefetcher->work.count; place++) {
        Launch *launch = &prefetcher->work.items[place];
        if (bytes >= bucket_bytes && added_bytes(prefetcher, launch, prefetcher->starts.count - 1)) {
            vec_push(arena, &prefetcher->starts, place);
            bytes = 0;
        }
        int stretch = prefetcher->starts.count - 1;
        bytes += added_bytes(prefetcher, launch, stretch);
        for (int i = 0; i < launch->kernel->arguments.count; i++) {
            BufferFacts *facts = &prefetcher->facts[launch->bindings[i].buffer];
            if (must_be_gathered(facts, stretch))
                gather_copy(prefetcher, launch->bindings[i].buffer, place);
            facts->last_stretch = stretch;
            facts->is_gradient = false;
        }
        read_latest_copies(prefetcher, launch);
    }
}

const bool *prefetch_weights(Schedule *schedule, int64_t batch, int64_t most_bucket_bytes) {
    Arena *arena = schedule->arena;
    Prefetcher prefetcher = {schedule, batch, .facts = NEW_ARRAY(arena, BufferFacts, schedule->buffers.count),
                             .gathers = NEW_ARRAY(arena, Launches, schedule->launches.count)};
    int buffer_count = schedule->buffers.count;
    int64_t weight_bytes = set_gathers_aside(&prefetcher);
    if (!weight_bytes)
        return NULL;
    cut_stretches(&prefetcher, MIN(most_bucket_bytes, CEIL_DIV(weight_bytes, FEWEST_BUCKETS)));

    bool *starts_bucket = NEW_ARRAY(arena, bool, prefetcher.work.count + schedule->buffers.count - buffer_count);
    Launches launches = {0};
    for (int place = 0, stretch = 0; place < prefetcher.work.count; place++) {
        FOR_EACH (gather, prefetcher.gathers[place])
            vec_push(arena, &launches, *gather);
        starts_bucket[launches.count] = stretch < prefetcher.starts.count && prefetcher.starts.items[stretch] == place;
        stretch += starts_bucket[launches.count];
        vec_push(arena, &launches, prefetcher.work.items[place]);
    }
    schedule->launches = launches;
    return starts_bucket;
}
