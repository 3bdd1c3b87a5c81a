// The passes over a schedule, in the order in which they run. Each changes it in place.
#pragma once

#include "passes/base/compilation.h"

// Runs each launch that frees more than it takes as soon as it can run.
void pass_order_launches(const Compilation *compilation, Schedule *schedule);

// In a shared entry, replaces the collectives by exchanges, and moves what waits for them out of the way.
void pass_bucket_exchanges(Compilation *compilation, Schedule *schedule);

// Lets a result overwrite an operand that dies with it.
void pass_reuse_in_place(const Compilation *compilation, Schedule *schedule);

// Joins independent launches into bundles, if the target takes them. It needs the lifetimes that the last pass leaves.
void pass_bundle_launches(Compilation *compilation, Schedule *schedule);

// Gives each temporary its lifetime.
void pass_plan_memory(const Compilation *compilation, Schedule *schedule);

// The temporaries, packed for this batch size as the runtime will pack them.
void memory_print(Text *out, const Schedule *schedule, int64_t batch);
