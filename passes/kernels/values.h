// Turns "this node at this position" into a kernel's instructions.
#pragma once

#include "passes/kernels/buffers.h"
#include "passes/kernels/views.h"

typedef struct {
    const Node *node;
    int stage;
    Instr *value, *kept;
} Member;

// One attempt at one group's kernel.
typedef struct {
    const Plan *plan;
    const Group *group;
    Buffers *buffers;
    KernelBuilder builder;
    int stage;           // that values are being made for
    VEC(Member) members; // those lowered so far
    VEC(Binding) bindings;
    VEC(const Node *) bound;    // what each argument holds; NULL for the fault record
    VEC(const Node *) computed; // for reports
    Map known;
} Lowering;

// The element of an operand. Where `guard` is false, the position may be out of range and the value is of no use.
Instr *lower_value(Lowering *lowering, const Node *node, Position position, Instr *guard);

// Likewise, but computes the node even though it is stored.
Instr *lower_definition(Lowering *lowering, const Node *node, Position position, Instr *guard);

// Adds an effect to a stage.
Instr *add_effect(Lowering *lowering, int stage, Instr effect);

// A STORE in no stage, which only says where the element goes.
Instr *lower_destination(Lowering *lowering, const Node *node, Position position);

// `combine` is OP_COPY to overwrite the element.
void lower_store(Lowering *lowering, int stage, const Node *node, Position position, Instr *value, Op combine);
