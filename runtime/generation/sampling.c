#include "runtime/generation/sampling.h"

#include "common/macros.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <xxhash.h>

typedef struct {
    const float *logits;
    int64_t vocabulary;
    double largest, temperature;
} Distribution;

// The probability, up to a common factor.
static double weight_of(const Distribution *distribution, float logit) {
    return exp((logit - distribution->largest) / distribution->temperature);
}

static double total_weight(const Distribution *distribution, const Candidate *candidates, int64_t count) {
    double total = 0;
    for (int64_t i = 0; i < count; i++)
        total += weight_of(distribution, candidates[i].logit);
    return total;
}

static int64_t list_tokens_from(const Distribution *distribution, double lowest, Candidate *candidates) {
    int64_t count = 0;
    for (int64_t token = 0; token < distribution->vocabulary; token++)
        if (distribution->logits[token] >= lowest && distribution->logits[token] > -INFINITY)
            candidates[count++] = (Candidate){distribution->logits[token], (int32_t)token};
    return count;
}

static int likelier_first(const void *first, const void *second) {
    const Candidate *a = first, *b = second;
    if (a->logit != b->logit)
        return a->logit < b->logit ? 1 : -1;
    return a->token - b->token;
}

// Sorting a whole vocabulary would take as long as a small model's step, so only the likeliest tokens are sorted.
static int64_t list_candidates(const Sampling *sampling, const Distribution *distribution, Candidate *candidates) {
    int64_t all = list_tokens_from(distribution, -INFINITY, candidates), count = 0;
    int64_t most = sampling->top_k ? MIN(sampling->top_k, all) : all;
    if (most == all && sampling->top_p >= 1)
        return all;
    double whole = most == all ? total_weight(distribution, candidates, all) : INFINITY, margin = 1;
    while (count < most && total_weight(distribution, candidates, count) < sampling->top_p * whole) {
        count = list_tokens_from(distribution, distribution->largest - margin, candidates);
        margin *= 2;
    }
    qsort(candidates, count, sizeof *candidates, likelier_first);
    count = MIN(count, most);
    double wanted = sampling->top_p * (most == all ? whole : total_weight(distribution, candidates, count));
    int64_t kept = 0;
    while (kept < count && wanted > 0)
        wanted -= weight_of(distribution, candidates[kept++].logit);
    return kept;
}

// In [0, 1).
static double uniform(uint64_t seed, Draw draw) {
    return (double)(XXH3_64bits_withSeed(&draw, sizeof draw, seed) >> 11) * 0x1p-53;
}

int32_t sample_token(const Sampling *sampling, Draw draw, const float *logits, int64_t vocabulary, Candidate *room) {
    int32_t likeliest = 0;
    for (int32_t token = 0; token < vocabulary; token++) {
        if (isnan(logits[token]))
            return -1;
        likeliest = logits[token] > logits[likeliest] ? token : likeliest;
    }
    if (!isfinite(logits[likeliest]))
        return -1;
    if (sampling->temperature == 0)
        return likeliest;
    Distribution distribution = {logits, vocabulary, logits[likeliest], sampling->temperature};
    int64_t count = list_candidates(sampling, &distribution, room);
    double left = uniform(sampling->seed, draw) * total_weight(&distribution, room, count);
    for (int64_t i = 0; i < count; i++) {
        left -= weight_of(&distribution, room[i].logit);
        if (left < 0)
            return room[i].token;
    }
    return likeliest;
}
