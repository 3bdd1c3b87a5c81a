// Loops, as the front end and most passes see them. A loop's body is a graph of its own, and each of its results is a
// node that takes all of the loop's operands. So a result is a plain function of its operands, and a pass may move,
// repeat or drop one without knowing of the others. Those that still agree at the end run as one loop: see repeat.h.
#pragma once

#include "ir/graph.h"

typedef enum {
    SCAN_CARRIED, // the operand at the first step, and then what the step before has left
    SCAN_STEPPED, // the operand at this step's place along its first axis
    SCAN_FIXED,   // the operand
} ScanRole;

typedef struct {
    ScanRole role;
    Node *argument; // the ARGUMENT that stands for it in the body
    Node *next;     // of a carry: its value at the next step
} ScanParameter;

// It never changes once made, and has neither results nor a simplifier. Its only leaves with data are its ARGUMENTs.
struct ScanBody {
    Graph *graph;
    Dim steps;
    bool reverse;                  // it takes the last place first
    int levels;                    // of loops: 1 if there is none inside it
    VEC(ScanParameter) parameters; // one for each operand
};

bool node_is_scan(const Node *node);
bool graph_has_scans(const Graph *graph);

// The node of the body whose values a result gives.
Node *scan_inner(const Node *result);

// By id: for each result of a loop, the first one in the graph that the same run of the loop can give. Otherwise NULL.
Node **scan_find_leaders(Arena *arena, const Graph *graph);

// Marks, by id, all that the marked nodes of the body need, at their own step or at an earlier one.
void scan_mark_needed(const ScanBody *body, bool *marks);

// The values of `inner` at all steps, from the loop of which `result` is a result. They lie along a new first axis, in
// the order of the places, whichever way the loop runs.
Node *scan_stack_beside(Graph *graph, const Node *result, const Node *inner);

// What a loop must store to stack `inner`: that, but for views, which can be taken of the stack.
const Node *scan_stack_base(const Node *inner);

// ---- Making a loop from a draft of its body, which may lie among other nodes. ----

typedef struct {
    ScanRole role;
    const Node *inner, *next; // in the draft
    Node *outer;
} ScanTie;

typedef struct {
    Arena *arena; // for the body
    Graph *graph; // for the results
    Dim steps;
    bool reverse;
    VEC(ScanTie) ties;        // where the body ends, and what it takes from outside there. The first for a node counts.
    VEC(const Node *) wanted; // what will be stacked

    Map copies;    // from the draft's ids to the body's nodes
    Node template; // the body and the operands
} ScanBuilder;

// Copies what the carries and the wanted nodes need into a body.
void scan_finish_body(ScanBuilder *builder);

// Results, for nodes of the draft: a carry's value after the last step, and as scan_stack_beside.
Node *scan_last(const ScanBuilder *builder, const Node *carry);
Node *scan_stack(const ScanBuilder *builder, const Node *wanted);
