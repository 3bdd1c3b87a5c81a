// Finds the known name that a mistaken one most likely means.
#pragma once

typedef struct {
    const char *written, *nearest; // `nearest` stays NULL until a candidate is near enough
    int distance;
} Suggestion;

void suggestion_consider(Suggestion *suggestion, const char *candidate);
