#include "runtime/ranks/launcher.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_RANKS_BOUND_TO_CORES = 2 };

static long number_in(const char *variable) {
    const char *value = getenv(variable);
    return value ? strtol(value, NULL, 10) : 0;
}

static bool is_slurm_task(void) {
    char path[64], name[32] = "";
    snprintf(path, sizeof path, "/proc/%d/comm", (int)getppid());
    FILE *file = fopen(path, "re");
    bool is_read = file && fgets(name, sizeof name, file);
    if (file)
        fclose(file);
    return is_read && strcmp(name, "slurmstepd\n") == 0;
}

// `srun --pty bash` gives its shell all the variables of task 0, and so does whatever the shell starts.
static JobLauncher find_in_slurm_step(long tasks) {
    bool is_interactive = getenv("SLURM_PTY_PORT") != NULL, has_plug_in = getenv("PMIX_RANK") || getenv("PMI_SIZE");
    bool is_one_of_several = is_slurm_task() || number_in("SLURM_PROCID") > 0 || (has_plug_in && !is_interactive);
    if (!is_one_of_several)
        return (JobLauncher){LAUNCHER_SHELL, "srun", tasks};
    return (JobLauncher){has_plug_in ? LAUNCHER_MPI : LAUNCHER_SLURM, "srun", tasks};
}

// Launchers may run within each other, so the innermost comes first.
JobLauncher find_launcher(void) {
    if (number_in("WORLD_SIZE") > 1 && getenv("TORCHELASTIC_RUN_ID"))
        return (JobLauncher){LAUNCHER_TORCHRUN, "torchrun", number_in("WORLD_SIZE")};
    if (getenv("OMPI_COMM_WORLD_SIZE")) {
        long ranks = number_in("OMPI_COMM_WORLD_SIZE");
        return (JobLauncher){ranks > 1 ? LAUNCHER_MPI : LAUNCHER_NONE, "mpirun", ranks};
    }
    if (number_in("SLURM_STEP_NUM_TASKS") > 1)
        return find_in_slurm_step(number_in("SLURM_STEP_NUM_TASKS"));
    if (number_in("PMI_SIZE") > 1)
        return (JobLauncher){LAUNCHER_MPI, "mpiexec", number_in("PMI_SIZE")};
    if (number_in("WORLD_SIZE") > 1 && getenv("RANK"))
        return (JobLauncher){LAUNCHER_TORCHRUN, "a launcher like torchrun", number_in("WORLD_SIZE")};
    return (JobLauncher){.kind = LAUNCHER_NONE};
}

bool launcher_bound_to_core(void) {
    cpu_set_t allowed;
    return number_in("OMPI_MCA_orte_bound_at_launch") &&
           number_in("OMPI_COMM_WORLD_SIZE") <= MOST_RANKS_BOUND_TO_CORES &&
           sched_getaffinity(0, sizeof allowed, &allowed) == 0 && CPU_COUNT(&allowed) < sysconf(_SC_NPROCESSORS_ONLN);
}
