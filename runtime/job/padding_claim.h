// Tests what `masked` declares. A few real rows are run without padding and with plenty, and must give the same.
#pragma once

#include "runtime/job/job.h"

// Compares the outputs, the scores or the gradients, whichever the set is for. It changes no weight, and gives every
// rank the same answer by itself. A row that fails to run is left for the real run to report.
bool test_padding_claim(const Job *job, const Rows *set, Error *error);
