#include "runtime/images/sets/masks.h"

#include "common/macros.h"
#include "runtime/images/sets/nearby.h"

#include <stdlib.h>
#include <strings.h>

// What a folder's name says of it.
typedef enum { NOT_FOR_MASKS, FOR_OTHER_MASKS, FOR_MASKS, HAS_COLUMN, IS_COLUMN } FolderName;

int64_t count_label_images(const Dataset *dataset) {
    int64_t count = 0;
    for (int64_t i = 0; i < dataset->request.input_count; i++)
        count += input_is_label_image(&dataset->request, i);
    return count;
}

bool source_names_masks(const Source *source) {
    const Dataset *dataset = source->dataset;
    for (int64_t i = 0; i < dataset->request.input_count; i++)
        if (input_is_image(&dataset->request, i) && !input_is_label_image(&dataset->request, i) &&
            source_offers(source, &dataset->targets[i]))
            return false;
    return count_label_images(dataset) > 0;
}

static bool has_one_of(const char *name, const char *const *parts) {
    while (*parts && !strcasestr(name, *parts))
        parts++;
    return *parts != NULL;
}

static FolderName judge_name(const char *name, const Target *target) {
    const char *column = image_column_of(target);
    size_t length = strlen(column);
    if (strncasecmp(name, column, length) == 0 && (!name[length] || strcasecmp(name + length, "s") == 0))
        return IS_COLUMN;
    bool has_column = length > 2 && strcasestr(name, column);
    if (!has_column &&
        !has_one_of(name, (const char *const[]){"mask", "label", "annot", "seg", "truth", "trimap", "target", "_gt",
                                                "gtFine", "gtCoarse", "ann_", NULL}) &&
        !span_is_one_of(span_of(name), (const char *const[]){"gt", "gts", "ann", "anns", NULL}))
        return NOT_FOR_MASKS;
    if (names_images(name) || has_one_of(name, (const char *const[]){"object", "instance", "color", "colour", NULL}))
        return FOR_OTHER_MASKS;
    return has_column ? HAS_COLUMN : FOR_MASKS;
}

static bool is_png_name(const char *name) {
    return strcasecmp(span_end(path_stem(name)), ".png") == 0;
}

// ---- Masks beside their images. ----

// Whether another file has its key, and is more likely the image.
static bool has_image_beside(const Partners *files, const Partner *file) {
    int64_t count;
    const Partner *first = partners_with_key(files, file->path, &count);
    for (const Partner *other = first; is_png_name(file->path) && other < first + count; other++)
        if (!is_png_name(other->path) || (file->names_mask && !other->names_mask))
            return true;
    return false;
}

// Once some masks lie beside their images, a file that is named like one is one, even if it has no image.
static bool find_masks_beside(const Dataset *dataset, const Names *images, Names *masks, Error *error) {
    Partners files;
    bool ok = partners_open(&files, dataset, images, error), has_pairs = false;
    for (const Partner *file = files.items; ok && !has_pairs && file < files.items + files.count; file++)
        has_pairs = has_image_beside(&files, file);
    for (const Partner *file = files.items; ok && has_pairs && file < files.items + files.count; file++)
        if (has_image_beside(&files, file) || (file->names_mask && is_png_name(file->path)))
            ok = names_add(masks, file->path, error);
    partners_close(&files);
    names_sort(masks);
    return ok;
}

static bool is_mask_folder(const char *name, const void *context) {
    const Dataset *dataset = context;
    for (int64_t i = 0; i < dataset->request.input_count; i++)
        if (input_is_label_image(&dataset->request, i) && judge_name(name, &dataset->targets[i]) >= FOR_MASKS)
            return true;
    return false;
}

static bool is_among(const char *name, const void *names) {
    return names_have(names, name);
}

bool listing_read_without_masks(const Source *source, const char *folder, Listing *listing, Error *error) {
    if (!listing_read(folder, listing, error))
        return false;
    if (count_label_images(source->dataset) == 0 || source_names_masks(source))
        return true;
    Names masks = {0};
    bool ok = find_masks_beside(source->dataset, &listing->images, &masks, error);
    names_remove(&listing->images, is_among, &masks);
    names_remove(&listing->folders, is_mask_folder, source->dataset);
    names_free(&masks);
    return ok;
}

// ---- Finding them. ----

// With several label images, only the column's name can tell whose a folder or a file is.
static bool list_masks(const MaskFinder *finder, const char *folder, bool is_beside, Names *paths, Error *error) {
    const Dataset *dataset = finder->source->dataset;
    Listing listing;
    Names beside = {0};
    bool ok = listing_read(folder, &listing, error) &&
              (!is_beside || find_masks_beside(dataset, &listing.images, &beside, error));
    const Names *lists[] = {is_beside ? &beside : &listing.images, is_beside ? &(Names){0} : &listing.foreign};
    for (int list = 0; list < COUNT_OF(lists); list++) {
        for (int64_t i = 0; ok && i < lists[list]->count; i++) {
            const char *name = lists[list]->items[i];
            if (is_beside && count_label_images(dataset) > 1 && !strcasestr(name, image_column_of(finder->target)))
                continue;
            ok = names_adopt(paths, join_path(folder, name, error), error);
        }
    }
    names_free(&beside);
    listing_free(&listing);
    return ok;
}

// A name such as "segmentation-2024" may be another set's, whose images would pass for masks.
static bool names_only_masks(const char *name, const Target *target) {
    static const char *const words[] = {"mask", "masks", "label", "labels", "annotation", "annotations", "gt", NULL};
    return judge_name(name, target) == IS_COLUMN || span_is_one_of(span_of(name), words);
}

static int rate_folder(const NearbyFolder *folder, void *context) {
    const MaskFinder *finder = context;
    if (folder->is_doubtful_twin && !names_only_masks(folder->name, finder->target))
        return 0;
    bool is_beside = *folder->name == '\0';
    FolderName name = is_beside ? IS_COLUMN : judge_name(folder->name, finder->target);
    if (name < (count_label_images(finder->source->dataset) > 1 ? HAS_COLUMN : FOR_OTHER_MASKS))
        return 0;
    Error ignored;
    Names paths = {0};
    bool has_masks = list_masks(finder, folder->path, is_beside, &paths, &ignored) && paths.count > 0;
    names_free(&paths);
    return has_masks ? (int)name : 0;
}

static const char *last_part(const char *path) {
    const char *end = path + strlen(path), *slash = memrchr(path, '/', MAX(end - path - 1, 0));
    return slash ? slash + 1 : path;
}

// One folder of masks may serve the images of all splits.
static bool check_none_spare(const MaskFinder *finder, Error *error) {
    if (!finder->folder || !finder->lists_whole_folders ||
        (splits_named(last_part(finder->image_folder)) && !splits_named(last_part(finder->folder))))
        return true;
    const char *first = NULL;
    int64_t count = partners_count_spare(&finder->partners, &first);
    if (count == 0)
        return true;
    error_format(error, "the mask %s has no image in %s", first, finder->image_folder);
    if (count > 1)
        error_append(error, ", and nor have %jd others", count - 1);
    return false;
}

void mask_finder_close(MaskFinder *finder) {
    partners_close(&finder->partners);
    names_free(&finder->paths);
    free(finder->image_folder);
    free(finder->folder);
    finder->image_folder = finder->folder = NULL;
}

bool mask_finder_finish(MaskFinder *finder, Error *error) {
    bool ok = check_none_spare(finder, error);
    mask_finder_close(finder);
    return ok;
}

static bool enter_folder(MaskFinder *finder, Span folder, Error *error) {
    const char *column = image_column_of(finder->target);
    bool is_first = !finder->folder;
    if (!mask_finder_finish(finder, error) ||
        !(finder->image_folder = allocate_text(error, "%.*s", (int)folder.length, folder.text)) ||
        !find_nearby(finder->image_folder, rate_folder, finder, &finder->folder, error))
        return FAIL_WITHIN(error, "%s: ", finder->target->name);
    if (!finder->folder)
        return FAIL(error,
                    "the images of %s have no masks: for x.jpg, neither x_%s.png beside it, nor x.png in a folder "
                    "nearby that is named like \"%s\"; or name the folder, as in %s=FOLDER",
                    finder->image_folder, column, column, finder->target->name);
    bool is_beside = strcmp(finder->folder, finder->image_folder) == 0;
    if (is_first && !is_beside)
        note(finder->source->dataset->request.notes, "note: %s: %s is read from %s", finder->source->path,
             finder->target->name, finder->folder);
    if (!list_masks(finder, finder->folder, is_beside, &finder->paths, error) ||
        !partners_open(&finder->partners, finder->source->dataset, &finder->paths, error))
        return false;
    finder->partners.takes_once = finder->lists_whole_folders;
    return true;
}

bool mask_finder_find(MaskFinder *finder, const char *image, const char **mask, Error *error) {
    Span folder = path_folder(image);
    Partner *partner;
    if (((!finder->folder || !span_is(folder, finder->image_folder)) && !enter_folder(finder, folder, error)) ||
        !partners_take(&finder->partners, image, image_column_of(finder->target), &partner, error))
        return false;
    *mask = partner ? partner->path : NULL;
    return partner || FAIL(error, "the image %s has no mask in %s", image, finder->folder);
}
