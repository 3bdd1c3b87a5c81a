#include "runtime/job/ranks.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/types.h"
#include "common/macros.h"
#include "runtime/cpu/cpu.h"
#include "runtime/ranks/launcher.h"

static bool refuse_lone_processes(const DlcProgram *program, JobLauncher launcher, Error *error) {
    error_format(error, "%s started %ld processes, but ", launcher.name, launcher.processes);
    if (launcher.kind == LAUNCHER_TORCHRUN)
        error_append(error,
                     "this executable cannot join its job, so each would run alone. Start it once with --device "
                     "cuda:all, or %sstart it with mpirun or srun",
                     program->mpi ? "" : "compile it with dlc --mpi and ");
    else
        error_append(error, "this executable cannot join them, so each would run alone. Compile it with dlc --mpi");
    error_append(error, ". If they are meant to be independent, add --alone");
    return false;
}

bool join_launched_job(const DlcProgram *program, UNUSED double timeout_seconds, UNUSED Group **group, Error *error) {
    JobLauncher launcher = find_launcher();
    if (launcher.kind == LAUNCHER_NONE)
        return true;
    if (launcher.kind == LAUNCHER_SHELL) {
        if (program->mpi)
            note(stderr,
                 "note: this process runs alone, in a shell within a Slurm step of %ld tasks; srun --mpi=pmix "
                 "starts ranks",
                 launcher.processes);
        return true;
    }
    if (launcher.kind == LAUNCHER_SLURM && !program->mpi) {
        note(stderr,
             "warning: this is one of %ld tasks of srun, and each runs alone; to share the work, compile with dlc "
             "--mpi and use srun --mpi=pmix. --alone silences this",
             launcher.processes);
        return true;
    }
#if DLC_HAVE_MPI
    if (program->mpi && launcher.kind != LAUNCHER_TORCHRUN)
        return mpi_join(group, launcher.processes, timeout_seconds, error);
#endif
    return refuse_lone_processes(program, launcher, error);
}

// Unless --threads asks for no more than the core gives.
static void warn_of_binding(const Job *job) {
    int64_t asked = job->arguments->threads;
    int threads = cpu_default_threads();
    if (launcher_bound_to_core() && (asked == NOT_GIVEN || asked > threads))
        note(job->messages,
             "warning: mpirun has bound each rank to one core, which runs %d thread%s at a time; mpirun "
             "--bind-to none lets the ranks share all cores",
             threads, threads == 1 ? "" : "s");
}

// An array of each rank's copy of `mine`, for free(); or NULL.
static void *from_each_rank(Group *group, const void *mine, int64_t bytes, Error *error) {
    void *all = allocate(group_size(group), bytes, error);
    if (!all || group_exchange(group, mine, all, bytes, error))
        return all;
    free(all);
    return NULL;
}

bool share_cores(Group *group, int *threads, Error *error) {
    struct {
        char machine[256];
        cpu_set_t cores;
    } mine = {0}, *all;
    gethostname(mine.machine, sizeof mine.machine - 1);
    sched_getaffinity(0, sizeof mine.cores, &mine.cores);
    if (!(all = from_each_rank(group, &mine, sizeof mine, error)))
        return false;
    int sharers = 0;
    for (int rank = 0; rank < group_size(group); rank++)
        sharers += strcmp(all[rank].machine, mine.machine) == 0 && CPU_EQUAL(&all[rank].cores, &mine.cores);
    *threads = MAX(cpu_default_threads() / MAX(sharers, 1), 1);
    free(all);
    return true;
}

bool announce_devices(Job *job, Error *error) {
    const Device *device = job->session->device;
    char(*names)[sizeof device->name] = from_each_rank(job->group, device->name, sizeof device->name, error);
    if (!names)
        return false;
    for (int rank = 0; rank < group_size(job->group); rank++) {
        size_t length = strlen(job->devices);
        if (!strstr(job->devices, names[rank]))
            snprintf(job->devices + length, sizeof job->devices - length, "%s%s", rank ? ", " : "", names[rank]);
    }
    free(names);
    int threads = job->session->options.threads;
    const char *precision = dlc_type_name(job->program->precision);
    const char *because = device->why_no_gpu ? " because " : "", *reason = device->why_no_gpu ? device->why_no_gpu : "";
    if (job->group)
        note(job->messages, "device: %s in %s%s%s; %d ranks, with %d thread%s each", job->devices, precision, because,
             reason, job->group->size, threads, threads == 1 ? "" : "s");
    else
        note(job->messages, "device: %s in %s%s%s, %d thread%s", job->devices, precision, because, reason, threads,
             threads == 1 ? "" : "s");
    if (!job->group && device->visible_gpus > 1 && !strchr(job->arguments->device, ':'))
        note(job->messages, "using 1 of %d GPUs; --device cuda:all uses them all", (int)device->visible_gpus);
    warn_of_binding(job);
    // An empty list may be a script's misspelt variable.
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible && job->program->cuda && device->main_side == SIDE_HOST && strcmp(job->arguments->device, "auto") == 0)
        note(job->messages, "no GPU is used, with CUDA_VISIBLE_DEVICES set to '%s'", visible);
    return check_ranks_agree(job, "program", (int64_t)strtoull(job->program->source_hash, NULL, 16), error) &&
           check_ranks_agree(job, "precision", job->program->precision, error) &&
           check_ranks_agree(job, "kind of device", device->main_side, error);
}

bool check_ranks_agree(const Job *job, const char *what, int64_t figure, Error *error) {
    int64_t *figures = from_each_rank(job->group, &figure, sizeof figure, error);
    bool ok = figures != NULL;
    for (int rank = 1; ok && rank < group_size(job->group); rank++)
        if (figures[rank] != figures[0])
            ok = FAIL(error,
                      "rank %d has another %s than rank 0; all must have the same command line and see the same files",
                      rank, what);
    free(figures);
    return ok;
}
