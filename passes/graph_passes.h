// The passes that every target shares, in the order in which they run. Each replaces graphs of the model, and gives
// false after reporting an error in the user's program.
#pragma once

#include "passes/pipeline.h"

// Lists, in the model, what the run-time sizes must satisfy.
bool pass_list_requirements(Model *model, const PassOptions *options);

// Lays random numbers out as the rows of the values that they meet are.
bool pass_align_draws(Model *model, const PassOptions *options);

// Rewrites the loss, and the scalars that metrics name, as metrics over all rows.
bool pass_exact_scalars(Model *model, const PassOptions *options);

// Splits the EVAL graph into what runs with each batch and the METRICS graph, and removes every JOIN.
bool pass_split_metrics(Model *model, const PassOptions *options);

// Says in the model whether evaluation and prediction can take a batch in parts.
bool pass_split_inference(Model *model, const PassOptions *options);

// Makes the VALIDATE graph, if the model keeps a moving average.
bool pass_average_weights(Model *model, const PassOptions *options);

// Folds constants and algebra, and leaves the simplifier on for the nodes that later passes make.
bool pass_simplify(Model *model, const PassOptions *options);

// Replaces every GRADIENT by the nodes that compute it.
bool pass_differentiate(Model *model, const PassOptions *options);

// Makes the entries that take a training step in micro-batches, or says in the model why there can be none.
bool pass_split_batches(Model *model, const PassOptions *options);

// Makes the entry `shard`: the training step of one among several ranks. Also lets ranks take micro-batches.
bool pass_partition(Model *model, const PassOptions *options);

// With a narrow precision: rounds the activations and the operands of products, in every entry that has any.
bool pass_set_precision(Model *model, const PassOptions *options);

// Whether a ROW_SUMS has more rows than ids, and so is never made in full.
bool row_sums_are_sparse(const Node *node, const Model *model, const PassOptions *options);

// Replaces the graph that a `generate` block names by the step that generates, with its caches. False after a message.
bool pass_derive_generation(Model *model, const PassOptions *options);
