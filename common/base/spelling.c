#include "common/base/spelling.h"

#include "common/macros.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

enum { MAX_COMPARED_LENGTH = 48 };

// The fewest insertions, deletions, changes and swaps of neighbours that turn one word into the other, ignoring case.
static int edit_distance(const char *a, int a_length, const char *b, int b_length) {
    int cost[MAX_COMPARED_LENGTH + 1][MAX_COMPARED_LENGTH + 1] = {0};
    for (int i = 0; i <= a_length; i++)
        for (int j = 0; j <= b_length; j++) {
            if (!i || !j) {
                cost[i][j] = i + j;
                continue;
            }
            bool differ = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
            int best = MIN(cost[i - 1][j - 1] + differ, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            bool swapped = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
            cost[i][j] = swapped ? MIN(best, cost[i - 2][j - 2] + 1) : best;
        }
    return cost[a_length][b_length];
}

void suggestion_consider(Suggestion *suggestion, const char *candidate) {
    size_t written = strlen(suggestion->written), length = strlen(candidate);
    if (written > MAX_COMPARED_LENGTH || length > MAX_COMPARED_LENGTH)
        return;
    int distance = edit_distance(suggestion->written, (int)written, candidate, (int)length);
    if (distance <= (int)MAX(written, length) / 3 && (!suggestion->nearest || distance < suggestion->distance))
        *suggestion = (Suggestion){suggestion->written, candidate, distance};
}
