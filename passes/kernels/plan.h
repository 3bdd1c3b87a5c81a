// From a graph to a schedule. Four steps fill in a plan for each node:
//
//   layout.c    the order of its axes in memory
//   storage.c   whether it is stored, or computed again by each kernel that reads it
//   fuse.c      which stored nodes share a kernel, and the order of those groups
//   lower.c     each group's kernel and buffers
#pragma once

#include "passes/base/compilation.h"

// Axes from the outermost in memory to the innermost.
typedef struct {
    int8_t axes[MAX_RANK];
} AxisOrder;

// Something in memory that a stored node reads, through the nodes that are not stored.
typedef struct {
    const Node *node;
    bool direct;              // only through ops that keep axes whole, so that `axis_in_reader` holds
    AxisOrder axis_in_reader; // for each of its axes whose size is not 1
} Source;

typedef struct Group Group;

typedef struct {
    AxisOrder order;

    bool stored;
    int cost;               // of one element, with the unstored nodes that it reads
    const Node *container;  // the concatenation, scatter or tape inside whose memory it lies, or NULL
    Dim start_in_container; // along the concatenation's axis
    const Node *lies_in;    // a COPY of it, in whose memory it is computed and read, or NULL
    const Result *result;   // that it is, or NULL

    VEC(Source) sources;
    int readers; // the sources that name it
    Group *group;
    AxisOrder slots; // the group's axis for each of its domain's axes whose size is not 1
    bool per_row;    // its domain is the group's without the reduced axes
    bool escapes;    // something outside its group needs it
} NodePlan;

// The stored nodes of one kernel.
struct Group {
    VEC(const Node *) members; // each after those that it reads
    Shape domain;              // no axis has size 1; outermost first
    AxisSet reduced;
    const char *why_apart;

    // For the fusion pass's own use.
    VEC(Group *) needs;
    int position, cost, operands, visit;
    bool assigns_state;
};

typedef struct {
    Compilation *compilation;
    const Entry *entry;
    const Graph *graph;
    NodePlan *nodes;     // by id
    VEC(Group *) groups; // in an order in which they can run
    Schedule *schedule;
} Plan;

void choose_layouts(Plan *plan);
void choose_storage(Plan *plan);
void fuse(Plan *plan);
Schedule *lower_groups(const Plan *plan);

// A line for each stored node, with its order and its container.
void layouts_print(Text *out, const Plan *plan);

static inline NodePlan *plan_of(const Plan *plan, const Node *node) {
    return &plan->nodes[node->id];
}

// Whether the node is a leaf whose elements are in a buffer.
bool leaf_in_memory(const Node *node);
// Whether the node is a COPY or a SCATTER into a state's buffer.
bool assigns_state(const Plan *plan, const Node *node);

// The points that computing a stored node visits, and the axes along which it combines them.
typedef struct {
    Shape shape;
    AxisSet reduced;
    AxisOrder order;
} Domain;

Domain domain_of(const Plan *plan, const Node *node);
// Whether it has many points, but combines them into too few results to occupy the threads. That is left where a
// reduction cannot be split: along `batch`, or in a search, a scan or a scatter.
bool domain_is_serial(const Plan *plan, const Domain *domain);
