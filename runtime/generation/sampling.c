#include "runtime/generation/sampling.h"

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

// Lists the likeliest tokens in order: at least `least_count` of them, or as many as have `least_weight` if those are
// fewer. Sorting a whole vocabulary would take as long as a small model's step, so the list is widened until it will
// do.
static int64_t sort_likeliest(const Distribution *distribution, int64_t least_count, double least_weight,
                              Candidate *candidates) {
    int64_t count = 0;
    double margin = 1; // below the largest logit
    while (count < least_count && total_weight(distribution, candidates, count) < least_weight) {
        count = list_tokens_from(distribution, distribution->largest - margin, candidates);
        margin *= 2;
    }
    qsort(candidates, count, sizeof *candidates, likelier_first);
    return count;
}

// How many of the first candidates it takes to reach a weight.
static int64_t count_up_to_weight(const Distribution *distribution, const Candidate *candidates, int64_t count,
                                  double weight) {
    int64_t kept = 0;
    while (kept < count && weight > 0)
        weight -= weight_of(distribution, candidates[kept++].logit);
    return kept;
}

// Applies top-k, and then top-p to what that leaves.
static int64_t list_candidates(const Sampling *sampling, const Distribution *distribution, Candidate *candidates) {
    int64_t count = list_tokens_from(distribution, -INFINITY, candidates);
    bool has_top_k = sampling->top_k && sampling->top_k < count;
    if (!has_top_k && sampling->top_p >= 1)
        return count;
    if (has_top_k) {
        sort_likeliest(distribution, sampling->top_k, INFINITY, candidates);
        count = sampling->top_k;
    }
    double wanted = sampling->top_p * total_weight(distribution, candidates, count);
    if (!has_top_k)
        count = sort_likeliest(distribution, count, wanted, candidates);
    return count_up_to_weight(distribution, candidates, count, wanted);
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
