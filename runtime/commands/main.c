// Where every executable starts.
#include <errno.h>
#include <signal.h>
#include <string.h>

#include "common/base/file.h"
#include "common/macros.h"
#include "runtime/commands/commands.h"
#include "runtime/commands/help.h"
#include "runtime/commands/notices.h"
#include "runtime/data/writers/predictions.h"
#include "runtime/job/outputs.h"
#include "runtime/job/ranks.h"
#include "runtime/processor/processor.h"
#include "runtime/ranks/threads.h"
#include "runtime/terminal/signals.h"

enum { DEFAULT_TIMEOUT_SECONDS = 600, MAX_GPUS = 64 };

// With a group, a failure ends the whole job here, since closing a device might wait for the other ranks.
static bool run_command(const DlcProgram *program, const Arguments *arguments, Group *group, Error *error) {
    static bool (*const COMMANDS[COMMAND_COUNT])(Job *, Error *) = {
        [COMMAND_FIT] = command_fit,           [COMMAND_EVAL] = command_eval, [COMMAND_PREDICT] = command_predict,
        [COMMAND_GENERATE] = command_generate, [COMMAND_PLAN] = command_plan,
    };
    Job job;
    bool ok = job_open(&job, program, arguments, group, group_rank(group) ? NULL : stderr, error) &&
              COMMANDS[arguments->command](&job, error) && group_barrier(group, error);
    if (!ok && group)
        group_fail(group, error);
    if (ok && job.profile && job_leads(&job))
        profile_print(job.profile, arguments->json || predictions_are_piped(arguments->out) ? stderr : stdout);
    job_close(&job);
    if (group)
        group->methods->close(group);
    return ok;
}

typedef struct {
    const DlcProgram *program;
    const Arguments *arguments;
    int numbers[MAX_GPUS], count;
} GpuTeam;

static void run_on_gpu(Group *group, void *context) {
    const GpuTeam *team = context;
    Arguments arguments = *team->arguments;
    Error error;
    char device[32];
    snprintf(device, sizeof device, "cuda:%d", team->numbers[group->rank]);
    arguments.device = device;
    run_command(team->program, &arguments, group, &error);
}

// The ranks are a launcher's processes, or else a thread for each GPU that was named, or else this process alone.
static bool run_ranks(const DlcProgram *program, const Arguments *arguments, Error *error) {
    double timeout = (double)(arguments->timeout != NOT_GIVEN ? arguments->timeout : DEFAULT_TIMEOUT_SECONDS);
    Group *group = NULL;
    GpuTeam team = {.program = program, .arguments = arguments};
#if DLC_HAVE_CUDA
    cuda_set_nccl_defaults();
#endif
    if (!arguments->alone && !join_launched_job(program, timeout, &group, error))
        return false;
#if DLC_HAVE_CUDA
    if (!group && program->cuda && names_several_gpus(arguments->device) &&
        !cuda_list_devices(program, arguments->device, team.numbers, MAX_GPUS, &team.count, error))
        return false;
#endif
    return team.count > 1 ? run_on_threads(team.count, timeout, run_on_gpu, &team, error)
                          : run_command(program, arguments, group, error);
}

static void print_information(const Arguments *arguments) {
    if (arguments->help)
        print_help(&dlc_program, arguments, program_invocation_short_name);
    else if (arguments->version)
        print_version(&dlc_program);
    else
        print_notices(stdout, "executable");
}

// Only what runs the program's code asks for a processor that can, so all else works on any.
static bool run(Arguments *arguments, Error *error) {
    if (arguments_only_print(arguments)) {
        print_information(arguments);
        return true;
    }
    if (arguments->command == COMMAND_EXPORT)
        return command_export(arguments, error);
    if (!list_replaced_files(arguments, &arguments->data_options.files.replaced, error))
        return false;
    if (arguments->command == COMMAND_CURVES)
        return command_curves(arguments, error);
    DlcProgram program;
    return processor_select(&program, error) && run_ranks(&program, arguments, error);
}

static bool flush_results(Error *error) {
    return (fflush(stdout) == 0 && !ferror(stdout)) || FAIL_ERRNO(error, "cannot write the result");
}

int main(int argc, char **argv) {
    // A closed pipe or a limit on file size is then an error like any other, and no run is lost to one.
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    allow_catching_signals();
    occupy_standard_streams();
    Arguments arguments;
    Error error = {0};
    bool ok = arguments_parse(&arguments, &dlc_program, argc, argv, &error) && run(&arguments, &error) &&
              flush_results(&error);
    arguments_free(&arguments);
    if (ok)
        return 0;
    fprintf(stderr, "error: %s\n", error.message);
    if (error.cause == ERROR_USAGE)
        fprintf(stderr, "See %s --help.\n", program_invocation_name);
    return error_status(&error);
}
