// Tiled attention, after FlashAttention-2: the scores exist only a tile at a time, in registers.
//
// A block owns some rows of one head, and streams the tiles of the other side through shared memory. The forward pass
// and the pass by queries own queries, and the pass by keys owns keys, so each result has one writer, and no atomics.
//
// An Engine does the copies and the products: see plain.cuh and mma.cuh. Each thread holds parts of ROWS rows of a
// tile, and TEAM neighbouring threads share a row.

#define UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)
#define MINUS_INFINITY __uint_as_float(0xFF800000u)
#define LOG2_E 1.44269504f

// Stands for an operand that a launch does not read, or a result that it does not give.
struct Absent {};
template <class T> constexpr bool is_present = true;
template <> constexpr bool is_present<Absent> = false;

template <class T, int COUNT> struct alignas(sizeof(T) * COUNT) Piece {
    T at[COUNT];
};

// One head's part of a tensor. It reads as zeros outside, and is not written there. If DENSE, each row is a whole
// number of aligned runs of 16 bytes. If FINITE, NaN and infinity read as zeros too.
template <class T, int COLUMNS_, bool DENSE_, bool FINITE_> struct Matrix {
    static constexpr int COLUMNS = COLUMNS_;
    static constexpr bool DENSE = DENSE_, FINITE = FINITE_;
    T *start;
    i64 row_stride, column_stride;
    i32 rows;

    INLINE bool has(i32 row, i32 column) const { return row < rows && column < COLUMNS; }
    INLINE T *address(i32 row, i32 column) const { return start + row * row_stride + column * column_stride; }
    INLINE f32 element(i32 row, i32 column) const { return has(row, column) ? f32(*address(row, column)) : 0; }

    // `column` is a multiple of COUNT.
    template <int COUNT> INLINE void load(f32 (&x)[COUNT], i32 row, i32 column) const {
        if constexpr (DENSE) {
            Piece<u32, COUNT * sizeof(T) / 4> words = {};
            if (has(row, column))
                words = *(const decltype(words) *)address(row, column);
            UNROLLED(i, COUNT)
                x[i] = __uint_as_float(sizeof(T) == 4 ? words.at[i] : words.at[i / 2] >> i % 2 * 16 << 16);
        } else {
            UNROLLED(i, COUNT) x[i] = element(row, column + i);
        }
        UNROLLED(i, COUNT) x[i] = !FINITE || fabsf(x[i]) < -MINUS_INFINITY ? x[i] : 0;
    }

    template <int COUNT> INLINE void store(const f32 (&x)[COUNT], i32 row, i32 column) const {
        if constexpr (DENSE) {
            Piece<u32, COUNT * sizeof(T) / 4> words;
            UNROLLED(i, COUNT * sizeof(T) / 4)
                words.at[i] = sizeof(T) == 4 ? __float_as_uint(x[i]) : round_pair(x[2 * i], x[2 * i + 1]);
            if (has(row, column))
                *(decltype(words) *)address(row, column) = words;
        } else {
            UNROLLED(i, COUNT) if (has(row, column + i)) *address(row, column + i) = T(x[i]);
        }
    }
};

// The operands of one head: see ir/attention.h. `mask` and `kept` are functions of a query's and a key's positions.
template <class Query, class Key, class Value, class Mask, class Kept, class Lse, class Dy, class Delta> struct Head {
    Query query;
    Key key;
    Value value;
    Mask mask;
    Kept kept;
    f32 kept_scale;
    Lse lse;
    Dy dy;
    Delta delta;
};
template <class Query, class Key, class Value, class Mask, class Kept, class Lse, class Dy, class Delta>
Head(Query, Key, Value, Mask, Kept, f32, Lse, Dy, Delta) -> Head<Query, Key, Value, Mask, Kept, Lse, Dy, Delta>;

// Its fields are constants wherever a kernel is inlined.
struct Rules {
    f32 scale;
    bool is_causal, zero_if_blind;
};

// ---- How a block's threads share a tile ----

// A thread holds runs of SCORE_RUN neighbouring scores, and of RESULT_RUN neighbouring elements of a result.
template <int WARPS, int ROWS_, int STREAMED_, int TEAM_, int SCORE_RUN, int RESULT_RUN_> struct Tiling {
    static constexpr int ROWS = ROWS_, STREAMED = STREAMED_, TEAM = TEAM_, RESULT_RUN = RESULT_RUN_;
    static constexpr int THREADS = 32 * WARPS, WARP_ROWS = ROWS * 32 / TEAM, OWNED = WARPS * WARP_ROWS;
    static constexpr int SCORES = STREAMED / TEAM; // that a thread holds of each row

    typedef f32 Scores[ROWS][SCORES];
    template <int COLUMNS> using Sums = f32[ROWS][(COLUMNS + 15) / 16 * 16 / TEAM];

    static INLINE i32 lane() { return threadIdx.x % 32; }
    static INLINE i32 member() { return threadIdx.x % TEAM; }
    static INLINE i32 first_row_of_warp() { return threadIdx.x / 32 * WARP_ROWS; }

    // Where the elements that a thread holds lie in their tile.
    static INLINE i32 row(int r) { return first_row_of_warp() + lane() / TEAM + r * (32 / TEAM); }
    template <int RUN> static INLINE i32 column(int c) { return c / RUN * RUN * TEAM + member() * RUN + c % RUN; }
    static INLINE i32 score_column(int c) { return column<SCORE_RUN>(c); }
    static INLINE i32 result_column(int c) { return column<RESULT_RUN>(c); }

    template <class Combine> static INLINE f32 across_team(f32 x, Combine combine) {
#pragma unroll
        for (int distance = 1; distance < TEAM; distance *= 2)
            x = combine(x, exchange(x, distance));
        return x;
    }

    static INLINE f32 team_sum(f32 x) { return across_team(x, [](f32 a, f32 b) { return a + b; }); }
    static INLINE f32 team_max(f32 x) { return across_team(x, [](f32 a, f32 b) { return fmaxf(a, b); }); }

    // Calls copy(row, column) for this thread's share of the runs of RUN elements in a tile, TOGETHER in one turn.
    template <int TILE_ROWS, int COLUMNS, int RUN, int TOGETHER, class Copy>
    static INLINE void for_each_run(Copy copy) {
        constexpr u32 IN_ROW = COLUMNS / RUN, RUNS = TILE_ROWS * IN_ROW;
#pragma unroll TOGETHER
        for (u32 first = 0; first < RUNS; first += THREADS) {
            const u32 run = first + threadIdx.x;
            if (THREADS % IN_ROW == 0 && RUNS % THREADS == 0) // so each thread keeps its column
                copy(first / IN_ROW + threadIdx.x / IN_ROW, threadIdx.x % IN_ROW * RUN);
            else if (run < RUNS)
                copy(run / IN_ROW, run % IN_ROW * RUN);
        }
    }

    // Stores the thread's part of row r of the block's rows, times the factor.
    template <class Result, int COUNT>
    static INLINE void store_row(const Result &result, i32 first_row, int r, const f32 (&sums)[COUNT], f32 factor) {
        UNROLLED(run, COUNT / RESULT_RUN) {
            f32 x[RESULT_RUN];
            UNROLLED(i, RESULT_RUN) x[i] = sums[run * RESULT_RUN + i] * factor;
            result.store(x, first_row + row(r), result_column(run * RESULT_RUN));
        }
    }
};

// ---- What the passes share ----

template <int BYTES, class Tiles> INLINE Tiles &shared_tiles() {
    static_assert(sizeof(Tiles) == BYTES, "tiling.c has miscounted");
    extern __shared__ __align__(16) u8 dynamic_memory[];
    return *(Tiles *)dynamic_memory;
}

INLINE i32 tiles_in(i32 length, u32 tile) { return ((u32)length + tile - 1) / tile; }

// Calls fetch(step, stage) and then use(step, stage) for each step, with barriers. With two stages, each fetch runs
// beside the use before it. What the block fetched earlier is ready by the first use.
template <class Engine, class Fetch, class Use> INLINE void stream_tiles(i32 steps, Fetch fetch, Use use) {
    constexpr int AHEAD = Engine::STAGES - 1;
    if (AHEAD && steps > 0)
        fetch(0, 0);
#pragma unroll 1
    for (i32 step = 0; step < steps; step++) {
        if constexpr (!AHEAD) {
            __syncthreads();
            fetch(step, 0);
        }
        Engine::await_fetches();
        __syncthreads();
        if (AHEAD && step + 1 < steps)
            fetch(step + 1, (step + 1) & 1);
        use(step, step & AHEAD);
    }
}

// One tile of a head's scores. Its rows are keys if BY_KEYS, and otherwise queries.
template <class Engine, bool BY_KEYS, class Head> struct ScoreTile {
    static constexpr int QUERIES = BY_KEYS ? Engine::STREAMED : Engine::OWNED;
    static constexpr int KEYS = BY_KEYS ? Engine::OWNED : Engine::STREAMED;
    const Head &head;
    Rules rules;
    i32 first_query, first_key;

    static constexpr bool HAS_BIAS = sizeof(head.mask(0, 0)) == sizeof(f32);

    INLINE i32 query(int r, int c) const { return first_query + (BY_KEYS ? Engine::score_column(c) : Engine::row(r)); }
    INLINE i32 key(int r, int c) const { return first_key + (BY_KEYS ? Engine::row(r) : Engine::score_column(c)); }

    // Past the ends, a mask repeats its last element.
    template <class Mask> INLINE auto element(const Mask &mask, int r, int c) const {
        const i32 queries = head.query.rows, keys = head.key.rows;
        return mask(queries % QUERIES ? min(query(r, c), queries - 1) : query(r, c),
                    keys % KEYS ? min(key(r, c), keys - 1) : key(r, c));
    }

    INLINE f32 if_kept(f32 x, int r, int c) const { return element(head.kept, r, c) ? x : 0; }

    // Beside tensor cores it is the softmax that takes the time, so there the scale joins the exponent's factor.
    INLINE bool defers_scale() const { return Engine::HAS_TENSOR_CORES && !HAS_BIAS && rules.scale > 0; }
    INLINE f32 deferred_scale() const { return defers_scale() ? rules.scale : 1; }

    // Turns products into scores, but for the deferred scale.
    INLINE void finish_scores(typename Engine::Scores &x) const {
        UNROLLED(r, Engine::ROWS) UNROLLED(c, Engine::SCORES) {
            x[r][c] = defers_scale() ? x[r][c] : x[r][c] * rules.scale;
            if constexpr (HAS_BIAS)
                x[r][c] += element(head.mask, r, c);
            else
                x[r][c] = element(head.mask, r, c) ? x[r][c] : MINUS_INFINITY;
        }
        const i32 keys = head.key.rows;
        const bool on_diagonal = rules.is_causal && first_key + KEYS - 1 > first_query;
        const bool at_end = !BY_KEYS && keys % KEYS && first_key + KEYS > keys;
        if (on_diagonal || at_end)
            UNROLLED(r, Engine::ROWS) UNROLLED(c, Engine::SCORES) {
                const bool is_hidden = (rules.is_causal && key(r, c) > query(r, c)) || (at_end && key(r, c) >= keys);
                x[r][c] = is_hidden ? MINUS_INFINITY : x[r][c];
            }
    }

    // exp(score - top - rest)
    INLINE f32 exponential(f32 x, f32 top, f32 rest) const {
        return exp2f(defers_scale() ? fmaf(x, rules.scale * LOG2_E, (top + rest) * -LOG2_E)
                                    : (x - top - rest) * LOG2_E);
    }

    // It is 0 in a row of NaN, so that a row with no gradient spoils nothing.
    INLINE f32 probability(f32 x, f32 top, f32 rest) const { return __saturatef(exponential(x, top, rest)); }

    // `d` is the gradient of the probability after dropout.
    INLINE f32 score_gradient(f32 probability, f32 d, f32 delta, int r, int c) const {
        return probability * (if_kept(d * head.kept_scale, r, c) - delta);
    }
};

// The tiles of keys of which the block's queries see any.
template <class Engine, class Head> INLINE i32 visible_key_tiles(const Head &head, Rules rules, i32 first_query) {
    const i32 end_query = min(first_query + Engine::OWNED, head.query.rows);
    return tiles_in(rules.is_causal ? min(end_query, head.key.rows) : head.key.rows, Engine::STREAMED);
}

template <class Engine, class Head> struct KeyTiles {
    typename Engine::template Tile<Engine::STREAMED, decltype(Head::key)::COLUMNS> keys[Engine::STAGES];
    typename Engine::template Tile<Engine::STREAMED, decltype(Head::value)::COLUMNS> values[Engine::STAGES];

    INLINE void fetch(const Head &head, i32 tile, int stage) {
        Engine::fetch(keys[stage], head.key, tile * Engine::STREAMED);
        Engine::fetch(values[stage], head.value, tile * Engine::STREAMED);
    }
};

// ---- The forward pass ----

// Each query keeps its largest score so far, and its sums are of exp(score - that).
template <class Engine, int SHARED_BYTES, class Head, class Lse, class Result>
INLINE void attention_forward(const Head &head, Rules rules, i32 tile, Lse lse, Result result) {
    constexpr int DEPTH = decltype(head.key)::COLUMNS, WIDTH = decltype(head.value)::COLUMNS, ROWS = Engine::ROWS;
    struct Tiles {
        typename Engine::template Tile<Engine::OWNED, DEPTH> queries;
        KeyTiles<Engine, Head> streamed;
    } &tiles = shared_tiles<SHARED_BYTES, Tiles>();
    const i32 first_query = tile * Engine::OWNED;
    Engine::fetch(tiles.queries, head.query, first_query);

    typename Engine::template Sums<WIDTH> sums = {};
    f32 tops[ROWS], totals[ROWS] = {};
    UNROLLED(r, ROWS) tops[r] = MINUS_INFINITY;
    auto finite_top = [&](int r) { return tops[r] == MINUS_INFINITY ? 0 : tops[r]; };
    auto fetch = [&](i32 step, int stage) { tiles.streamed.fetch(head, step, stage); };
    stream_tiles<Engine>(visible_key_tiles<Engine>(head, rules, first_query), fetch, [&](i32 step, int stage) {
        const ScoreTile<Engine, false, Head> scores = {head, rules, first_query, step * Engine::STREAMED};
        typename Engine::Scores x = {};
        Engine::add_row_products(x, tiles.queries, tiles.streamed.keys[stage]);
        scores.finish_scores(x);
        UNROLLED(r, ROWS) {
            f32 largest = x[r][0];
            UNROLLED(c, Engine::SCORES) largest = fmaxf(largest, x[r][c]);
            const f32 old_top = tops[r];
            tops[r] = fmaxf(old_top, Engine::team_max(largest) * scores.deferred_scale());
            const f32 decay = exp2f((old_top - finite_top(r)) * LOG2_E);
            totals[r] *= decay;
            for (f32 &sum : sums[r])
                sum *= decay;
            UNROLLED(c, Engine::SCORES) {
                const f32 weight = scores.exponential(x[r][c], finite_top(r), 0);
                totals[r] += weight;
                x[r][c] = scores.if_kept(weight, r, c);
            }
        }
        Engine::add_weighted_rows(sums, x, tiles.streamed.values[stage]);
    });

    UNROLLED(r, ROWS) {
        f32 total = Engine::team_sum(totals[r]);
        total = total == 0 && rules.zero_if_blind ? 1 : total;
        if constexpr (is_present<Result>)
            Engine::store_row(result, first_query, r, sums[r], head.kept_scale / total);
        if constexpr (is_present<Lse>)
            if (Engine::member() == 0)
                lse.store({finite_top(r), __logf(total)}, first_query + Engine::row(r), 0);
    }
}

// ---- The backward passes ----

// Gives the thread sum(dy * result) for each of its rows, and stores it.
template <class Engine, class Dy, class Result, class Delta>
INLINE void find_deltas(f32 (&deltas)[Engine::ROWS], Dy dy, Result result, i32 first_query, Delta delta) {
    UNROLLED(r, Engine::ROWS) {
        constexpr int RUN = 16 / sizeof(*dy.start);
        const i32 query = first_query + Engine::row(r);
        f32 sum = 0;
        UNROLLED(turn, (Dy::COLUMNS + RUN * Engine::TEAM - 1) / (RUN * Engine::TEAM)) {
            f32 a[RUN], b[RUN];
            dy.load(a, query, Engine::template column<RUN>(turn * RUN));
            result.load(b, query, Engine::template column<RUN>(turn * RUN));
            UNROLLED(i, RUN) sum += op_chain(a[i], b[i]);
        }
        deltas[r] = Engine::team_sum(sum);
        if constexpr (is_present<Delta>)
            if (Engine::member() == 0)
                delta.store({deltas[r]}, query, 0);
    }
}

// For a step that trains no query and no bias.
template <class Engine, class Dy, class Result, class Delta>
INLINE void attention_delta(Dy dy, Result result, i32 tile, Delta delta) {
    f32 deltas[Engine::ROWS];
    find_deltas<Engine>(deltas, dy, result, tile * Engine::OWNED, delta);
}

// The gradients of the queries and of the scores. Given the forward pass's result, it also finds the deltas.
template <class Engine, int SHARED_BYTES, class Head, class Result, class Delta, class QueryGradient,
          class ScoreGradient>
INLINE void attention_by_queries(const Head &head, Rules rules, i32 tile, Result result, Delta delta,
                                 QueryGradient query_gradient, ScoreGradient score_gradient) {
    constexpr int DEPTH = decltype(head.key)::COLUMNS, WIDTH = decltype(head.value)::COLUMNS, ROWS = Engine::ROWS;
    struct Tiles {
        typename Engine::template Tile<Engine::OWNED, DEPTH> queries;
        typename Engine::template Tile<Engine::OWNED, WIDTH> dy;
        KeyTiles<Engine, Head> streamed;
    } &tiles = shared_tiles<SHARED_BYTES, Tiles>();
    const i32 first_query = tile * Engine::OWNED;
    Engine::fetch(tiles.queries, head.query, first_query);
    Engine::fetch(tiles.dy, head.dy, first_query);

    f32 lse[ROWS][2], deltas[ROWS];
    UNROLLED(r, ROWS) head.lse.load(lse[r], first_query + Engine::row(r), 0);
    if constexpr (is_present<Result>) {
        find_deltas<Engine>(deltas, head.dy, result, first_query, delta);
    } else {
        UNROLLED(r, ROWS) deltas[r] = head.delta.element(first_query + Engine::row(r), 0);
    }

    auto store_scores = [&](i32 step, const typename Engine::Scores &x) {
        UNROLLED(r, ROWS) UNROLLED(c, Engine::SCORES) {
            const i32 key = step * Engine::STREAMED + Engine::score_column(c);
            if constexpr (is_present<ScoreGradient>)
                if (key < head.key.rows)
                    score_gradient.store({x[r][c]}, first_query + Engine::row(r), key);
        }
    };
    typename Engine::template Sums<DEPTH> sums = {};
    const i32 steps = visible_key_tiles<Engine>(head, rules, first_query);
    auto fetch = [&](i32 step, int stage) { tiles.streamed.fetch(head, step, stage); };
    stream_tiles<Engine>(steps, fetch, [&](i32 step, int stage) {
        const ScoreTile<Engine, false, Head> scores = {head, rules, first_query, step * Engine::STREAMED};
        typename Engine::Scores x = {}, d = {};
        Engine::add_row_products(x, tiles.queries, tiles.streamed.keys[stage]);
        scores.finish_scores(x);
        Engine::add_row_products(d, tiles.dy, tiles.streamed.values[stage]);
        UNROLLED(r, ROWS) UNROLLED(c, Engine::SCORES) {
            const f32 probability = scores.probability(x[r][c], lse[r][0], lse[r][1]);
            d[r][c] = scores.score_gradient(probability, d[r][c], deltas[r], r, c);
        }
        store_scores(step, d);
        Engine::add_weighted_rows(sums, d, tiles.streamed.keys[stage]);
    });
    for (i32 step = steps; step < tiles_in(head.key.rows, Engine::STREAMED); step++)
        store_scores(step, {});
    UNROLLED(r, ROWS) {
        if constexpr (is_present<QueryGradient>)
            Engine::store_row(query_gradient, first_query, r, sums[r], rules.scale);
    }
}

// The gradients of the keys and of the values, summed over the `group` heads that share them. Queries past the end need
// no mask, since their dy and their delta read as zeros.
template <class Engine, int SHARED_BYTES, class HeadAt, class KeyGradient, class ValueGradient>
INLINE void attention_by_keys(HeadAt head_at, u32 group, Rules rules, i32 tile, KeyGradient key_gradient,
                              ValueGradient value_gradient) {
    typedef decltype(head_at(0)) Head;
    constexpr int DEPTH = decltype(Head::key)::COLUMNS, WIDTH = decltype(Head::value)::COLUMNS, ROWS = Engine::ROWS;
    constexpr int STREAMED = Engine::STREAMED, STAGES = Engine::STAGES;
    struct Tiles {
        typename Engine::template Tile<Engine::OWNED, DEPTH> keys;
        typename Engine::template Tile<Engine::OWNED, WIDTH> values;
        typename Engine::template Tile<STREAMED, DEPTH> queries[STAGES];
        typename Engine::template Tile<STREAMED, WIDTH> dy[STAGES];
        f32 tops[STAGES][STREAMED], rests[STAGES][STREAMED], deltas[STAGES][STREAMED];
    } &tiles = shared_tiles<SHARED_BYTES, Tiles>();
    const Head first_head = head_at(0);
    const i32 first_key = tile * Engine::OWNED, query_tiles = tiles_in(first_head.query.rows, STREAMED);
    const i32 hidden_tiles = rules.is_causal ? min(first_key / STREAMED, query_tiles) : 0;
    const u32 visible_tiles = query_tiles - hidden_tiles;
    if (visible_tiles) {
        Engine::fetch(tiles.keys, first_head.key, first_key);
        Engine::fetch(tiles.values, first_head.value, first_key);
    }

    // Each tile of queries comes once for each head.
    auto first_query_at = [&](u32 step) { return (hidden_tiles + (i32)(step / group)) * STREAMED; };
    auto fetch = [&](u32 step, int stage) {
        const Head head = head_at(step % group);
        const i32 first_query = first_query_at(step);
        Engine::fetch(tiles.queries[stage], head.query, first_query);
        Engine::fetch(tiles.dy[stage], head.dy, first_query);
        Engine::template for_each_run<STREAMED, 1, 1, 2>([&](i32 row, i32) {
            Engine::fetch_float(tiles.tops[stage][row], head.lse, first_query + row, 0);
            Engine::fetch_float(tiles.rests[stage][row], head.lse, first_query + row, 1);
            Engine::fetch_float(tiles.deltas[stage][row], head.delta, first_query + row, 0);
        });
    };
    typename Engine::template Sums<DEPTH> key_sums = {};
    typename Engine::template Sums<WIDTH> value_sums = {};
    stream_tiles<Engine>(visible_tiles * group, fetch, [&](u32 step, int stage) {
        const Head head = head_at(step % group);
        const ScoreTile<Engine, true, Head> scores = {head, rules, first_query_at(step), first_key};
        typename Engine::Scores x = {}, d = {};
        Engine::add_row_products(x, tiles.keys, tiles.queries[stage]);
        scores.finish_scores(x);
        Engine::add_row_products(d, tiles.values, tiles.dy[stage]);
        UNROLLED(c, Engine::SCORES) UNROLLED(r, ROWS) {
            const i32 column = Engine::score_column(c);
            const f32 probability = scores.probability(x[r][c], tiles.tops[stage][column], tiles.rests[stage][column]);
            d[r][c] = scores.score_gradient(probability, d[r][c], tiles.deltas[stage][column], r, c);
            x[r][c] = scores.if_kept(probability, r, c);
        }
        Engine::add_weighted_rows(value_sums, x, tiles.dy[stage]);
        Engine::add_weighted_rows(key_sums, d, tiles.queries[stage]);
    });
    UNROLLED(r, ROWS) {
        if constexpr (is_present<KeyGradient>)
            Engine::store_row(key_gradient, first_key, r, key_sums[r], rules.scale);
        if constexpr (is_present<ValueGradient>)
            Engine::store_row(value_gradient, first_key, r, value_sums[r], first_head.kept_scale);
    }
}
