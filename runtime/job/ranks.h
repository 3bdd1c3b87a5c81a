// What the ranks of a job settle among themselves before they start. Without a group, each of these is trivial.
#pragma once

#include "runtime/job/job.h"

// Joins the job of a launcher that started several processes, or leaves `group` NULL if none did. It fails if they
// cannot be joined, since each would then do all the work, and write the same files.
bool join_launched_job(const DlcProgram *program, double timeout_seconds, Group **group, Error *error);

// The usable cores, divided among the ranks that may run on the same ones.
bool share_cores(Group *group, int *threads, Error *error);

// Sets job->devices, and prints it as the first message.
bool announce_devices(Job *job, Error *error);

// Fails, naming a rank, unless all have the same figure. `what` completes "rank 1 has another ...".
bool check_ranks_agree(const Job *job, const char *what, int64_t figure, Error *error);
