// From a model file to a Model.
#pragma once

#include "ir/model.h"

typedef struct {
    const char *const *defines; // each "NAME=VALUE"
    int define_count;
    bool dump_syntax;              // print the syntax tree of each of the user's files to standard output
    bool summary;                  // print the layers, with their shapes, weights and arithmetic, to standard output
    int limit_divisor;             // if positive, divides the limits on compile-time work, so that fuzzing stays quick
    const struct Library *library; // if not NULL, spares parsing it again for each of many programs
} FrontendOptions;

// Parses the file, and runs it once for training and once for evaluation. NULL after reporting an error.
Model *frontend_load(Arena *arena, const char *path, const FrontendOptions *options);

// The same for a program given as `size` bytes of text, which may not import. `name` stands for its path in messages.
Model *frontend_load_text(Arena *arena, const char *name, const char *text, size_t size,
                          const FrontendOptions *options);

// Starts a run that has the library but no program, for a caller that tries code out to learn its shapes. It reports
// nothing: an error sets the evaluator's `failure`, and leaves through its `on_error`.
struct Evaluator;
void frontend_begin_rehearsal(struct Evaluator *ev, Arena *arena, const struct Library *library);
