// The command line of `dlc import`, and the writing of its program.
#pragma once

#include "support/arena.h"

#include <stdbool.h>

// Whether the first word after the program's name is `import`, and no model file has that name.
bool is_import_command(int count, char **words);

// Takes the words from `import` on. Gives the exit status, after reporting any error.
int run_import_command(Arena *arena, int count, char **words);
