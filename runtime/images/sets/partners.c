#include "runtime/images/sets/partners.h"

#include "common/macros.h"

#include <stdlib.h>
#include <strings.h>

static const char *const MASK_WORDS[] = {"mask",        "masks",    "label",        "labels", "gt",
                                         "groundtruth", "seg",      "segmentation", "ann",    "annotation",
                                         "trimap",      "labelIds", "lab",          NULL};
static const char *const OTHER_ROLE_WORDS[] = {"image", "img", "rgb", "input",  "photo",    "sat",         "jpg",
                                               "jpeg",  "png", "L",   "gtFine", "gtCoarse", "leftImg8bit", NULL};

const char *image_column_of(const Target *target) {
    return target->wanted_columns ? target->wanted_columns : target->reader->columns[0];
}

static bool is_separator(char c) {
    return c != '\0' && strchr("_-. ", c);
}

// Takes a whole word, and the separators beside it, off either end. Something is always left.
static bool strip_word(Span *key, const char *word) {
    int64_t length = (int64_t)strlen(word), left = key->length - length;
    Span rest;
    if (left <= 0)
        return false;
    if (strncasecmp(key->text + left, word, length) == 0 && !ascii_is_letter(key->text[left - 1])) {
        rest = (Span){key->text, left};
        while (rest.length > 0 && is_separator(rest.text[rest.length - 1]))
            rest.length--;
    } else if (strncasecmp(key->text, word, length) == 0 && !ascii_is_letter(key->text[length])) {
        rest = (Span){key->text + length, left};
        while (rest.length > 0 && is_separator(*rest.text))
            rest = (Span){rest.text + 1, rest.length - 1};
    } else {
        return false;
    }
    if (rest.length > 0)
        *key = rest;
    return rest.length > 0;
}

static bool strip_one_of(Span *key, const char *const *words) {
    while (*words && !strip_word(key, *words))
        words++;
    return *words != NULL;
}

static bool strip_mask_word(const Dataset *dataset, Span *key) {
    for (int64_t i = 0; i < dataset->request.input_count; i++)
        if (input_is_label_image(&dataset->request, i) && strip_word(key, image_column_of(&dataset->targets[i])))
            return true;
    return strip_one_of(key, MASK_WORDS);
}

static Partner describe_file(const Dataset *dataset, const char *path) {
    Partner file = {path, .key = path_stem(path)};
    for (bool has_stripped = true; has_stripped;) {
        has_stripped = strip_mask_word(dataset, &file.key);
        file.names_mask |= has_stripped;
        has_stripped = has_stripped || strip_one_of(&file.key, OTHER_ROLE_WORDS);
    }
    return file;
}

static int compare_partners(const void *a, const void *b) {
    const Partner *first = a, *second = b;
    int order = span_compare(first->key, second->key);
    return order ? order : strcmp(first->path, second->path);
}

bool partners_open(Partners *partners, const Dataset *dataset, const Names *paths, Error *error) {
    *partners = (Partners){dataset, .items = allocate(paths->count, sizeof(Partner), error)};
    if (!partners->items)
        return false;
    for (; partners->count < paths->count; partners->count++)
        partners->items[partners->count] = describe_file(dataset, paths->items[partners->count]);
    qsort(partners->items, partners->count, sizeof(Partner), compare_partners);
    return true;
}

void partners_close(Partners *partners) {
    free(partners->items);
    *partners = (Partners){0};
}

Partner *partners_with_key(const Partners *partners, const char *path, int64_t *count) {
    Span key = describe_file(partners->dataset, path).key;
    int64_t first = 0;
    for (int64_t end = partners->count; first < end;) {
        int64_t middle = (first + end) / 2;
        if (span_compare(partners->items[middle].key, key) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    *count = 0;
    while (first + *count < partners->count && span_equal(partners->items[first + *count].key, key))
        ++*count;
    return partners->items + first;
}

// The name of the folder that a file is in, as far as its path shows that.
static Span folder_name(const char *path) {
    const char *end = strrchr(path, '/');
    if (!end)
        return span_of("");
    const char *slash = memrchr(path, '/', end - path);
    return span_between(slash ? slash + 1 : path, end);
}

static int rate_match(const Partner *partner, const char *path, const char *column) {
    Span stem = path_stem(partner->path);
    return 4 * span_equal(folder_name(partner->path), folder_name(path)) + 2 * (strcasestr(stem.text, column) != NULL) +
           span_equal(stem, path_stem(path));
}

bool partners_take(Partners *partners, const char *path, const char *column, Partner **partner, Error *error) {
    int64_t count;
    Partner *first = partners_with_key(partners, path, &count), *best = NULL, *rival = NULL;
    for (Partner *each = first; each < first + count; each++) {
        int lead = best ? rate_match(each, path, column) - rate_match(best, path, column) : 1;
        if (lead > 0) {
            best = each;
            rival = NULL;
        } else if (lead == 0) {
            rival = each;
        }
    }
    *partner = best;
    if (rival)
        return FAIL(error, "both %s and %s could go with %s", best->path, rival->path, path);
    if (best && best->is_taken && !span_equal(path_stem(best->path), path_stem(path)) && partners->takes_once)
        return FAIL(error, "%s has no partner of its own, since another file goes with %s", path, best->path);
    if (best)
        best->is_taken = true;
    return true;
}

// What follows the key in a file's stem.
static Span suffix_of(const Partner *partner) {
    return span_between(span_end(partner->key), span_end(path_stem(partner->path)));
}

int64_t partners_count_spare(const Partners *partners, const char **first) {
    const Partner *end = partners->items + partners->count, *taken = partners->items;
    while (taken < end && !taken->is_taken)
        taken++;
    int64_t count = 0;
    for (const Partner *each = partners->items; each < end; each++)
        if (!each->is_taken && (taken == end || span_equal(suffix_of(each), suffix_of(taken))) && count++ == 0)
            *first = each->path;
    return count;
}
