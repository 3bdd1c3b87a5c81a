#include "codegen/llvm/transforms.h"

#include "common/abi/cpu_winograd.h"

enum { SIDE = WINOGRAD_SIDE };

// Along each side the points are 0, P, -P, Q, -Q and infinity. These round half as much as the customary 1 and 2.
#define P 0.6875
#define Q 1.4375
#define PP (P * P)
#define QQ (Q * Q)
#define AT_P (2 * PP * (PP - QQ))
#define AT_Q (2 * QQ * (QQ - PP))

// A map from `size` values to the points. The rows for -P and -Q are those for P and Q with odd entries negated.
// Any of the three could carry the divisions. The weights' has none, since some tiles expand those again and again.
typedef struct {
    const char *name;
    int size;
    double zero[SIDE], pairs[2][SIDE], infinity[SIDE];
} Map1d;

// clang-format off
static const Map1d maps[] = {
    [GRID_INPUT] = {"input", SIDE, {PP * QQ, 0, -PP - QQ, 0, 1},
                    {{0, -P * QQ, -QQ, P, 1}, {0, -Q * PP, -PP, Q, 1}}, {0, PP * QQ, 0, -PP - QQ, 0, 1}},
    [GRID_WEIGHT] = {"weight", WINOGRAD_TAPS, {1}, {{1, P, PP}, {1, Q, QQ}}, {0, 0, 1}},
    [GRID_OUTPUT] = {"output", WINOGRAD_TILE, {1 / (PP * QQ)},
                     {{1 / AT_P, P / AT_P, PP / AT_P, PP * P / AT_P}, {1 / AT_Q, Q / AT_Q, QQ / AT_Q, QQ * Q / AT_Q}},
                     {0, 0, 0, 1}},
};
// clang-format on

// sum + factor * x, where a NULL sum is zero.
static Value add_scaled(Emitter *e, Value sum, double factor, Value x) {
    if (factor == 0)
        return sum;
    if (factor == 1)
        return sum ? add(e, sum, x) : x;
    return sum ? multiply_add(e, x, constant_like(x, factor), sum) : mul(e, x, constant_like(x, factor));
}

// The terms from `first` on, `step` apart. One whose factor is 1 comes first, since it then takes no instruction.
static Value weighted_sum(Emitter *e, const double *factors, const Value *values, int first, int step) {
    Value sum = NULL;
    for (int i = first; i < SIDE; i += step)
        sum = factors[i] == 1 ? add_scaled(e, sum, 1, values[i]) : sum;
    for (int i = first; i < SIDE; i += step)
        sum = factors[i] != 1 ? add_scaled(e, sum, factors[i], values[i]) : sum;
    return sum;
}

static void expand(Emitter *e, const Map1d *map, const Value *in, Value *out) {
    out[0] = weighted_sum(e, map->zero, in, 0, 1);
    for (int pair = 0; pair < 2; pair++) {
        const double *factors = map->pairs[pair];
        Value even = weighted_sum(e, factors, in, 0, 2), *points = out + 1 + 2L * pair;
        if (map->size == WINOGRAD_TAPS) { // the one odd term is multiplied as it is added
            points[0] = add_scaled(e, even, factors[1], in[1]);
            points[1] = add_scaled(e, even, -factors[1], in[1]);
        } else {
            Value odd = weighted_sum(e, factors, in, 1, 2);
            points[0] = add(e, even, odd);
            points[1] = sub(e, even, odd);
        }
    }
    out[SIDE - 1] = weighted_sum(e, map->infinity, in, 0, 1);
}

void expand_line(Emitter *e, GridKind kind, const Value *line, Value *points) {
    expand(e, &maps[kind], line, points);
}

static void collapse(Emitter *e, const Map1d *map, const Value *in, Value *out) {
    for (int i = 0; i < map->size; i++) {
        Value sum = add_scaled(e, add_scaled(e, NULL, map->zero[i], in[0]), map->infinity[i], in[SIDE - 1]);
        for (int pair = 0; pair < 2; pair++)
            sum = add_scaled(e, sum, map->pairs[pair][i], (i % 2 ? sub : add)(e, in[1 + 2 * pair], in[2 + 2 * pair]));
        out[i] = sum;
    }
}

// The parameters of a CpuTransform.
enum { FROM, FROM_OFFSETS, TO, TO_OFFSETS, COUNT, AHEAD };

// `grid` is FROM or TO, whose offsets are the next parameter.
static Value cell_address(Emitter *e, OperandFormat format, int grid, int cell, Value channel) {
    Value offset = load_element(e, e->i64, parameter(e, grid + 1), integer(e, cell));
    return operand_address(e, format, operand_address(e, format, parameter(e, grid), channel), offset);
}

Value transform_function(CpuModule *module, GridKind kind, bool expands, OperandFormat format) {
    const Map1d *map = &maps[kind];
    const char *name = arena_format(module->arena, "%s_%s%s", expands ? "expand" : "collapse", map->name,
                                    operand_suffix(module->arena, format));
    if (LLVMGetNamedFunction(module->llvm, name))
        return LLVMGetNamedFunction(module->llvm, name);
    Emitter emitter = function_begin(module, name, "ppppii"), *e = &emitter;
    int from = expands ? map->size : SIDE, to = expands ? SIDE : map->size, lanes = module->target.lanes;
    EMIT_FOR (e, channel, integer(e, 0), parameter(e, COUNT), lanes) {
        Value line[SIDE] = {0}, rows[SIDE][SIDE] = {{0}}, column[SIDE] = {0};
        for (int i = 0; i < from; i++) {
            for (int j = 0; j < from; j++) {
                Value address = cell_address(e, format, FROM, i * from + j, channel.counter);
                line[j] = load_consecutive(e, format, address, lanes);
                if (expands && j >= from - WINOGRAD_TILE) // tiles of the input overlap
                    prefetch(e, operand_address(e, format, address, parameter(e, AHEAD)), CACHE_SECOND);
            }
            (expands ? expand : collapse)(e, map, line, rows[i]);
        }
        for (int j = 0; j < to; j++) {
            for (int i = 0; i < from; i++)
                line[i] = rows[i][j];
            (expands ? expand : collapse)(e, map, line, column);
            for (int i = 0; i < to; i++)
                store(e, cell_address(e, PLAIN_OPERAND, TO, i * to + j, channel.counter), column[i]);
        }
    }
    return function_end(e);
}
