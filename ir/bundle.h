// A bundle is one launch that runs several kernels of loops, none of which touches an element that another writes.
// Its arguments are theirs, with equal ones listed once.
#pragma once

#include "ir/schedule.h"

// The sizes of ranks' pieces that kernels use. Each is a parameter of their own, so a bundle has room for only a few.
enum { MOST_PIECE_SIZES = 8 };
typedef struct {
    int count; // which may exceed the room
    Dim items[MOST_PIECE_SIZES];
} PieceSizes;

typedef struct {
    Arena *arena;
    VEC(const Launch *) members;
    VEC(BundledKernel) parts;
    VEC(Argument) arguments;
    VEC(Binding) bindings;
    int instructions; // of the distinct kernels
    PieceSizes pieces;
} BundleBuilder;

// An empty bundle has room for any launch.
bool bundle_has_room(const BundleBuilder *builder, const Launch *launch, int most_arguments, int most_instructions);
void bundle_add(BundleBuilder *builder, const Launch *launch);

// Empties the builder. A single member is given back as it is; otherwise the bundle has a new kernel with this id.
Launch bundle_finish(BundleBuilder *builder, int id);

// One of its kernels, as a launch of its own without nodes.
Launch bundle_member(Arena *arena, const Launch *bundle, int number);
