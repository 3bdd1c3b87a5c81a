// A kind of launch that has fast paths, and a plain twin that computes the same. self_check.h holds each to the twin.
//
// The kind's launch function takes the path in `launcher->path`. All paths read and write the same bindings, none
// both, and may use the workspace as they like. launch.c lists the kinds.
#pragma once

#include "runtime/cuda/launch/launch.h"

enum { SHAPE_TEXT_BYTES = 512 };

typedef struct {
    // Whether the path can run the launch at the frame's sizes. It is asked only of `gpu->fast_paths`, before each
    // launch and also during a capture, so it must queue nothing and should keep what it plans.
    bool (*offers)(const Launcher *launcher, const DlcLaunch *launch, FastPath path);
    // One line with all that decides which code runs: sizes, strides, types, alignments and options, and the number of
    // a generated function. Launches with equal lines are checked once.
    void (*describe)(const Launcher *launcher, const DlcLaunch *launch, char text[SHAPE_TEXT_BYTES]);
} Twin;

// NULL if the launch has only one way to run.
const Twin *launch_twin(const DlcEntry *entry, int64_t number);

// The first path that the GPU has, that the launch is offered and that is not barred; or else PATH_PLAIN.
FastPath choose_path(const Launcher *launcher, int64_t number);

// Queues the launch on `launcher->path`, at the frame's sizes and addresses.
bool launch_on_path(const Launcher *launcher, const DlcLaunch *launch);
