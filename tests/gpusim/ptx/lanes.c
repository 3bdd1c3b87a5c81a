// Turns each line of lanes.def into a loop that the compiler vectorises. Signed overflow wraps here (-fwrapv).
#include "tests/gpusim/ptx/lanes.h"

#include "common/macros.h"

#include <float.h>
#include <math.h>
#include <string.h>

// Each type has a `lane_` type that registers hold it in, and an `as_` function that it passes through both ways.
#define TYPE(name, Value, Lane, expression)                                                                            \
    typedef Value name;                                                                                                \
    typedef Lane lane_##name;                                                                                          \
    static inline name as_##name(name x) {                                                                             \
        return expression;                                                                                             \
    }
TYPE(s8, int8_t, uint32_t, x)
TYPE(u8, uint8_t, uint32_t, x)
TYPE(s16, int16_t, uint32_t, x)
TYPE(u16, uint16_t, uint32_t, x)
TYPE(s32, int32_t, uint32_t, x)
TYPE(u32, uint32_t, uint32_t, x)
TYPE(s64, int64_t, uint64_t, x)
TYPE(u64, uint64_t, uint64_t, x)
TYPE(f32, float, float, x)
TYPE(f64, double, double, x)
TYPE(z32, float, float, fabsf(x) < FLT_MIN ? copysignf(0, x) : x)
TYPE(pred, uint32_t, uint32_t, x)
TYPE(none, uint8_t, uint8_t, x)
typedef __int128 s128;
typedef unsigned __int128 u128;

// Idle lanes hold anything, so division must not trap. PTX leaves a quotient by zero unspecified.
// A double holds every quotient of 32-bit integers closely enough to truncate, and its division vectorises.
static inline u32 divide_u32(u32 a, u32 b) {
    return (u32)((f64)a / (f64)(b | (b == 0))) | -(u32)(b == 0);
}

static inline s32 divide_s32(s32 a, s32 b) {
    u32 size = divide_u32((u32)(a < 0 ? -a : a), (u32)(b < 0 ? -b : b));
    return (s32)((a ^ b) < 0 ? -size : size);
}

static inline u64 divide_u64(u64 a, u64 b) {
    return b ? a / b : UINT64_MAX;
}

static inline s64 divide_s64(s64 a, s64 b) {
    return b == 0 ? -1 : b == -1 ? -a : a / b;
}

#define divide_u16 divide_u32
#define divide_s16 divide_s32

// A 32-bit word's field of that number and width, extended as the word's type says.
#define FIELD(word, number, bits) ((word) << (32 - ((number) + 1) * (bits)) >> (32 - (bits)))

static inline u64 join(u32 low, u32 high) {
    return low | (u64)high << 32;
}

static inline int highest_bit(u64 x) {
    return x ? 63 - __builtin_clzll(x) : -1;
}

static inline u64 reverse_bits(u64 x) {
    u64 reversed = 0;
    for (int bit = 0; bit < 64; bit++)
        reversed |= (x >> bit & 1) << (63 - bit);
    return reversed;
}

static inline u64 low_bits(u32 count) {
    return count < 64 ? (1ULL << count) - 1 : UINT64_MAX;
}

static inline u64 extract_field(u64 x, u32 start, u32 length, u32 bits, bool is_signed) {
    u32 kept = start < bits ? MIN(length, bits - start) : 0;
    bool negative = is_signed && length && (x >> MIN(start + length - 1, bits - 1) & 1);
    return (kept ? x >> start & low_bits(kept) : 0) | (negative ? ~low_bits(kept) : 0);
}

static inline u64 insert_field(u64 field, u64 into, u32 start, u32 length) {
    return start < 64 ? (into & ~(low_bits(length) << start)) | (field & low_bits(length)) << start : into;
}

static inline u32 permute_bytes(u64 bytes, u32 selectors) {
    u32 result = 0;
    for (int place = 0; place < 4; place++) {
        u32 selector = selectors >> 4 * place, byte = bytes >> 8 * (selector & 7) & 255;
        result |= (selector & 8 ? (byte >> 7) * 255 : byte) << 8 * place;
    }
    return result;
}

static inline u32 look_up_bits(u32 a, u32 b, u32 c, u32 table) {
    u32 result = 0;
    for (int row = 0; row < 8; row++)
        if (HAS_BIT(table, row))
            result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
}

// The order of `min` and `max`, in which -0 is below +0.
static inline int is_belowf(f32 a, f32 b) {
    return (a < b) | ((a == b) & (copysignf(1, a) < 0));
}

static inline int is_below(f64 a, f64 b) {
    return (a < b) | ((a == b) & (copysign(1, a) < 0));
}

// To the nearest, and of two to the even. Any NaN becomes the canonical one.
static inline u32 round_to_bf16(f32 x) {
    u32 bits;
    memcpy(&bits, &x, sizeof bits);
    return isnan(x) ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

// The coarse double instructions flush subnormals, and see and give only the upper 32 bits.
static inline f64 upper_word(f64 x) {
    u64 bits;
    x = fabs(x) < DBL_MIN ? copysign(0, x) : x;
    memcpy(&bits, &x, sizeof bits);
    bits &= ~low_bits(32);
    memcpy(&x, &bits, sizeof bits);
    return x;
}

#define OP1(name, R, A, expression) OP4(name, R, A, none, none, none, expression)
#define OP2(name, R, A, B, expression) OP4(name, R, A, B, none, none, expression)
#define OP3(name, R, A, B, C, expression) OP4(name, R, A, B, C, none, expression)

// The result may be one of the sources, but lanes never depend on each other.
#define SOURCE(name, T) __attribute__((unused)) T name = as_##T((T)((const lane_##T *)name##_lanes)[lane])
#define OP4(name, R, A, B, C, D, expression)                                                                           \
    static void name(const uint8_t *registers, const Register *sources, void *result) {                                \
        const void *a_lanes = registers + sources[0], *b_lanes = registers + sources[1];                               \
        const void *c_lanes = registers + sources[2], *d_lanes = registers + sources[3];                               \
        _Pragma("omp simd") for (int lane = 0; lane < WARP; lane++) {                                                  \
            SOURCE(a, A);                                                                                              \
            SOURCE(b, B);                                                                                              \
            SOURCE(c, C);                                                                                              \
            SOURCE(d, D);                                                                                              \
            ((lane_##R *)result)[lane] = (lane_##R)as_##R((R)(expression));                                            \
        }                                                                                                              \
    }
#include "tests/gpusim/ptx/lanes.def"
#undef OP4

#define BYTES(T) (sizeof(lane_##T) & ~1U)
#define OP4(name, R, A, B, C, D, expression) {#name, name, BYTES(R), {BYTES(A), BYTES(B), BYTES(C), BYTES(D)}},
static const LaneOperation OPERATIONS[] = {
#include "tests/gpusim/ptx/lanes.def"
};

void lanes_index(Arena *arena, Map *operations) {
    for (int i = 0; i < COUNT_OF(OPERATIONS); i++)
        *map_slot(arena, operations, OPERATIONS[i].name, strlen(OPERATIONS[i].name)) = (void *)&OPERATIONS[i];
}
