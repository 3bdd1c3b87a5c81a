// Emits a kernel's values, each when it is first needed.
#include "codegen/llvm/access.h"
#include "codegen/llvm/body.h"
#include "codegen/llvm/maths.h"
#include "codegen/llvm/operands.h"
#include "common/macros.h"

#include <stddef.h>

int body_lanes(const Body *body, LoopSet loops) {
    return body->vectors.loop >= 0 && HAS_BIT(loops, body->vectors.loop) ? body->vectors.lanes : 1;
}

// An index is outer + inner + lane * stride, where `outer` does not vary with the innermost open loop.
typedef struct {
    Value outer, inner;
    Value stride; // NULL for none
} IndexParts;

static IndexParts index_parts(Body *body, const Index *index) {
    Emitter *e = body->e;
    IndexParts parts = {integer(e, 0), integer(e, 0), NULL};
    Poly stride = {0};
    for (int i = 0; i < index->term_count; i++) {
        const Instr *atom = index->terms[i].atom;
        Dim coefficient = index->terms[i].coefficient;
        Value term = atom->kind == INSTR_LOOP ? body->counters[atom->loop]
                                              : emit_cast(e, body_value(body, atom), atom->type, TYPE_I64);
        if (!dim_is(coefficient, 1))
            term = mul(e, term, size_value(e, coefficient, body->sizes));
        Value *sum = atom->loops & body->innermost || lanes_of(term) > 1 ? &parts.inner : &parts.outer;
        *sum = add(e, term, *sum);
        if (atom->kind == INSTR_LOOP && atom->loop == body->vectors.loop)
            stride = poly_add(stride, poly_of(coefficient));
    }
    parts.stride = poly_is_zero(stride) ? NULL : poly_value(e, stride, body->sizes);
    return parts;
}

// `type` is an integer type, in which the sum wraps.
static Value add_lanes(Body *body, Value first, Value stride, Type type) {
    Emitter *e = body->e;
    first = emit_cast(e, first, TYPE_I64, type);
    if (!stride)
        return first;
    Value lanes = ramp(value_type(e, type, 1), body->vectors.lanes, 1);
    return add(e, mul(e, lanes, emit_cast(e, stride, TYPE_I64, type)), first);
}

static Value index_value(Body *body, const Index *index, Type type) {
    Emitter *e = body->e;
    IndexParts parts = index_parts(body, index);
    Value outer = add(e, parts.outer, poly_value(e, index->constant, body->sizes));
    return add_lanes(body, add(e, parts.inner, outer), parts.stride, type);
}

static Value divide_down(Body *body, const Instr *instr) {
    Emitter *e = body->e;
    Value x = index_value(body, &instr->index, TYPE_I64), divisor = size_value(e, instr->divisor, body->sizes);
    Value flip = binary(e, LLVMAShr, x, constant_like(x, 63)); // for x < 0, the quotient is ~(~x / divisor)
    return binary(e, LLVMXor, binary(e, LLVMUDiv, binary(e, LLVMXor, x, flip), divisor), flip);
}

static Value active_lanes(Body *body, const Instr *instr) {
    Value guard = instr->guard ? body_value(body, instr->guard) : NULL;
    return both(body->e, guard, body_lanes(body, instr->loops) > 1 ? body->mask : NULL);
}

// The address is built from the outside in, with its constant last: accesses then share all but a displacement.
Access body_access(Body *body, const Instr *instr) {
    Emitter *e = body->e;
    IndexParts parts = index_parts(body, &instr->index);
    bool is_compact = body->kernel->arguments.items[instr->argument].storage != DLC_STORAGE_PLAIN;
    LLVMTypeRef element = memory_type(e, is_compact ? operand_format(body->kernel, instr).stored : instr->type, 1);
    Value constant = poly_value(e, instr->index.constant, body->sizes);
    Access access = {instr->type,
                     body_lanes(body, instr->loops),
                     element_address(e, element, body->arguments[instr->argument], parts.outer),
                     constant,
                     parts.stride ? parts.stride : integer(e, 0),
                     active_lanes(body, instr)};
    if (lanes_of(parts.inner) > 1)
        access.first = add_lanes(body, add(e, parts.inner, constant), parts.stride, TYPE_I64);
    else
        access.base = element_address(e, element, access.base, parts.inner);
    return access;
}

static Value loaded(Body *body, const Instr *load) {
    Access access = body_access(body, load);
    if (body->kernel->arguments.items[load->argument].storage == DLC_STORAGE_PLAIN)
        return emit_load(body->e, access);
    OperandFormat format = operand_format(body->kernel, load);
    format.origin = body->origin;
    if (format.in_blocks && lanes_of(access.first) < access.lanes) // the lanes may lie in different blocks
        access.first = add_lanes(body, access.first, access.stride, TYPE_I64);
    return load_operand(body->e, format, access);
}

void body_store(Body *body, const Instr *store) {
    Access access = body_access(body, store);
    Value value = body_value(body, store->operands[0]);
    if (store->op != OP_COPY)
        value = emit_op(body->e, store->op, store->type, (Value[]){emit_load(body->e, access), value});
    emit_store(body->e, access, value);
}

// The first thread to find a fault records it.
static void record_fault(Body *body, const Instr *check, Value x, Value failed) {
    Emitter *e = body->e;
    if (lanes_of(x) > 1) {
        int lanes = lanes_of(x);
        LLVMTypeRef i32 = value_type(e, TYPE_I32, 1);
        Value candidates = choose(e, failed, ramp(i32, lanes, 1), constant_of(i32, lanes - 1));
        x = LLVMBuildExtractElement(e->builder, x, unary_intrinsic(e, "llvm.vector.reduce.umin", candidates), "");
    }
    Value record = body->arguments[check->argument];
    Value exchange = LLVMBuildAtomicCmpXchg(e->builder, record, integer(e, 0), integer(e, check->site + 1),
                                            LLVMAtomicOrderingMonotonic, LLVMAtomicOrderingMonotonic, false);
    EMIT_IF (e, first, LLVMBuildExtractValue(e->builder, exchange, 1, ""), false)
        store(e, element_address(e, memory_type(e, TYPE_U8, 1), record, integer(e, offsetof(DlcFault, value))),
              emit_cast(e, x, check->type, TYPE_F64));
}

static Value checked(Body *body, const Instr *check) {
    Emitter *e = body->e;
    Value x = body_value(body, check->operands[0]), ok = body_value(body, check->operands[1]);
    Value failed = both(e, LLVMBuildNot(e->builder, ok, ""), active_lanes(body, check));
    EMIT_IF (e, fault, any_lane(e, failed), true)
        record_fault(body, check, x, failed);
    return choose(e, ok, x, constant_like(x, 0));
}

Value body_kept_address(Body *body, const Instr *keep) {
    Emitter *e = body->e;
    Value first = mul(e, variable_get(e, body->kept_count), integer(e, body->vectors.lanes));
    return element_address(e, memory_type(e, keep->type, 1), body->cells[keep->id], first);
}

static Value contiguous(Body *body, Type type, Value base, Value first) {
    return emit_load(body->e, (Access){type, body->vectors.lanes, base, first, integer(body->e, 1), NULL});
}

static Value scalar_op(Body *body, const Instr *instr) {
    const Instr *first = instr->operands[0];
    if (instr->op == OP_CAST && first->kind == INSTR_INDEX && instr->type == TYPE_I32) // with lanes half as wide
        return index_value(body, &first->index, TYPE_I32);
    if (instr->op == OP_CAST)
        return emit_cast(body->e, body_value(body, first), first->type, instr->type);
    Value operands[3];
    int count = op_operand_count(instr->op);
    for (int i = 0; i < count; i++)
        operands[i] = body_value(body, instr->operands[i]);
    return emit_op(body->e, instr->op, instr->operands[count - 1]->type, operands);
}

static Value compute(Body *body, const Instr *instr) {
    Emitter *e = body->e;
    switch (instr->kind) {
    case INSTR_CONSTANT: {
        Type type = type_is_narrow(instr->type) ? TYPE_F32 : instr->type; // LLVM sees a narrow one as its bits
        return emit_cast(e, constant_of(value_type(e, type, 1), instr->number), type, instr->type);
    }
    case INSTR_INDEX: return index_value(body, &instr->index, TYPE_I64);
    case INSTR_DIVIDE: return divide_down(body, instr);
    case INSTR_LOAD: return loaded(body, instr);
    case INSTR_SCALAR: return scalar_op(body, instr);
    case INSTR_CHECK: return checked(body, instr);
    case INSTR_KEEP: return contiguous(body, instr->type, body_kept_address(body, instr), integer(e, 0));
    case INSTR_PRODUCT: {
        LoopSet column = body->kernel->contraction.column;
        return contiguous(body, TYPE_F32, body->product_row,
                          column ? body->counters[__builtin_ctz(column)] : integer(e, 0));
    }
    case INSTR_SCAN: {
        Value cell = body->cells[instr->id];
        Value term = emit_cast(e, body_value(body, instr->operands[0]), instr->type, scan_total_type(instr));
        variable_set(e, cell, add(e, variable_get(e, cell), term));
        return emit_cast(e, variable_get(e, cell), scan_total_type(instr), instr->type);
    }
    default: INTERNAL_ERROR("instruction %d has no value here", instr->id);
    }
}

Value body_value(Body *body, const Instr *instr) {
    if (!body->values[instr->id])
        body->values[instr->id] = compute(body, instr);
    return body->values[instr->id];
}
