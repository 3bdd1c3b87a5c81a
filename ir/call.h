// Calls: the nodes that a back end computes whole, by code that is not generated from instructions.
#pragma once

#include "ir/graph.h"
#include "support/text.h"

typedef struct {
    Dim rows, length; // both arrays are dense [rows, length]
    bool descending;
} Sort;

// Of an ARGSORT along its last axis.
Sort call_sort(const Node *node);

typedef struct {
    Decoder decoder;
    Dim rows;
    int64_t operand_bytes, result_bytes; // of one row
} Decoding;

Decoding call_decoding(const Node *node);

// What the call reads and writes.
Poly call_bytes(const Node *node);

// One line, which is the same for two nodes only if one kernel serves both.
void call_print(Text *out, const Node *node);
