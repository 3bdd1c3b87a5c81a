// peak_memory COMMAND...: runs a command, and then says on standard error how many bytes it had resident at most.
//
// A process starts with the peak of the one that forked it, so the parent has to be as small as this. The command gets
// no huge pages, since their number depends on the machine's settings and on what is free.
#include <spawn.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **arguments) {
    pid_t child;
    int status;
    struct rusage usage;
    if (count < 2 || prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) != 0 ||
        posix_spawnp(&child, arguments[1], NULL, NULL, arguments + 1, environ) != 0 ||
        wait4(child, &status, 0, &usage) != child) {
        fprintf(stderr, "peak_memory cannot run the command\n");
        return 1;
    }
    fprintf(stderr, "peak: %ld\n", 1024 * usage.ru_maxrss);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
