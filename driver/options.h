// dlc's command line.
#pragma once

#include "passes/pipeline.h"

#include <stdio.h>

typedef struct {
    const char *model;
    const char *output, *report; // each NULL if not asked for
    VEC(const char *) weights;   // to embed
    const char *sysroot;         // whose glibc to link with, or NULL
    VEC(const char *) defines;
    const char *cpu;
    const char *gpu_architectures; // NULL for the default
    int lanes;                     // 0 for the processor's own
    bool no_cuda, mpi, library, is_static, check, summary, fingerprint, help, version;
    PassOptions passes;
} Options;

// False after reporting wrong usage.
bool options_parse(Arena *arena, Options *options, int count, char **words);

void options_print_help(FILE *out);
