// The graph: what one entry computes, as tensor operations in an order in which they can run.
// Nodes do not change once made. A pass builds a new graph from the old one (rewrite.h).
#pragma once

#include "common/decoders/decoders.h"
#include "ir/op.h"
#include "ir/shape.h"
#include "support/diagnostic.h"
#include "support/map.h"
#include "support/vec.h"

typedef struct {
    int32_t stride[2], padding[2], dilation[2], groups;
} ConvGeometry;

// The axes of an image [n, c, h, w] as convolutions like them in memory, outermost first.
extern const int8_t CHANNELS_LAST[MAX_RANK];

// See attention.h.
typedef struct {
    uint32_t is_causal;      // a query sees no key that comes after it
    uint32_t finite_factors; // in a gradient: the factors whose NaN and infinity count as 0, for gradient/masked.h
} AttentionRules;

typedef struct Method Method; // see kernel.h
typedef struct ScanBody ScanBody;
typedef struct Repeat Repeat;

// What ops.def says that an op uses; the rest is zero. Each field has one meaning, whatever the op.
// There is no padding, so it is compared as bytes.
typedef struct {
    double number;
    const void *data;
    const ScanBody *body;
    const Repeat *repeat; // also for a COPY that must be made afresh at each of its steps
    Dim size;             // that the node depends on, but that no shape shows
    Dim start;            // of a part, within the whole
    int64_t step, dilation;
    ConvGeometry conv;
    AttentionRules attention;
    int32_t index; // which of its kind a leaf is, or which operand a gradient is for
    int32_t site;  // in the model's list
    int32_t call;  // which of the program's calls for random numbers
    int32_t inner;
    int32_t axis;
    AxisSet axes;
    int8_t order[MAX_RANK];
    bool descending, takes_maximum, masked;

    // What one pass tells those that follow. None changes a value that is read.
    bool keeps_order;  // a CONTRACT's result lies in the order of its axes, whatever its readers would like
    bool any_order;    // a COPY only fills its place in a concatenation, whose order it takes
    bool alone;        // a COPY gets a kernel of its own
    bool is_remainder; // a SLICE takes the few elements that another leaves, so the two are as good as one reader
    bool only_fills;   // a SCATTER only sets its targets to a constant. The rest of its base is never written or read.
    int32_t version;   // nodes that differ only in this stay apart, which is how a value is recomputed
    int32_t serial;    // likewise, for a node that must have memory that nothing shares
    const Method *method; // how the target computes a CONTRACT, or NULL for plain sums
} Attributes;

typedef enum { PLACE_ANY, PLACE_HOST, PLACE_GPU } Place;
typedef enum { PART_FORWARD, PART_BACKWARD, PART_UPDATE } Part;

// Where a node came from. Nodes that a pass derives from it inherit this.
typedef struct {
    Location at; // in the user's files: for library code, the user's call
    Place place; // from `on cpu` and `on gpu`, until placement decides the rest
    Part part;
    bool sharded; // in a shared entry: `batch` counts this rank's rows, rather than all ranks'
} Origin;

// Whether they are on one device, and on the same rows.
static inline bool origins_run_together(Origin a, Origin b) {
    return a.place == b.place && a.sharded == b.sharded;
}

typedef struct Node Node;
struct Node {
    int id; // its position in the graph
    Op op;
    Type type;
    int operand_count;
    Node **operands;
    Shape shape;
    Attributes attr;
    Origin origin;
    const char *name;     // the first name that the user bound to it, or NULL
    const Repeat *repeat; // the innermost loop that it is in, or NULL: see repeat.h
};

typedef enum {
    RESULT_LOSS = DLC_RESULT_LOSS,
    RESULT_OUTPUT = DLC_RESULT_OUTPUT,
    RESULT_PARTIAL = DLC_RESULT_PARTIAL,
    RESULT_METRIC = DLC_RESULT_METRIC,
    RESULT_LOGITS = DLC_RESULT_LOGITS,
    RESULT_RATE = DLC_RESULT_RATE,
    RESULT_STATE, // the state's value once the entry has ended; at most one for each state
} ResultRole;

typedef struct {
    ResultRole role;
    int index; // into the model's list for that role
    Node *node;
} Result;

typedef struct Graph {
    Arena *arena;
    VEC(Node *) nodes;
    VEC(Result) results;
    Origin origin; // given to each new node
    Map unique;    // equal nodes in one place are made once
    // If set, sees each node before it is added, and may give an equivalent one instead of NULL.
    Node *(*simplifier)(struct Graph *graph, const Node *proposed);
} Graph;

Graph *graph_create(Arena *arena);

// Adds a node like `proposed` (its op, type, shape, operands and attributes), or finds an equal one.
Node *graph_add(Graph *graph, const Node *proposed);
void graph_add_result(Graph *graph, ResultRole role, int index, Node *node);

// How many operands and results refer to each node, by id.
int *graph_count_uses(const Graph *graph);

// Which nodes some result needs, by id.
bool *graph_find_live(const Graph *graph);

// Drops the nodes that no result needs, and numbers the rest afresh. Pointers to the rest stay good.
void graph_prune(Graph *graph);

// The bytes of the node's value.
Dim node_bytes(const Node *node);
// Whether it is a CONSTANT of that value.
bool node_is_number(const Node *node, double number);
bool node_has_rows(const Node *node);
// Whether it is a SIZE that counts rows.
bool node_counts_rows(const Node *node);
// Whether its shape, or its value as a SIZE, has a declared size.
bool node_is_ragged(const Node *node);
// Whether the node makes a value whole from the ranks' pieces. A schedule keeps that only while it is in use, and may
// gather it again, so it costs no memory between its uses.
bool node_gathers_pieces(const Node *node);
// The operand that can lie outside the op's domain, or NULL: see OpRestricted.
const Node *node_restricted_operand(const Node *node);
// Whether a gradient passes from the node to that operand.
bool node_passes_gradient(const Node *node, int operand);
// The axes of that operand along which the node moves or combines elements.
AxisSet node_reach(const Node *node, int operand);
// The multiplications that a contraction, a convolution or attention takes at this batch size. 0 for any other op.
double node_multiplications(const Node *node, int64_t batch);
// The first node that is not a view.
const Node *view_base(const Node *node);

// The shape of CONV's result. A side is 0 if the kernel does not fit.
Shape conv_result_shape(const Shape *x, const Shape *weight, ConvGeometry geometry);

// What a decoder's node does with each row.
Decoder node_decoder(const Node *node);
