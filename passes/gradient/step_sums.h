// Sums values of a loop's body over all its steps, as the gradient of what every step reads needs.
//
//   the sum of contract(a, b)                 =>   contract(stack of a, stack of b), after the loop
//   the sum of x, which is stacked anyway     =>   sum(stack of x), after the loop
//   the sum of anything else                  =>   a carry
#pragma once

#include "ir/scan.h"

// The arrays are by id in the draft.
typedef struct {
    ScanBuilder *builder;
    Graph *draft;
    bool *leads_to_product, *is_asked;
    Node **carries, **totals;
    VEC(Node *) plain; // the terms that are no products
} StepSums;

StepSums step_sums_begin(ScanBuilder *builder, Graph *draft);

// First, for each node of the draft whose sum will be needed.
void step_sums_ask(StepSums *sums, Node *node);

// Then, once all else that the loop stacks is known.
void step_sums_plan(StepSums *sums);

// Once the body is finished.
Node *step_sums_total(StepSums *sums, const Node *node);
