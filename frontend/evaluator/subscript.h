// What subscripts select, for reading it (subscript.c) and for changing it (set_item.c).
#pragma once

#include "frontend/evaluator/evaluator.h"

// What a slice or an integer keeps of an axis.
typedef struct {
    int axis;
    bool from_end; // `start` counts along the reversed axis
    Dim start, length;
    int64_t stride;
} Cut;

typedef struct {
    int axis;     // of the view; for a mask, the first that it covers
    Node *tensor; // i32 indices, or a bool mask
} TensorSubscript;

typedef struct {
    Cut cuts[MAX_RANK];
    int cut_count;
    Node *part;                        // the tensor after the cuts, with all its axes
    Node *view;                        // the same elements, without the axes of integers and with those of `none`
    TensorSubscript tensors[MAX_RANK]; // which choose among the view's elements. A mask is the only one.
    int tensor_count;
} Selection;

// Works out the subscripts of `index`, for the tensor x.
Selection subscript_select(Evaluator *ev, Scope *scope, Node *x, const Syntax *index);
bool subscript_has_mask(const Selection *selection);
Value subscript_read(Evaluator *ev, const Selection *selection);
// What the selection's i32 subscripts choose in its view, as std/indexing.dl describes it.
Value subscript_places(Evaluator *ev, const Selection *selection);

// The item that the one subscript of `index` names, counted from the start.
int subscript_list_position(Evaluator *ev, Scope *scope, const List *list, const Syntax *index);
