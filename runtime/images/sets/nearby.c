#include "runtime/images/sets/nearby.h"

#include "common/base/file.h"
#include "common/macros.h"

#include <stdlib.h>
#include <unistd.h>

enum { MOST_TWIN_DEPTH = 3 };

typedef struct {
    FolderRater *rate;
    void *context;
    char *best, *rival;
    int best_rating;
} Search;

// A part of the images' path, which another folder's name may replace.
typedef struct {
    const char *parent, *name;
    const char *rest; // what follows it: "/train", or ""
    bool is_below;    // `parent` is the images' own folder, so one of that name in it is another
} PathPart;

int splits_named(const char *name) {
    static const char *const words[] = {"train", "test", "val"};
    int mask = 0;
    for (int i = 0; i < COUNT_OF(words); i++)
        mask |= (strcasestr(name, words[i]) != NULL) << i;
    return mask;
}

bool names_images(const char *name) {
    return strcasestr(name, "image") || strcasestr(name, "img");
}

char *absolute_path(const char *path, Error *error) {
    char *current = *path == '/' ? NULL : getcwd(NULL, 0);
    char *whole = allocate_text(error, "%s%s%s/", current ? current : "", current ? "/" : "", path);
    free(current);
    if (whole && (*whole != '/' || strstr(whole, "/./") || strstr(whole, "/../"))) {
        free(whole);
        if (!(whole = realpath(path, NULL)))
            error_format_errno(error, "cannot open %s", path);
    }
    for (size_t length = whole ? strlen(whole) : 0; length > 1 && whole[length - 1] == '/'; length--)
        whole[length - 1] = '\0';
    return whole;
}

// Takes over the path. Of two that suit equally, one that is named for the images' split is better.
static void consider(Search *search, char *path, NearbyFolder folder, bool names_split) {
    folder.path = path;
    int rating = file_exists(path) ? 2 * search->rate(&folder, search->context) : 0;
    rating += rating > 0 && names_split;
    if (rating == 0 || rating < search->best_rating) {
        free(path);
        return;
    }
    if (rating > search->best_rating) {
        free(search->best);
        search->best = NULL;
    }
    free(search->rival);
    search->rival = search->best;
    search->best = path;
    search->best_rating = rating;
}

// Tries each folder of the part's parent in its place, or else the folders within those. One that cannot be read is
// passed over: most of those nearby have nothing to do with the set.
static bool search_in_place_of(Search *search, PathPart part, bool looks_within, Error *error) {
    Error ignored;
    Listing listing;
    bool ok = true, is_listed = listing_read(part.parent, &listing, &ignored);
    for (int64_t i = 0; ok && is_listed && i < listing.folders.count; i++) {
        const char *name = listing.folders.items[i];
        int split = splits_named(name), own_split = splits_named(part.name);
        bool is_own = !part.is_below && strcmp(name, part.name) == 0;
        if (is_own || (split && own_split && split != own_split))
            continue;
        char *path = allocate_text(error, "%s/%s%s", part.parent, name, part.rest);
        ok = path != NULL;
        if (ok && looks_within) {
            ok = !strcasestr(name, "annot") ||
                 search_in_place_of(search, (PathPart){path, part.name, .rest = ""}, false, error);
            free(path);
        } else if (ok) {
            bool replaces_images = names_images(part.name) && !names_images(part.rest);
            NearbyFolder folder = {.name = name, .is_doubtful_twin = *part.rest && !replaces_images};
            consider(search, path, folder, split && split == own_split);
        }
    }
    listing_free(&listing);
    return ok;
}

// The part `depth` folders above the end of the path. The search is left as it is if there is none.
static bool search_at_depth(Search *search, const char *path, int depth, bool looks_within, Error *error) {
    const char *end = path + strlen(path), *slash = memrchr(path, '/', end - path);
    for (; depth > 0 && slash; depth--) {
        end = slash;
        slash = memrchr(path, '/', end - path);
    }
    if (!slash)
        return true;
    char *parent = allocate_text(error, "%.*s", (int)MAX(slash - path, 1), path);
    char *name = allocate_text(error, "%.*s", (int)(end - slash - 1), slash + 1);
    bool ok = parent && name && search_in_place_of(search, (PathPart){parent, name, .rest = end}, looks_within, error);
    free(parent);
    free(name);
    return ok;
}

bool find_nearby(const char *images, FolderRater *rate, void *context, char **found, Error *error) {
    if (rate(&(NearbyFolder){images, .name = ""}, context) > 0)
        return (*found = allocate_text(error, "%s", images)) != NULL;
    Search search = {rate, .context = context};
    char *path = absolute_path(images, error);
    bool ok = path &&
              search_in_place_of(&search, (PathPart){path, strrchr(path, '/') + 1, "", .is_below = true}, false, error);
    for (int depth = 0; ok && !search.best && depth <= MOST_TWIN_DEPTH; depth++)
        ok = search_at_depth(&search, path, depth, false, error);
    ok = ok && (search.best || search_at_depth(&search, path, 0, true, error)) &&
         (!search.rival || FAIL(error, "both %s and %s have files that go with its images, and neither is more likely",
                                search.rival, search.best));
    *found = search.best;
    free(search.rival);
    free(path);
    return ok;
}
