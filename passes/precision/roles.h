// What each float of a graph stands for, which tells whether rounding it could do harm.
//
// An activation comes from a narrow product, so it has that product's error already, and rounding it adds about as much
// again. Data has no such error, and may need every bit: think of coordinates, positions and counts. So the sum of the
// two is data, while their product is an activation.
#pragma once

#include "ir/model.h"

// In the order in which they prevail in a sum.
typedef enum {
    CONTENT_NEUTRAL, // weights, statistics, masks and small constants, which take on the content of what they meet
    CONTENT_ACTIVATION,
    CONTENT_DATA,
} Content;

typedef struct {
    Content content;
    bool learned;     // a weight's value reaches it, through floats alone
    bool varies;      // with the inputs or the random numbers
    bool is_narrowed; // it is a product that takes narrow operands
} Role;

// The roles in one graph: an entry's, or the body of one run of a loop.
typedef struct Roles {
    const Graph *graph;
    const Node *loop; // the first result of that run, or NULL for an entry
    Part loop_part;
    Role *of;              // by id, as are the next two
    Node **leaders;        // see scan_find_leaders
    struct Roles **bodies; // of each leader
} Roles;

const Roles *find_roles(const Model *model, const Graph *graph);

// A body's nodes belong to their loop's part of the step.
Part roles_part(const Roles *roles, const Node *node);

bool node_is_product(const Node *node);
// Whether the product multiplies that operand, rather than masks or scales with it.
bool product_multiplies(const Node *product, int operand);
// Whether it is one of the parts of attention that give sums for other ops to use, which stay f32.
bool product_gives_statistics(const Node *product);

// It is made of weights and constants alone.
static inline bool role_is_weight(Role role) {
    return role.learned && !role.varies;
}
