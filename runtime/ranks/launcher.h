// The launcher that started this process as one of several, as its environment shows.
#pragma once

#include <stdbool.h>

typedef enum {
    LAUNCHER_NONE,
    LAUNCHER_MPI,      // mpirun, or srun with a plug-in for MPI
    LAUNCHER_SLURM,    // srun without one, which also starts tasks that are meant to be independent
    LAUNCHER_TORCHRUN, // or another that starts processes for torch.distributed
    LAUNCHER_SHELL,    // a shell within a step of several Slurm tasks, which starts only this process
} LauncherKind;

typedef struct {
    LauncherKind kind;
    const char *name;
    long processes;
} JobLauncher;

JobLauncher find_launcher(void);

// Whether Open MPI has bound this process to a core, as it does unasked in a job of one or two ranks.
bool launcher_bound_to_core(void);
