// Ctrl-C, SIGTERM, a closed terminal and a scheduler's warnings, for the commands that have something to finish first.
#pragma once

#include <stdbool.h>

// For `main`. Without this, as in a library, the signals stay as they are.
void allow_catching_signals(void);

// From now on those signals only ask the command to stop. A second Ctrl-C or SIGTERM, over a second after the
// first, ends the process at once.
void catch_stop_signals(void);

bool stop_requested(void);
