// What every generated kernel is compiled with.

typedef unsigned char u8;
typedef unsigned short u16;
typedef int i32;
typedef unsigned u32;
typedef long long i64;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

#define INLINE __device__ __forceinline__
#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads, 1)

#define WHOLE_WARP 0xFFFFFFFFu

// ---- bf16, the upper half of an f32. It is only stored and converted. ----

// Two of them in a word, each rounded to the nearest with ties to even. Both ways give the same bits.
INLINE u32 round_pair(f32 low, f32 high) {
#if __CUDA_ARCH__ >= 800
    u32 pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
#else
    auto rounded = [](f32 x) {
        const u32 bits = __float_as_uint(x);
        return x != x ? 0x7FFF0000u : bits + 0x7FFFu + (bits >> 16 & 1);
    };
    return rounded(low) >> 16 | (rounded(high) & 0xFFFF0000u);
#endif
}

struct bf16 {
    u16 bits;

    bf16() = default;
    INLINE explicit bf16(f32 x) : bits((u16)round_pair(x, 0)) {}
    INLINE explicit operator f32() const { return __uint_as_float((u32)bits << 16); }

    static INLINE bf16 from_bits(u32 bits) {
        bf16 x;
        x.bits = (u16)bits;
        return x;
    }
};

template <int COUNT> INLINE void round_lanes(bf16 (&rounded)[COUNT], const f32 (&values)[COUNT]) {
#pragma unroll
    for (int lane = 0; lane < COUNT; lane += 2) {
        const u32 pair = round_pair(values[lane], values[lane + 1]);
        rounded[lane] = bf16::from_bits(pair);
        rounded[lane + 1] = bf16::from_bits(pair >> 16);
    }
}

// ---- Faults. The first thread to claim the record fills it in. ----

struct Fault {
    u64 site_plus_one;
    f64 value;
};

template <class T> INLINE T check(T x, bool ok, bool guard, Fault *fault, int site) {
    if (guard && !ok && atomicCAS(&fault->site_plus_one, 0ull, site + 1ull) == 0)
        fault->value = (f64)x;
    return ok ? x : T(0);
}

// For a kernel that may itself set the record: the whole block gets one answer.
INLINE bool block_sees_fault(const volatile Fault *fault) {
    return __syncthreads_or(threadIdx.x == 0 && fault->site_plus_one != 0);
}

// ---- Lanes: neighbouring points that one thread takes, so that an access moves 16 bytes. ----

constexpr int LANE_COUNT = 4; // a kernel with more declares its own

#define LANES _Pragma("unroll") for (int lane = 0; lane < LANE_COUNT; lane++)

template <class T, int COUNT = 4> struct alignas(sizeof(T) * COUNT < 16 ? sizeof(T) * COUNT : 16) Packed {
    T at[COUNT];
};

template <class T, class Stored, int LANE_COUNT>
INLINE void load_lanes(T (&values)[LANE_COUNT], const Stored *address, bool guard = true) {
    Packed<Stored, LANE_COUNT> packed = {};
    if (guard)
        packed = *(const Packed<Stored, LANE_COUNT> *)address;
    LANES values[lane] = packed.at[lane];
}

template <int LANE_COUNT> INLINE void load_lanes(bf16 (&values)[LANE_COUNT], const bf16 *address, bool guard = true) {
    u32 pairs[LANE_COUNT / 2];
    load_lanes(pairs, (const u32 *)address, guard);
    LANES values[lane] = bf16::from_bits(pairs[lane / 2] >> lane % 2 * 16);
}

template <class T, int COUNT> INLINE void store_lanes(T *address, Packed<T, COUNT> packed) {
    *(Packed<T, COUNT> *)address = packed;
}

// Left to itself, NVRTC often splits a store into four.
INLINE void store_words(void *address, u32 a, u32 b, u32 c, u32 d) {
    const u64 global = __cvta_generic_to_global(address);
    asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(global), "r"(a), "r"(b), "r"(c), "r"(d) : "memory");
}

template <int COUNT> INLINE void store_lanes(i32 *address, Packed<i32, COUNT> x) {
#pragma unroll
    for (int i = 0; i < COUNT; i += 4)
        store_words(address + i, x.at[i], x.at[i + 1], x.at[i + 2], x.at[i + 3]);
}

template <int LANE_COUNT> INLINE void store_lanes(f32 *address, Packed<f32, LANE_COUNT> x) {
    Packed<i32, LANE_COUNT> words;
    LANES words.at[lane] = __float_as_uint(x.at[lane]);
    store_lanes((i32 *)address, words);
}

template <int COUNT> INLINE void store_lanes(bf16 *address, Packed<bf16, COUNT> x) {
    auto pair = [&](int i) { return x.at[2 * i].bits | (u32)x.at[2 * i + 1].bits << 16; };
    if constexpr (COUNT == 8)
        store_words(address, pair(0), pair(1), pair(2), pair(3));
    else
        *(u64 *)address = pair(0) | (u64)pair(1) << 32;
}

// ---- The elementwise ops of ops.def, by their spellings there. ----

#define FLOAT_OP(name, function)                                                                                       \
    INLINE f32 op_##name(f32 x) { return function##f(x); }                                                             \
    INLINE f64 op_##name(f64 x) { return function(x); }
FLOAT_OP(abs, fabs)
FLOAT_OP(exp, exp)
FLOAT_OP(expm1, expm1)
FLOAT_OP(log, log)
FLOAT_OP(log1p, log1p)
FLOAT_OP(sqrt, sqrt)
FLOAT_OP(sin, sin)
FLOAT_OP(cos, cos)
FLOAT_OP(tanh, tanh)
FLOAT_OP(erf, erf)
FLOAT_OP(floor, floor)
FLOAT_OP(ceil, ceil)
FLOAT_OP(round, rint)

INLINE f32 op_pow(f32 a, f32 b) { return powf(a, b); }
INLINE f64 op_pow(f64 a, f64 b) { return pow(a, b); }

// Integers wrap, which C++ promises only for unsigned ones.
#define WRAPPING_OP(name, sign)                                                                                        \
    template <class T> INLINE T op_##name(T a, T b) { return a sign b; }                                               \
    INLINE i32 op_##name(i32 a, i32 b) { return (u32)a sign(u32) b; }                                                  \
    INLINE i64 op_##name(i64 a, i64 b) { return (u64)a sign(u64) b; }
WRAPPING_OP(add, +)
WRAPPING_OP(sub, -)
WRAPPING_OP(mul, *)

template <class T> INLINE T op_neg(T x) { return op_sub(T(0), x); }
INLINE f32 op_neg(f32 x) { return -x; }
INLINE f64 op_neg(f64 x) { return -x; }
template <class T> INLINE T op_abs(T x) { return x < 0 ? op_neg(x) : x; }
template <class T> INLINE T op_sign(T x) { return x > 0 ? T(1) : x < 0 ? T(-1) : T(0); }
template <class T> INLINE T op_relu(T x) { return x < 0 ? T(0) : x; }
template <class T> INLINE T op_sigmoid(T x) { return T(1) / (T(1) + op_exp(-x)); }
template <class T> INLINE T op_div(T a, T b) { return a / b; }
template <class T> INLINE T op_chain(T a, T b) { return a != 0 ? a * b : T(0); }
template <class T> INLINE T op_chain_div(T a, T b) { return a != 0 ? a / b : T(0); }
template <class T> INLINE T op_maximum(T a, T b) { return a > b || a != a ? a : b; }
template <class T> INLINE T op_minimum(T a, T b) { return a < b || a != a ? a : b; }
template <class T> INLINE bool op_eq(T a, T b) { return a == b; }
template <class T> INLINE bool op_ne(T a, T b) { return a != b; }
template <class T> INLINE bool op_lt(T a, T b) { return a < b; }
template <class T> INLINE bool op_le(T a, T b) { return a <= b; }
INLINE bool op_not(bool x) { return !x; }
INLINE bool op_and(bool a, bool b) { return a & b; }
INLINE bool op_or(bool a, bool b) { return a | b; }
template <class T> INLINE T op_select(bool condition, T a, T b) { return condition ? a : b; }

template <class T> INLINE T op_mod(T a, T b) {
    if (b > 0 && (b & (b - 1)) == 0) // as for every random fraction
        return a & (b - 1);
    T rest = b == 0 || b == -1 ? 0 : a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <class T> INLINE T op_floordiv(T a, T b) {
    if (b == 0 || b == -1)
        return op_mul(a, b);
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

// Python's rules. The quotient comes from the remainder, so that the two agree.
#define FLOAT_DIVISION(T)                                                                                              \
    INLINE T op_mod(T a, T b) {                                                                                        \
        T rest = fmod(a, b);                                                                                           \
        return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;                                                   \
    }                                                                                                                  \
    INLINE T op_floordiv(T a, T b) {                                                                                   \
        T rest = fmod(a, b);                                                                                           \
        return b == 0 ? a / b : op_round((a - rest) / b) - T(rest != 0 && (rest < 0) != (b < 0));                      \
    }
FLOAT_DIVISION(f32)
FLOAT_DIVISION(f64)

INLINE u32 mix(u32 x) {
    x = (x ^ x >> 16) * MIX_FIRST;
    x = (x ^ x >> 15) * MIX_SECOND;
    return x ^ x >> 15;
}

INLINE i32 op_hash(i32 key, i32 counter) { return mix(mix(counter + HASH_OFFSET) ^ key); }

// A float as an integer. The instructions saturate, but do not all give 0 for NaN.
INLINE i32 truncate_i32(f32 x) { return x != x ? 0 : __float2int_rz(x); }
INLINE i32 truncate_i32(f64 x) { return x != x ? 0 : __double2int_rz(x); }
INLINE i64 truncate_i64(f32 x) { return x != x ? 0 : __float2ll_rz(x); }
INLINE i64 truncate_i64(f64 x) { return x != x ? 0 : __double2ll_rz(x); }
template <class T> INLINE u8 truncate_u8(T x) { return min(max(truncate_i32(x), 0), 255); }

// For b > 0.
INLINE i64 divide_down(i64 a, i64 b) { return a < 0 ? ~(i64)((u64)~a / (u64)b) : (i64)((u64)a / (u64)b); }

// ---- Shared memory. The kernels of a bundle take the same arrays, since a block runs only one of them. ----

template <int BYTES, int NUMBER> INLINE void *shared_bytes() {
    __shared__ __align__(8) u8 bytes[BYTES];
    return bytes;
}

template <class T, int NUMBER> INLINE T (&shared_tile())[32][33] {
    return *(T(*)[32][33])shared_bytes<32 * 33 * (sizeof(T) < 4 ? 4 : sizeof(T)), NUMBER>();
}

// ---- What a program in bf16 takes instead: about half the instructions, for a relative error below 1e-5. ----

constexpr f32 LOG2_E = 1.44269504f, NEAR_ZERO = 1.f / 16; // below which 1 - e^x would cancel

INLINE f32 quick_exp2(f32 x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

INLINE f32 quick_reciprocal(f32 x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

INLINE f32 quick_exp(f32 x) { return quick_exp2(x * LOG2_E); }
INLINE f32 quick_sigmoid(f32 x) { return quick_reciprocal(1 + quick_exp2(x * -LOG2_E)); }

INLINE f32 quick_tanh(f32 x) {
    const f32 far = fmaf(-2, quick_reciprocal(1 + quick_exp2(x * (2 * LOG2_E))), 1);
    return fabsf(x) >= NEAR_ZERO ? far : x * fmaf(x * x, -1.f / 3, 1);
}

// erf(a) = 1 - 2^(a * P(a)). P is a minimax fit up to 4, and falls ever faster beyond.
INLINE f32 quick_erf(f32 x) {
    const f32 a = fabsf(x);
    const f32 p = fmaf(fmaf(fmaf(fmaf(-0.00299614644f, a, 0.0297974015f), a, -0.148937075f), a, -0.918376451f), a,
                       -1.62790821f);
    const f32 far = copysignf(1 - quick_exp2(a * p), x); // apart, or it would become a branch
    return a >= NEAR_ZERO ? far : x * fmaf(x * x, -0.376126389f, 1.12837917f);
}

// ---- Teams: the SIZE threads that share one parallel point. They lie STRIDE apart in their block. ----

template <class T> struct Best {
    T value;
    i32 position;
};

// NaN beats any number, and of equals the earlier wins.
template <class T> INLINE Best<T> better(Best<T> a, Best<T> b, bool a_wins) {
    bool a_nan = a.value != a.value, b_nan = b.value != b.value;
    bool tied = a.value == b.value || (a_nan && b_nan);
    return (tied ? a.position < b.position : a_nan || a_wins) ? a : b;
}

template <class T> INLINE Best<T> op_argmax(Best<T> a, Best<T> b) { return better(a, b, a.value > b.value); }
template <class T> INLINE Best<T> op_argmin(Best<T> a, Best<T> b) { return better(a, b, a.value < b.value); }

template <class T> INLINE T exchange(T x, int distance) { return __shfl_xor_sync(WHOLE_WARP, x, distance); }
template <class T> INLINE Best<T> exchange(Best<T> x, int distance) {
    return {exchange(x.value, distance), exchange(x.position, distance)};
}

// Gives every member the same result. The whole block must call it.
template <int SIZE, int STRIDE, int THREADS, class T, T COMBINE(T, T)> INLINE T team_reduce(T x) {
    constexpr int SPAN = SIZE * STRIDE, STEP = STRIDE > 32 ? STRIDE : 32;
#pragma unroll
    for (int distance = STRIDE; distance < SPAN && distance < 32; distance *= 2)
        x = COMBINE(x, exchange(x, distance));
    if constexpr (SPAN > STEP) {
        T *partials = (T *)shared_bytes<THREADS * sizeof(T), 0>();
        partials[threadIdx.x] = x;
        __syncthreads();
        const T *ours = partials + threadIdx.x / SPAN * SPAN + threadIdx.x % STRIDE;
        x = ours[0];
#pragma unroll
        for (int at = STEP; at < SPAN; at += STEP)
            x = COMBINE(x, ours[at]);
        __syncthreads();
    }
    return x;
}

// `carry` plus the x of the members up to this one, who are neighbours. Adds every member's x to `carry`.
template <int SIZE, int THREADS, class T> INLINE T team_scan(T x, T &carry) {
    constexpr int WIDTH = SIZE < 32 ? SIZE : 32;
#pragma unroll
    for (int distance = 1; distance < WIDTH; distance *= 2) {
        T before = __shfl_up_sync(WHOLE_WARP, x, distance, WIDTH);
        x = threadIdx.x % WIDTH >= distance ? op_add(before, x) : x;
    }
    if constexpr (SIZE > 32) {
        __shared__ T totals[THREADS / 32];
        if (threadIdx.x % 32 == 31)
            totals[threadIdx.x / 32] = x;
        __syncthreads();
        for (int warp = 0; warp < SIZE / 32; warp++) {
            x = warp == threadIdx.x % SIZE / 32 ? op_add(carry, x) : x;
            carry = op_add(carry, totals[threadIdx.x / SIZE * (SIZE / 32) + warp]);
        }
        __syncthreads();
    } else {
        carry = x = op_add(carry, x);
        if constexpr (SIZE > 1)
            carry = __shfl_sync(WHOLE_WARP, x, SIZE - 1, SIZE);
    }
    return x;
}

// `sum` is that of exp(x - maximum) over the terms so far: see running_max.h.
INLINE void add_to_running_sum(f32 &maximum, f32 &sum, f32 x) {
    const f32 ratio = op_exp(-op_abs(x - maximum));
    const bool counts = x != __uint_as_float(0xFF800000u); // -inf
    sum = x > maximum ? sum * ratio + 1 : counts ? sum + ratio : sum;
    maximum = op_maximum(maximum, x);
}

// ---- Scatters. ----

#define NOWHERE (-0x7FFFFFFFFFFFFFFFll)

// Which of a power of two of owners a target has.
INLINE u32 owner_of(i64 target, u32 owners) { return mix((u32)target) & (owners - 1); }

// Carries out a block's updates in order. Each warp first combines its own runs of updates to one target, so that a
// popular target, such as a padding token's row, does not make one warp do all the work.
template <int WARPS, f32 COMBINE(f32, f32)> struct Scatterer {
    struct Queue {
        i64 targets[32];
        f32 values[32][32]; // by run and column
        int count;
    };

    i64 held = NOWHERE; // the target of the run in progress
    f32 value = 0;
    int count = 0;

    INLINE Queue *queues() {
        __shared__ Queue all[WARPS];
        return all;
    }

    INLINE void end_run() {
        Queue &queue = queues()[threadIdx.x / 32];
        if (held == NOWHERE)
            return;
        if (threadIdx.x % 32 == 0)
            queue.targets[count] = held;
        queue.values[count++][threadIdx.x % 32] = value;
    }

    // The whole warp must call it, at most 32 times before carry_out.
    INLINE void add(i64 target, f32 x) {
        if (target != held)
            end_run();
        value = target == held ? COMBINE(value, x) : x;
        held = target;
    }

    // The whole block must call it. `column` is where target 0 would be for this thread.
    INLINE void carry_out(f32 *column, bool live) {
        end_run();
        if (threadIdx.x % 32 == 0)
            queues()[threadIdx.x / 32].count = count;
        held = NOWHERE;
        count = 0;
        __syncthreads();
        if (threadIdx.x < 32 && live)
#pragma unroll 1
            for (const Queue *queue = queues(); queue < queues() + WARPS; queue++)
#pragma unroll 1
                for (int run = 0; run < queue->count; run++)
                    column[queue->targets[run]] = COMBINE(column[queue->targets[run]], queue->values[run][threadIdx.x]);
        __syncthreads();
    }
};

// ---- Sorting. An item is a key's rank above its position, so no two are equal and any sort is stable. ----

INLINE u32 rank_of(u8 key) { return key; }
INLINE u32 rank_of(i32 key) { return key ^ 0x80000000u; }
INLINE u64 rank_of(i64 key) { return key ^ 0x8000000000000000ull; }
INLINE u32 rank_of(f32 key) {
    u32 bits = key == 0 ? 0 : __float_as_uint(key);
    return key != key ? ~0u : bits >> 31 ? ~bits : bits | 0x80000000u;
}
INLINE u64 rank_of(f64 key) {
    u64 bits = key == 0 ? 0 : __double_as_longlong(key);
    return key != key ? ~0ull : bits >> 63 ? ~bits : bits | 0x8000000000000000ull;
}

// A 64-bit key leaves no room in an item, which is then only the position.
template <class Key, bool DESCENDING> struct Order {
    const Key *keys; // of one row

    INLINE auto rank(i64 position) const { return DESCENDING ? ~rank_of(keys[position]) : rank_of(keys[position]); }
    INLINE u64 item(i64 position) const { return sizeof(Key) == 8 ? position : (u64)rank(position) << 32 | position; }
    INLINE bool before(u64 a, u64 b) const {
        return sizeof(Key) == 8 && rank(a) != rank(b) ? rank(a) < rank(b) : a < b;
    }

    // Where the item at `at` belongs once its sorted run is merged with the neighbouring one. `run` is a power of two.
    template <class Size> INLINE Size merged(const u64 *items, Size length, Size run, Size at) const {
        Size other = (at ^ run) & ~(run - 1), low = other, high = min(other + run, length);
        u64 mine = items[at];
        while (low < high) {
            Size middle = low + (high - low) / 2;
            if (before(items[middle], mine))
                low = middle + 1;
            else
                high = middle;
        }
        return (at & ~run) + (low - other);
    }
};

// Sorts each TILE of each row. If that finishes the rows, writes their positions, and otherwise their items.
template <class Key, bool DESCENDING, int TILE, int THREADS>
INLINE void sort_tiles(const Key *keys, i32 *positions, u64 *items, i64 rows, i64 length) {
    __shared__ u64 buffers[2][THREADS];
    const i64 tiles = (length + TILE - 1) / TILE, tile = (i64)blockIdx.x * (THREADS / TILE) + threadIdx.x / TILE;
    const i64 row = tile / tiles, first = tile % tiles * TILE;
    const i32 at = threadIdx.x % TILE, count = row < rows ? min(length - first, (i64)TILE) : 0;
    const Order<Key, DESCENDING> order = {keys + row * length};
    const int start = threadIdx.x - at;
    int side = 0;
    if (at < count)
        buffers[0][start + at] = order.item(first + at);
#pragma unroll 1
    for (i32 run = 1; run < TILE && run < length; run *= 2, side ^= 1) {
        __syncthreads();
        if (at < count)
            buffers[side ^ 1][start + order.merged(buffers[side] + start, count, run, at)] = buffers[side][start + at];
    }
    __syncthreads();
    if (at < count && tiles == 1)
        positions[row * length + at] = (i32)buffers[side][start + at];
    else if (at < count)
        items[row * length + first + at] = buffers[side][start + at];
}

// Merges pairs of sorted runs. The last pass writes positions instead of items.
template <class Key, bool DESCENDING>
INLINE void merge_runs(const Key *keys, i32 *positions, const u64 *from, u64 *to, i64 rows, i64 length, i64 run) {
    const i64 element = (i64)blockIdx.x * blockDim.x + threadIdx.x, at = element % length, start = element - at;
    if (element >= rows * length)
        return;
    const i64 place = start + Order<Key, DESCENDING>{keys + start}.merged(from + start, length, run, at);
    if (2 * run >= length)
        positions[place] = (i32)from[element];
    else
        to[place] = from[element];
}

// ---- Suppression. A block takes a row, and its threads share the later items of each one that stays. ----

template <int COUNT, int THREADS> INLINE void suppress(const u8 *conflicts, u8 *stays) {
    conflicts += (i64)blockIdx.x * COUNT * COUNT;
    stays += (i64)blockIdx.x * COUNT;
    for (int j = threadIdx.x; j < COUNT; j += THREADS)
        stays[j] = 1;
#pragma unroll 1
    for (int i = 0; i < COUNT - 1; i++) {
        __syncthreads();
        for (int j = stays[i] ? i + 1 + threadIdx.x : COUNT; j < COUNT; j += THREADS)
            if (conflicts[(i64)i * COUNT + j])
                stays[j] = 0;
    }
}
