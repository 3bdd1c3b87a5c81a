#include "codegen/llvm/access.h"

#include "common/macros.h"

Value first_lanes(Emitter *e, int lanes, Value count) {
    LLVMTypeRef i32 = value_type(e, TYPE_I32, 1);
    Value limited = LLVMBuildTrunc(e->builder, smaller(e, count, integer(e, lanes)), i32, "");
    return compare_integers(e, LLVMIntSLT, ramp(i32, lanes, 1), limited);
}

static Value lane_of(Emitter *e, Value vector, int lane) {
    return LLVMBuildExtractElement(e->builder, vector, integer(e, lane), "");
}

static Value first_address(Emitter *e, const Access *access) {
    return element_address(e, memory_type(e, access->type, 1), access->base, access->first);
}

static Value lane_address(Emitter *e, const Access *access, int lane) {
    LLVMTypeRef element = memory_type(e, access->type, 1);
    if (lanes_of(access->first) > 1)
        return element_address(e, element, access->base, lane_of(e, access->first, lane));
    return element_address(e, element, first_address(e, access), mul(e, access->stride, integer(e, lane)));
}

static Value all_addresses(Emitter *e, const Access *access) {
    if (lanes_of(access->first) > 1)
        return first_address(e, access);
    return element_address(e, memory_type(e, access->type, 1), first_address(e, access),
                           mul(e, ramp(e->i64, access->lanes, 1), access->stride));
}

// The stride, if one wide access and a shuffle can serve. Otherwise 0.
static int short_stride(const Access *access) {
    if (lanes_of(access->first) > 1 || !LLVMIsConstant(access->stride))
        return 0;
    int64_t stride = LLVMConstIntGetSExtValue(access->stride);
    return stride >= -1 && stride <= WIDEST_SHUFFLED_STRIDE ? (int)stride : 0;
}

// The stretch of memory that covers an access with a short stride.
typedef struct {
    int length;
    int place_of_lane[MOST_LANES];
    int lane_at[WIDEST_SHUFFLED_STRIDE * MOST_LANES]; // the count of lanes where there is none
    Value address, mask;
} Span;

static Span span_of(Emitter *e, const Access *access, int stride) {
    int lanes = access->lanes, start = stride < 0 ? 1 - lanes : 0;
    Span span = {.length = lanes * (stride == 3 ? 4 : MAX(stride, 1))};
    for (int i = 0; i < span.length; i++)
        span.lane_at[i] = lanes;
    for (int lane = 0; lane < lanes; lane++)
        span.lane_at[span.place_of_lane[lane] = lane * stride - start] = lane;
    span.address = element_address(e, memory_type(e, access->type, 1), first_address(e, access), integer(e, start));
    Value mask = access->mask ? splat(e, access->mask, lanes) : constant_of(value_type(e, TYPE_BOOL, lanes), 1);
    if (access->mask || stride > 1)
        span.mask = stride == 1 ? mask : shuffle(e, mask, constant_like(mask, 0), span.lane_at, span.length);
    return span;
}

static Value alignment_of(const Emitter *e, Type type) {
    return constant_of(value_type(e, TYPE_I32, 1), type_bytes(type));
}

static Value masked_load(Emitter *e, const char *name, Type type, Value address, Value mask) {
    LLVMTypeRef vector = memory_type(e, type, lanes_of(mask));
    return intrinsic(e, name, (LLVMTypeRef[]){vector, LLVMTypeOf(address)}, 2,
                     (Value[]){address, alignment_of(e, type), mask, LLVMConstNull(vector)}, 4);
}

static void masked_store(Emitter *e, const char *name, Type type, Value address, Value mask, Value value) {
    intrinsic(e, name, (LLVMTypeRef[]){LLVMTypeOf(value), LLVMTypeOf(address)}, 2,
              (Value[]){value, address, alignment_of(e, type), mask}, 4);
}

static Value load_scalar(Emitter *e, const Access *access) {
    LLVMTypeRef type = memory_type(e, access->type, 1);
    if (!access->mask)
        return load(e, type, first_address(e, access));
    Value value = variable(e, type, 1);
    variable_set(e, value, LLVMConstNull(type));
    EMIT_IF (e, wanted, access->mask, false)
        variable_set(e, value, load(e, type, first_address(e, access)));
    return variable_get(e, value);
}

static Value load_vector(Emitter *e, const Access *access) {
    int stride = short_stride(access);
    if (stride) {
        Span span = span_of(e, access, stride);
        Value wide = span.mask ? masked_load(e, "llvm.masked.load", access->type, span.address, span.mask)
                               : load(e, memory_type(e, access->type, span.length), span.address);
        return stride == 1 ? wide : shuffle(e, wide, NULL, span.place_of_lane, access->lanes);
    }
    if (access->mask)
        return masked_load(e, "llvm.masked.gather", access->type, all_addresses(e, access),
                           splat(e, access->mask, access->lanes));
    // On most processors, separate loads are at least as fast as a gather.
    Value vector = LLVMGetPoison(memory_type(e, access->type, access->lanes));
    for (int lane = 0; lane < access->lanes; lane++)
        vector = LLVMBuildInsertElement(e->builder, vector,
                                        load(e, memory_type(e, access->type, 1), lane_address(e, access, lane)),
                                        integer(e, lane), "");
    return vector;
}

Value emit_load(Emitter *e, Access access) {
    Value value = access.lanes > 1 ? load_vector(e, &access) : load_scalar(e, &access);
    return access.type == TYPE_BOOL ? compare_integers(e, LLVMIntNE, value, constant_like(value, 0)) : value;
}

// How many lanes a constant mask leaves, if those are the first ones. Otherwise 0.
static int leading_lanes(Value mask) {
    if (!mask || !LLVMIsConstant(mask) || lanes_of(mask) == 1)
        return 0;
    int count = 0;
    for (int lane = 0; lane < lanes_of(mask); lane++) {
        if (LLVMIsNull(LLVMGetAggregateElement(mask, (unsigned)lane)))
            continue;
        if (lane != count++)
            return 0;
    }
    return count;
}

// Stores the first `count` lanes in pieces, each a power of two long.
static void store_in_pieces(Emitter *e, const Access *access, Value value, int count) {
    for (int done = 0, length = access->lanes; done < count; done += length) {
        while (done + length > count)
            length /= 2;
        int picks[MOST_LANES];
        for (int i = 0; i < length; i++)
            picks[i] = done + i;
        store(e, lane_address(e, access, done), shuffle(e, value, NULL, picks, length));
    }
}

void emit_store(Emitter *e, Access access, Value value) {
    value = splat(e, value, access.lanes);
    if (access.type == TYPE_BOOL)
        value = LLVMBuildZExt(e->builder, value, memory_type(e, TYPE_BOOL, access.lanes), "");
    int stride = access.lanes > 1 ? short_stride(&access) : 0;
    bool shuns_masks = e->module->target.lanes < 16; // AVX2's masked stores are slow on AMD's processors
    if (stride > 1 && !access.mask && shuns_masks)
        stride = 0;
    if (access.lanes == 1) {
        ENSURE(!access.mask);
        store(e, first_address(e, &access), value);
    } else if (stride == 1 && shuns_masks && leading_lanes(access.mask)) {
        store_in_pieces(e, &access, value, leading_lanes(access.mask));
    } else if (stride) {
        Span span = span_of(e, &access, stride);
        value = stride == 1 ? value : shuffle(e, value, NULL, span.lane_at, span.length);
        if (span.mask)
            masked_store(e, "llvm.masked.store", access.type, span.address, span.mask, value);
        else
            store(e, span.address, value);
    } else if (access.mask) {
        masked_store(e, "llvm.masked.scatter", access.type, all_addresses(e, &access),
                     splat(e, access.mask, access.lanes), value);
    } else {
        for (int lane = 0; lane < access.lanes; lane++)
            store(e, lane_address(e, &access, lane), lane_of(e, value, lane));
    }
}
