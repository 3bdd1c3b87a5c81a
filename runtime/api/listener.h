// Turns what a command would show on a terminal into events for the caller.
#pragma once

#include "common/abi/dlc_api.h"
#include "common/base/error.h"
#include "runtime/c_locale.h"
#include "runtime/terminal/watcher.h"

typedef struct {
    Watcher watcher;
    const dlc_call *call;
    locale_t callers_locale;
    char line[ERROR_CAPACITY]; // the start of a message
    size_t length;
} Listener;

// Between these two, the call hears all that its thread writes to `stderr`, and the thread has the locale "C"
// whenever it is not in the caller's code.
void listener_begin(Listener *listener, const dlc_call *call);
void listener_end(Listener *listener);
