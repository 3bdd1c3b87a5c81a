#include "common/base/file.h"
#include "runtime/images/sets/nearby.h"
#include "runtime/images/sets/sources.h"

#include <stdlib.h>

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

// ICDAR's archives unpack side by side, and the training and the test set both have a gt_img_1.txt. So a folder nearby
// counts only if it has no images of its own.
static int rate_folder(const NearbyFolder *folder, void *first_truth_name) {
    Error ignored;
    Listing listing = {0};
    char *truth = join_path(folder->path, first_truth_name, &ignored);
    bool holds_only_truth = !folder->is_doubtful_twin && truth && file_exists(truth) &&
                            listing_read(folder->path, &listing, &ignored) && listing.images.count == 0;
    listing_free(&listing);
    free(truth);
    return holds_only_truth;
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
    char *real = realpath(folder, NULL); // the archives lie beside one another, not beside a link to one
    if (!real)
        return FAIL_ERRNO(error, "cannot open %s", folder);
    char *truth_name = icdar_truth_name(listing->images.items[0], error);
    bool ok = truth_name && find_nearby(real, rate_folder, truth_name, found, error);
    if (!ok && error->cause == ERROR_OTHER)
        error_append(error, "; put the right ground truth beside the images");
    free(truth_name);
    free(real);
    return ok;
}
