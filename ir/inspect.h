// Printing and checking graphs.
#pragma once

#include "ir/model.h"
#include "support/text.h"

// "%12", or "%12.hidden" if the user named it.
const char *node_label(Arena *arena, const Node *node);

// " axis=1 descending". Only a leaf needs the model. Calls that print alike share a kernel, so it must show all that
// changes a value.
void node_print_attributes(Text *out, const Model *model, const Node *node);

// A line for each node, with its type, shape and source line, and then the results.
void graph_print(Text *out, const Model *model, const Graph *graph);

// The graph in Graphviz's language, as a digraph called `title`.
void graph_print_dot(Text *out, const Model *model, const Graph *graph, const char *title);

// Why the node's type, shape or attributes do not fit its operands, or NULL if they do.
const char *node_flaw(const Node *node);

// NULL if every node is well formed and every result matches its declaration. Otherwise, the first flaw.
const char *graph_flaw(const Model *model, const Graph *graph);

// An internal error if the graph has a flaw.
void graph_verify(const Model *model, const Graph *graph);
