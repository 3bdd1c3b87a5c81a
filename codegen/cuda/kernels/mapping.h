// Chooses how a kernel's loops are spread over threads, so that neighbouring threads touch neighbouring memory.
#pragma once

#include "codegen/cuda/kernels/call.h"

typedef enum {
    MAPPING_TEAMS,   // each parallel point has a team of threads, often of one, who share its stages' points
    MAPPING_TILES,   // a transposition: blocks take square tiles of two loops, and turn them in shared memory
    MAPPING_ATOMICS, // a scatter of integers: a thread for each update
    MAPPING_OWNERS,  // a scatter of floats: each block looks at all the updates, and carries out those that it owns
} MappingKind;

enum { MAX_UNROLLED_STEPS = 16, MAX_TURNED_ACCESSES = 5 };

typedef struct {
    MappingKind kind;
    int threads; // in a block

    int team;             // a power of two
    bool team_is_strided; // neighbouring threads take neighbouring parallel points, rather than share one
    int lane_loop;        // the parallel loop of which a thread takes `lane_count` points, or NO_LOOP
    bool stage_lanes;     // instead, it does so in each stage whose innermost loop allows it
    int lane_count;

    int across;      // for tiles and owners: the loop that runs across a warp, or NO_LOOP
    int turned_loop; // the tile's other loop
    int owners;      // a power of two
} Mapping;

Mapping choose_mapping(const Call *call);

// For a member of a bundle: teams or tiles, in blocks of BLOCK_THREADS.
Mapping choose_bundled_mapping(const Call *call);

// Whether this access goes through shared memory, in a mapping of tiles.
bool is_turned(const Mapping *mapping, const Instr *instr);
