// What the checks for slips share.
#pragma once

#include "frontend/evaluator/slips.h"

// What a tensor is computed from, as a set.
typedef enum { FROM_INPUTS = 1, FROM_WEIGHTS = 2 } Ancestry;

// An elementwise op in which two operands of different ranks pair every row with every other.
typedef struct {
    Location at;
    const Node *column, *row; // such as [batch, 1] and [batch]
    const Node *stretched;    // the column, broadcast to the result's shape
    bool intended;
} Crossing;

struct Slips {
    Arena *arena;
    Map warned;                    // by place
    VEC(Rebinding *) rebindings;   // one for each target in the source, however often it runs
    Map rebindings_by_target;      // the same
    Map updated_buffers;           // by the place of the declaration
    VEC(Crossing) crossings;       // in this run
    VEC(unsigned char) ancestries; // in this run: by node, as far as asked
};

// Reports a warning, unless that place has had one.
void slips_warn(Evaluator *ev, Location at, const char *format, ...) __attribute__((format(printf, 3, 4)));

// A set of Ancestry.
unsigned slips_ancestry(Evaluator *ev, const Node *node);

// The tensor itself, if this is a metric's view of it.
const Node *slips_unjoined(const Node *node);

// Whether a loop is in progress. Its first or last turn may well be a degenerate case of sound code.
bool slips_in_loop(const Evaluator *ev);

void slips_report_crossings(Evaluator *ev);
void slips_report_rebindings(Evaluator *training);
void slips_report_stray_settings(Evaluator *training);
