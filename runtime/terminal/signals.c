#include "runtime/terminal/signals.h"

#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/macros.h"
#include "runtime/terminal/watcher.h"

static atomic_bool is_requested;
static atomic_llong insisted_at; // in milliseconds, or 0

static void request_stop(UNUSED int number) {
    atomic_store(&is_requested, true);
}

// Launchers often send a signal both to a process and to its group, and that must count once.
static void insist_on_stop(int number) {
    enum { ECHO_MILLISECONDS = 1000 };
    long long now = (long long)(1000 * clock_seconds()) + 1, first = 0;
    request_stop(number);
    bool is_first = atomic_compare_exchange_strong(&insisted_at, &first, now);
    if (!is_first && now - first > ECHO_MILLISECONDS) {
        signal(number, SIG_DFL);
        raise(number);
    }
}

static void install_handlers(void) {
    struct sigaction insisting = {.sa_handler = insist_on_stop, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &insisting, NULL);
    sigaction(SIGTERM, &insisting, NULL);
    static const int WARNINGS[] = {SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU};
    struct sigaction requesting = {.sa_handler = request_stop, .sa_flags = SA_RESTART}, before;
    for (int i = 0; i < COUNT_OF(WARNINGS); i++)
        if (sigaction(WARNINGS[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL) // nohup's choice stands
            sigaction(WARNINGS[i], &requesting, NULL);
}

static void (*catcher)(void); // so that a library does not even link the handlers

void allow_catching_signals(void) {
    catcher = install_handlers;
}

void catch_stop_signals(void) {
    if (catcher)
        catcher();
}

bool stop_requested(void) {
    return thread_watcher ? thread_watcher->wants_stop : atomic_load(&is_requested);
}
