// Values gather until there are twice as many as may stay, and the worse half is then dropped.
#include "runtime/data/encoders/frequent.h"

#include "common/bytes/bytes.h"
#include "common/macros.h"

#include <stdlib.h>

static int compare_values(const void *first, const void *second) {
    const FrequentValue *a = first, *b = second;
    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    return span_compare(a->text, b->text);
}

static void keep_first(Frequent *frequent, int64_t count) {
    while (frequent->count > count)
        free((char *)frequent->values[--frequent->count].text.text);
}

void frequent_settle(Frequent *frequent) {
    if (frequent->count > 0)
        qsort(frequent->values, frequent->count, sizeof *frequent->values, compare_values);
    keep_first(frequent, frequent->most);
    if (frequent->count == frequent->most)
        frequent->least_count = frequent->values[frequent->most - 1].count;
}

bool frequent_offer(Frequent *frequent, int64_t count, Span text, Error *error) {
    FrequentValue value = {count, text};
    if (frequent->least_count > 0 && compare_values(&value, &frequent->values[frequent->most - 1]) > 0)
        return true;
    char *copy = NULL;
    if (!RESERVE(frequent->values, frequent->capacity, frequent->count + 1, error) ||
        !(copy = allocate(text.length, 1, error)))
        return false;
    value.text.text = memcpy(copy, text.text, text.length);
    frequent->values[frequent->count++] = value;
    if (frequent->count == 2 * frequent->most)
        frequent_settle(frequent);
    return true;
}

void frequent_free(Frequent *frequent) {
    keep_first(frequent, 0);
    free(frequent->values);
}
