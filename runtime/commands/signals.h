// Ctrl-C, SIGTERM, a closed terminal and a scheduler's warnings, for the commands that have something to finish first.
// This is the runtime's only global state.
#pragma once

#include <stdbool.h>

// From now on those signals only ask the command to stop. A second Ctrl-C or SIGTERM, over a second after the
// first, ends the process at once.
void catch_stop_signals(void);

bool stop_requested(void);
