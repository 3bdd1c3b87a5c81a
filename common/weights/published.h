// What the weights of a Hugging Face folder need no flags for: the name of the model's wrapper, buffers that older
// versions saved, and heads that only one side has. The rest, the backbone, must match.
#pragma once

#include "common/weights/matcher.h"

// Sets matcher->wrappers for each published source that has no --map-prefix.
bool find_wrappers(Matcher *matcher, Error *error);

// A constant that transformers once saved beside the weights, and now computes.
bool is_stale_buffer(const StoredTensor *tensor);

// Whether a tensor fails to suit its state only because it scores another number of classes.
bool scores_other_classes(const DlcState *state, const StoredTensor *tensor);

// For a tensor that the program lacks: the name of its head, if the program has nothing of that. Otherwise empty.
Span unused_head_of(const Matcher *matcher, const UnknownTensor *unknown);

// For a state that no file has: the name of its layer, if that is the program's own addition. Otherwise empty.
// Such a layer is a head, or hangs on a layer that was loaded, as adapters do.
Span new_layer_of(const Matcher *matcher, int64_t state);
