// Arithmetic on sizes gives what arithmetic on their values does, and nothing false is ever proved of them.
#include "ir/size.h"
#include "tests/unit/check.h"

enum { FIRST_BOUND = 9, SECOND_BOUND = 6, POINTS = FIRST_BOUND * SECOND_BOUND, STEPS = 12 };

// A size, and its value at each point of the two declared ones, worked out with plain integers.
typedef struct {
    Dim size;
    int64_t values[POINTS];
} Sample;

static int64_t draw(unsigned *seed, int low, int high) {
    return low + rand_r(seed) % (high - low + 1);
}

static int64_t divide_down(int64_t a, int64_t b) {
    return a / b - (a % b < 0);
}

typedef enum { ADD, SUBTRACT, MULTIPLY, SCALE_AND_SHIFT, DIVIDE_DOWN, DIVIDE_UP } Operation;

static Sample combine(unsigned *seed, const Sample *a, const Sample *b) {
    Operation kind = (Operation)draw(seed, ADD, DIVIDE_UP);
    int64_t number = draw(seed, 1, 4);
    if (kind == MULTIPLY && dim_factor_count(a->size) + dim_factor_count(b->size) > 2)
        kind = ADD;
    Sample result = {0};
    switch (kind) {
    case ADD: result.size = dim_add(a->size, b->size); break;
    case SUBTRACT: result.size = dim_sub(a->size, b->size); break;
    case MULTIPLY: result.size = dim_mul(a->size, b->size); break;
    case SCALE_AND_SHIFT: result.size = dim_plus(dim_times(a->size, number), -3); break;
    case DIVIDE_DOWN: result.size = dim_floor_div(a->size, number); break;
    case DIVIDE_UP: result.size = dim_ceil_div(a->size, number); break;
    }
    for (int point = 0; point < POINTS; point++) {
        int64_t x = a->values[point], y = b->values[point];
        int64_t by_kind[] = {x + y, x - y, x * y, x * number - 3, divide_down(x, number), -divide_down(-x, number)};
        result.values[point] = by_kind[kind];
    }
    return result;
}

static void check_values(Arena *arena, const SizeTable *table, const Sample *sample) {
    DlcSizes sizes = size_table_describe(table);
    int64_t *variables = NEW_ARRAY(arena, int64_t, sizes.variable_count);
    for (int point = 0; point < POINTS; point++) {
        int64_t declared[DLC_GIVEN_SIZE_COUNT] = {1 + point / SECOND_BOUND, 1 + point % SECOND_BOUND};
        dlc_sizes_fill(&sizes, 1, declared, variables);
        CHECK_INT(dim_value(sample->size, 1, declared), sample->values[point]);
        CHECK_INT(dlc_size(dim_describe(sample->size), variables), sample->values[point]);
        for (int i = 0; i < dim_factor_count(sample->size); i++) {
            Dim symbol = dim_factor(sample->size, i);
            CHECK(dim_value(symbol, 1, declared) <= dim_at(symbol, 1));
        }
    }
}

static void check_proofs(const Sample *a, const Sample *b) {
    bool is_at_most = dim_at_most(a->size, b->size);
    bool is_equal = poly_is_zero(poly_sub(poly_of(a->size), poly_of(b->size)));
    for (int point = 0; point < POINTS; point++) {
        CHECK(!is_at_most || a->values[point] <= b->values[point]);
        CHECK(!is_equal || a->values[point] == b->values[point]);
    }
}

static void check_random_sizes(unsigned seed) {
    Arena *arena = arena_create();
    SizeTable *table = size_table_create(arena);
    Sample samples[STEPS] = {{.size = size_declare(table, "a", FIRST_BOUND, false)},
                             {.size = size_declare(table, "b", SECOND_BOUND, false)}};
    for (int point = 0; point < POINTS; point++) {
        samples[0].values[point] = 1 + point / SECOND_BOUND;
        samples[1].values[point] = 1 + point % SECOND_BOUND;
    }
    for (int i = 2; i < STEPS; i++) {
        const Sample *a = &samples[draw(&seed, 0, i - 1)], *b = &samples[draw(&seed, 0, i - 1)];
        samples[i] = combine(&seed, a, b);
        check_values(arena, table, &samples[i]);
        for (int other = 0; other < i; other++) {
            check_proofs(&samples[i], &samples[other]);
            check_proofs(&samples[other], &samples[i]);
        }
    }
    arena_destroy(arena);
}

static void check_that_equal_sizes_meet(void) {
    Arena *arena = arena_create();
    Dim length = size_declare(size_table_create(arena), "length", 512, true), shorter = dim_plus(length, -1);
    CHECK(dim_equal(dim_plus(shorter, 1), length));
    CHECK(dim_equal(dim_add(dim_mul(dim_batch(), shorter), dim_batch()), dim_mul(length, dim_batch())));
    CHECK(dim_equal(dim_plus(dim_floor_div(shorter, 2), 1), dim_ceil_div(length, 2)));
    CHECK(dim_equal(dim_ceil_div(dim_ceil_div(length, 2), 2), dim_ceil_div(length, 4)));
    CHECK(dim_at_most(dim_times(dim_floor_div(length, 3), 3), length));
    CHECK(dim_at_most(length, dim_of(512)) && !dim_at_most(length, dim_of(511)));
    CHECK(dim_at_most(dim_floor_div(length, 2), shorter));
    CHECK_INT(dim_at(dim_mul(dim_batch(), shorter), 2), 1022);
    CHECK_INT(dim_at(dim_sub(length, dim_ceil_div(length, 2)), 1), 256);
    CHECK_STRING(dim_text(arena, dim_mul(dim_batch(), dim_plus(dim_times(length, 2), -2))), "2*batch*(length - 1)");
    arena_destroy(arena);
}

int main(void) {
    for (unsigned seed = 0; seed < 1000; seed++)
        check_random_sizes(seed);
    check_that_equal_sizes_meet();
    return 0;
}
