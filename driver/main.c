#include "codegen/cuda/cuda.h"
#include "codegen/link/link.h"
#include "common/base/file.h"
#include "driver/compile.h"
#include "driver/import_command.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

enum { STATUS_DONE, STATUS_ERROR, STATUS_USAGE };

static void print_version(Arena *arena) {
    const char *why_no_cuda = cuda_why_absent();
    printf("dlc %s\nCPU targets: %s\n", DLC_VERSION, link_architectures(arena));
    printf("CUDA: %s\n", why_no_cuda ? arena_format(arena, "no (%s)", why_no_cuda) : "yes");
    printf("MPI: %s\n", DLC_HAVE_MPI ? "yes" : "no (dlc was built without Open MPI's header)");
}

static int run(Arena *arena, int count, char **words) {
    if (is_import_command(count, words))
        return run_import_command(arena, count - 1, words + 1);
    Options options;
    if (!options_parse(arena, &options, count, words)) {
        fputs("usage: dlc MODEL.dl -o EXE [OPTION]...   (dlc --help lists the options)\n", stderr);
        return STATUS_USAGE;
    }
    if (options.help)
        options_print_help(stdout);
    else if (options.version)
        print_version(arena);
    else if (!compile(arena, &options))
        return STATUS_ERROR;
    if (fflush(stdout) == 0 && !ferror(stdout))
        return STATUS_DONE;
    report(SEVERITY_ERROR, (Location){0}, "cannot write to standard output: %s", strerror(errno));
    return STATUS_ERROR;
}

int main(int count, char **words) {
    signal(SIGCHLD, SIG_DFL); // if it were left ignored, the linker's exit status would be lost
    signal(SIGXFSZ, SIG_IGN); // a limit on file size is then an error like any other
    occupy_standard_streams();
    Arena *arena = arena_create();
    int status = run(arena, count, words);
    arena_destroy(arena);
    return status;
}
