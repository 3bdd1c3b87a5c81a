// Chooses the next token from its logits.
#pragma once

#include <stdint.h>

typedef struct {
    double temperature; // 0 takes the likeliest token
    int64_t top_k;      // only so many of the likeliest are candidates; 0 for all
    double top_p;       // and of those, the fewest that have this share of their probability
    uint64_t seed;
} Sampling;

typedef struct {
    float logit;
    int32_t token;
} Candidate;

// Which draw it is. The same seed gives a text the same tokens, whatever other texts are generated beside it.
typedef struct {
    int64_t text, position;
} Draw;

// `room` has a place for each token. Gives -1 if a logit is NaN, or if none is finite.
int32_t sample_token(const Sampling *sampling, Draw draw, const float *logits, int64_t vocabulary, Candidate *room);
