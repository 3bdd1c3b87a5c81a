// The buffers of ClassWeights, which `fit` fills from the training rows.
#pragma once

#include "runtime/job/job.h"

// The training set is open. Every rank counts all of its rows.
bool class_weights_fill(const Job *job, Error *error);
