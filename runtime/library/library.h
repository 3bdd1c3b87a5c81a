// What --emit library exports. dlc renames these after the model, and driver/library_header.in, from which it writes
// their header, has their contracts. There, the arrays of inputs and outputs are structs with a pointer for each.
#pragma once

#include <stdint.h>

typedef struct Library Library;

// Callers from other languages spell this out, so its fields stay as they are.
typedef struct {
    const char *device;
    int64_t batch_size;
    uint64_t seed;
    int32_t threads;
    int32_t predict_only;
} LibraryOptions;

#pragma GCC visibility push(default)
int dlc_library_create(Library **created, const LibraryOptions *options);
const char *dlc_library_error(Library *library);
int dlc_library_load(Library *library, const char *path);
int dlc_library_set_flag(Library *library, const char *name, double value);
int dlc_library_set_seed(Library *library, uint64_t seed);
int dlc_library_train_step(Library *library, int64_t rows, void *const *inputs, double *loss);
int dlc_library_predict(Library *library, int64_t rows, void *const *inputs, void *const *outputs);
int dlc_library_output_shapes(Library *library, void *const *inputs, int64_t *shapes);
int dlc_library_save(Library *library, const char *path);
void dlc_library_destroy(Library *library);
#pragma GCC visibility pop
