// The packer against a check of every pair, and the plan's own check against planted overlaps.
#include "common/macros.h"
#include "runtime/memory/plan.h"
#include "tests/unit/check.h"

static int64_t draw(uint64_t *state, int64_t limit) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(*state >> 33) % limit;
}

static int64_t live_bytes_at(const PackedBlock *blocks, int64_t count, int64_t moment) {
    int64_t bytes = 0;
    for (int64_t i = 0; i < count; i++)
        bytes += blocks[i].first <= moment && moment <= blocks[i].last ? ROUND_UP(blocks[i].bytes, 64) : 0;
    return bytes;
}

static void check_sound(const PackedBlock *blocks, int64_t count, Packing packing) {
    for (const PackedBlock *a = blocks; a < blocks + count; a++) {
        CHECK(a->offset >= 0 && a->offset % 64 == 0 && a->offset + a->bytes <= packing.bytes);
        CHECK(live_bytes_at(blocks, count, a->first) <= packing.live_bytes);
        for (const PackedBlock *b = blocks; b < a; b++)
            CHECK(!a->bytes || !b->bytes || a->last < b->first || b->last < a->first ||
                  a->offset + a->bytes <= b->offset || b->offset + b->bytes <= a->offset);
    }
    CHECK_INT(live_bytes_at(blocks, count, packing.busiest), packing.live_bytes);
}

static void test_random_lifetimes(void) {
    PackedBlock blocks[80];
    for (uint64_t seed = 0; seed < 100; seed++) {
        uint64_t state = seed;
        int64_t count = draw(&state, COUNT_OF(blocks)), moments = 1 + draw(&state, 70);
        for (int64_t i = 0; i < count; i++) {
            int64_t first = draw(&state, moments), bytes = draw(&state, 1 << draw(&state, 16));
            blocks[i] = (PackedBlock){bytes, first, first + draw(&state, 1 + draw(&state, moments)), -1};
        }
        Packing packing;
        CHECK(pack_blocks(blocks, count, 64, &packing));
        check_sound(blocks, count, packing);
    }
}

// Each time step keeps a value for the backward pass, and both passes have short-lived ones.
static void test_unrolled_network(void) {
    enum { STEPS = 5000, COUNT = 4 * STEPS };
    PackedBlock *blocks = calloc(COUNT, sizeof *blocks);
    for (int64_t step = 0; step < STEPS; step++) {
        int64_t forward = 2 * step, backward = 4 * STEPS - 2 * step - 2;
        blocks[4 * step] = (PackedBlock){1024 * (1 + step % 3), forward + 1, backward, 0};
        blocks[4 * step + 1] = (PackedBlock){8192, forward, forward + 1, 0};
        blocks[4 * step + 2] = (PackedBlock){8192, backward, backward + 1, 0};
        blocks[4 * step + 3] = (PackedBlock){2048, backward + 1, backward + 2, 0};
    }
    Packing packing;
    CHECK(pack_blocks(blocks, COUNT, 64, &packing));
    CHECK(packing.bytes >= packing.live_bytes && packing.bytes <= packing.live_bytes + packing.live_bytes / 50);
    free(blocks);
}

static void test_sizes_beyond_any_machine(void) {
    PackedBlock blocks[20];
    for (int i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = (PackedBlock){INT64_MAX, 0, 1, 0};
    Packing packing;
    CHECK(pack_blocks(blocks, COUNT_OF(blocks), 64, &packing));
    CHECK_INT(packing.bytes, PACKING_TOO_LARGE);
}

// A chain a -> b -> c, in which a and c may share memory if their lifetimes are true.
static bool chain_passes(int64_t second_launch_also_reads, int64_t shift_of_b, Error *error) {
    DlcBuffer buffers[] = {
        {.name = "a", .bytes = {256, DLC_BATCH}, .first = 0, .last = 0},
        {.name = "b", .bytes = {128, DLC_BATCH}, .first = 0, .last = 1},
        {.name = "c", .bytes = {256, DLC_BATCH}, .first = 1, .last = 1},
    };
    DlcBinding first[] = {{.buffer = 0}, {.buffer = 1}};
    DlcBinding second[] = {{.buffer = 1}, {.buffer = 2}, {.buffer = second_launch_also_reads}};
    DlcLaunch launches[] = {{.binding_count = 2, .bindings = first}, {.binding_count = 3, .bindings = second}};
    DlcEntry entry = {
        .task = DLC_TASK_EVAL, .buffer_count = 3, .buffers = buffers, .launch_count = 2, .launches = launches};
    DlcProgram program = {.cpu = {.entry_count = 1, .entries = &entry}};
    DlcVariable variables[] = {{.most = 1}, {.most = 1, .batch_power = 1}};
    program.sizes = (DlcSizes){.variable_count = COUNT_OF(variables), .variables = variables};
    MemoryPlan plan;
    PlanRequest request = {.program = &program, .code = &program.cpu, .wanted = BIT(0), .rows = 3};
    CHECK(plan_memory(&plan, request, error));
    CHECK_INT(plan.sides[SIDE_HOST].bytes_by_use[USE_ACTIVATIONS], 3 * (256 + 128));
    plan.entries[0].offsets[1] += shift_of_b;
    bool passes = plan_verify(&plan, error);
    plan_free(&plan);
    return passes;
}

static void test_planted_overlaps(void) {
    Error error;
    CHECK(chain_passes(1, 0, &error));
    CHECK(!chain_passes(0, 0, &error));
    CHECK_STRING(error.message, "internal error: c overlaps a");
    CHECK(!chain_passes(1, -1, &error));
    CHECK_STRING(error.message, "internal error: b overlaps a");
    CHECK(!chain_passes(1, 4096, &error));
    CHECK_STRING(error.message, "internal error: b lies outside its memory");
}

// A loop of two launches, of which only the first uses a, and only the second b.
static bool loop_passes(bool holds_a, bool holds_b, Error *error) {
    DlcBuffer buffers[] = {
        {.name = "a", .bytes = {256, DLC_BATCH}, .first = 0, .last = 0, .is_held = holds_a},
        {.name = "b", .bytes = {256, DLC_BATCH}, .first = 1, .last = 1, .is_held = holds_b},
    };
    DlcBinding bindings[] = {{.buffer = 0}, {.buffer = 1}};
    DlcLaunch launches[] = {{.binding_count = 1, .bindings = bindings}, {.binding_count = 1, .bindings = bindings + 1}};
    DlcRepeat repeat = {.first = 0, .end = 2};
    DlcEntry entry = {.task = DLC_TASK_EVAL,
                      .buffer_count = 2,
                      .buffers = buffers,
                      .launch_count = 2,
                      .launches = launches,
                      .repeat_count = 1,
                      .repeats = &repeat};
    DlcProgram program = {.cpu = {.entry_count = 1, .entries = &entry}};
    DlcVariable variables[] = {{.most = 1}, {.most = 1, .batch_power = 1}};
    program.sizes = (DlcSizes){.variable_count = COUNT_OF(variables), .variables = variables};
    MemoryPlan plan;
    CHECK(plan_memory(&plan, (PlanRequest){.program = &program, .code = &program.cpu, .wanted = BIT(0), .rows = 3},
                      error));
    bool passes = plan_verify(&plan, error);
    plan_free(&plan);
    return passes;
}

static void test_what_a_loop_holds_shares_no_memory(void) {
    Error error;
    CHECK(loop_passes(false, false, &error));
    CHECK(!loop_passes(true, false, &error));
    CHECK_STRING(error.message, "internal error: b overlaps a");
    CHECK(!loop_passes(false, true, &error));
    CHECK_STRING(error.message, "internal error: a overlaps b");
}

int main(void) {
    test_random_lifetimes();
    test_unrolled_network();
    test_sizes_beyond_any_machine();
    test_planted_overlaps();
    test_what_a_loop_holds_shares_no_memory();
    return 0;
}
