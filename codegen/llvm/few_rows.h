// The inner loops of a product that reads b once, where it lies.
#pragma once

#include "codegen/llvm/operands.h"
#include "common/abi/cpu_few_rows.h"

// The contraction has one loop of depth, along which `a` is consecutive.
typedef struct {
    OperandFormat a, b;
    bool along_depth;    // so is b. Otherwise it is consecutive along its columns.
    bool is_large;       // b is worth more code than that for one row
    bool is_held;        // through a loop, which serves any more rows than these loops stream
    int64_t fewest_rows; // that there can be
} FewRowsProduct;

// NULL if no such loops could serve.
const CpuFewRows *describe_few_rows(CpuModule *module, FewRowsProduct product);
