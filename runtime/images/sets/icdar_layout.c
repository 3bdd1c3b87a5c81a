// ICDAR's archives unpack side by side, and the training and the test set both have a gt_img_1.txt. So a folder nearby
// counts only if it has no images of its own and is not named for another split, and it must be the only such one.
#include "common/base/file.h"
#include "common/macros.h"
#include "runtime/images/sets/nearby.h"
#include "runtime/images/sets/sources.h"

#include <stdlib.h>

typedef struct {
    const char *truth_name; // of the first image
    int split;
    char *best, *rival; // folders that have that file, and are equally likely
    bool best_names_split;
} Search;

char *icdar_truth_name(const char *image, Error *error) {
    Span stem = path_stem(image);
    return allocate_text(error, "gt_%.*s.txt", (int)stem.length, stem.text);
}

bool is_icdar_truth_name(const char *name) {
    return strncmp(name, "gt_", 3) == 0 && has_suffix(name, ".txt");
}

Span icdar_image_stem(const char *truth_name) {
    return span_between(truth_name + strlen("gt_"), truth_name + strlen(truth_name) - strlen(".txt"));
}

// Folders that cannot be read are passed over: most of those nearby have nothing to do with the set.
static bool holds_only_truth(const char *folder, const char *truth_name) {
    Error ignored;
    Listing listing = {0};
    char *truth = join_path(folder, truth_name, &ignored);
    bool holds = truth && file_exists(truth) && listing_read(folder, &listing, &ignored) && listing.images.count == 0;
    listing_free(&listing);
    free(truth);
    return holds;
}

static bool search_folders(Search *search, const char *parent, const Names *folders, Error *error) {
    for (int64_t i = 0; i < folders->count; i++) {
        int split = splits_named(folders->items[i]);
        bool names_split = split && split == search->split;
        if ((split && search->split && !names_split) || names_split < search->best_names_split)
            continue;
        char *path = join_path(parent, folders->items[i], error);
        if (!path)
            return false;
        if (!holds_only_truth(path, search->truth_name)) {
            free(path);
            continue;
        }
        if (names_split > search->best_names_split) {
            free(search->best);
            search->best = NULL;
        }
        free(search->rival);
        search->rival = search->best;
        search->best = path;
        search->best_names_split = names_split;
    }
    return true;
}

static bool search_nearby(Search *search, const char *folder, const Listing *listing, Error *error) {
    char *parent = realpath(folder, NULL);
    if (!parent)
        return FAIL_ERRNO(error, "cannot open %s", folder);
    char *name = strrchr(parent, '/') + 1;
    search->split = splits_named(name);
    *name = '\0';
    Listing siblings = {0};
    bool ok = search_folders(search, folder, &listing->folders, error);
    if (ok && !search->best && listing_read(parent, &siblings, error))
        ok = search_folders(search, parent, &siblings.folders, error);
    listing_free(&siblings);
    free(parent);
    return ok && (!search->rival || FAIL(error, "%s and %s both have %s; put the right ground truth beside the images",
                                         search->rival, search->best, search->truth_name));
}

static bool has_truth(const Names *files) {
    for (int64_t i = 0; i < files->count; i++)
        if (is_icdar_truth_name(files->items[i]))
            return true;
    return false;
}

bool icdar_find_truth(const char *folder, const Listing *listing, char **found, Error *error) {
    if (has_truth(&listing->others))
        return (*found = allocate_text(error, "%s", folder)) != NULL;
    char *truth_name = icdar_truth_name(listing->images.items[0], error);
    Search search = {.truth_name = truth_name};
    bool ok = truth_name && search_nearby(&search, folder, listing, error);
    *found = search.best;
    free(search.rival);
    free(truth_name);
    return ok;
}
