// The base of a program with adapters: the frozen weights that it took from files. Its checkpoints leave those out, and
// have KEY_BASE instead, by which a later load knows that it was given the same ones.
#pragma once

#include "common/weights/matching.h"

// A zeroed one has no weights.
typedef struct Base {
    struct BaseWeight *weights; // by state
} Base;

// It accepts NULL.
bool base_has(const Base *base, int64_t state);
void base_free(Base *base);

bool holds_only_adapters(const WeightFile *file);

// Notes where the matched states come from. Then it compares the base with that of each file that holds only adapters,
// and warns of a difference, or fails if the request resumes.
bool base_update(Base *base, const DlcProgram *program, const WeightsRequest *request, const WeightFiles *files,
                 const Match *matches, FILE *messages, Error *error);

enum { BASE_TEXT_BYTES = 64 };

// Writes the text for KEY_BASE. False if the base has no weights.
bool base_describe(const Base *base, const DlcProgram *program, char text[BASE_TEXT_BYTES]);
