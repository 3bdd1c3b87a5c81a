// Chooses the way and the rows with which a workload fits a device's memory.
#pragma once

#include "runtime/planning/room.h"

// Whether a training step can be taken in micro-batches.
bool session_can_split(const Session *session);

// The rows of a run of evaluation or prediction, where no limit makes them fewer.
int64_t unsplit_rows(const Session *session, const Workload *workload);

// Plans for whole batches or, if they exceed the session's limit and can be split, for the largest parts that do not.
// The plan may still be too large. Call plan_free whatever the result.
bool plan_workload(const Session *session, const Workload *workload, MemoryPlan *plan, Error *error);

// Makes every rank's plan take the same way and the same rows, though their machines may differ. All must call it.
bool agree_on_plan(const Session *session, const Workload *workload, MemoryPlan *plan, Error *error);

// The largest batch size that fits without being split, and that the ranks share equally; or 0.
bool find_largest_batch(const Session *session, const Workload *workload, int64_t *batch_size, Error *error);
