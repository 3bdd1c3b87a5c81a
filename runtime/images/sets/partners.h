// Pairs images with masks by name. Two names match if they are alike but for their endings, and for words at either end
// that only tell a file's role: x.jpg, x_img.png, x_mask.png and mask_x.png all have the key "x".
#pragma once

#include "runtime/data/loading/loading.h"
#include "runtime/images/sets/listing.h"

typedef struct {
    const char *path;
    Span key;
    bool names_mask; // it has a word such as "mask"
    bool is_taken;
} Partner;

// Files among which partners are found.
typedef struct {
    const Dataset *dataset; // whose label images' columns are role words too
    Partner *items;         // by key
    int64_t count;
    bool takes_once; // no file is looked up twice, so a partner that is taken again is another's
} Partners;

// The column that an input with an image reader reads.
const char *image_column_of(const Target *target);

// The paths must outlive the result. Call partners_close whatever the result.
bool partners_open(Partners *partners, const Dataset *dataset, const Names *paths, Error *error);
void partners_close(Partners *partners);

// The first of those with the key of a path, and how many have it.
Partner *partners_with_key(const Partners *partners, const char *path, int64_t *count);

// Gives a file's partner, or NULL if it has none. Where several match, one in a folder of the same name is best, then
// one with `column` in its name, and then one with the very same stem. It fails if that leaves two.
bool partners_take(Partners *partners, const char *path, const char *column, Partner **partner, Error *error);

// Counts those that nothing took, and gives the first. Files with other role words than the taken ones are of another
// kind, as a map of instances beside each mask is, and do not count.
int64_t partners_count_spare(const Partners *partners, const char **first);
