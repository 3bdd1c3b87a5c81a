// The instruction sets that dlc generates code for. A processor gets the highest that it has, and its own tuning.
#pragma once

#include "support/arena.h"

#include <stdbool.h>

typedef struct Processor {
    const char *name, *triple;
    const char *llvm_cpu;
    const char *features; // each between commas
    int lanes, registers;
} Processor;

// Also gives the name to tune for. NULL if the name is unknown.
const Processor *processor_find(Arena *arena, const char *name, const char **tuning);

// Whether it can start two additions of vectors beside its two multiply-adds, and gains by that. Zen 4 can too, but
// has not been timed.
bool processor_has_spare_adders(const Processor *processor, const char *tuning);

// For a message: every name that processor_find knows.
const char *processor_names(Arena *arena);
