// Where the images of a COCO file are, and which COCO file goes with a folder of images.
#include "common/base/file.h"
#include "common/macros.h"
#include "runtime/data/compression/expand.h"
#include "runtime/images/sets/image_rows.h"
#include "runtime/images/sets/nearby.h"
#include "runtime/images/sets/sources.h"

#include <stdlib.h>

enum { PROBED_IMAGES = 16, MOST_JSON_FILES = 16 }; // a folder with more has one for each image

// Where a set's images are.
typedef struct {
    char *folder;
    bool drops_folders; // of each file_name, which are those of the machine that wrote the file
} ImageLocation;

static char *image_path(const ImageLocation *location, const CocoEntry *image, Error *error) {
    const char *name = location->drops_folders ? path_stem(image->name).text : image->name;
    return join_path(*name == '/' ? "" : location->folder, name, error);
}

static bool holds_some(const ImageLocation *location, const CocoSet *set) {
    bool holds = false;
    for (int64_t i = 0; !holds && i < set->images.count; i += CEIL_DIV(set->images.count, PROBED_IMAGES)) {
        Error ignored;
        char *path = image_path(location, &set->images.items[i], &ignored);
        holds = path && file_exists(path);
        free(path);
    }
    return holds;
}

static bool add_folder(Names *folders, const char *top, const char *middle, Span last, Error *error) {
    return names_adopt(folders, allocate_text(error, "%s%s%.*s", top, middle, (int)last.length, last.text), error);
}

// For annotations/instances_val2017.json: val2017 and images/val2017, beside it or one folder up; and then the
// folders that are named for no split. Each top ends with a slash, or is empty.
static bool list_likely_folders(const Source *source, Names *folders, Error *error) {
    static const char *const PLAIN[] = {"", "images", "JPEGImages", "data", "img", "imgs"};
    Span stem = path_stem(source->path);
    stem.length = MIN(stem.length, (int64_t)strcspn(stem.text, "."));
    const char *given = source->options->image_folder;
    char *own = given ? join_path(given, "", error)
                      : allocate_text(error, "%.*s", (int)(stem.text - source->path), source->path);
    char *above = own ? parent_folder(own, error) : NULL;
    const char *tops[] = {own, above};
    int top_count = given ? 1 : COUNT_OF(tops);
    bool ok = above != NULL;
    for (int top = 0; ok && top < top_count; top++) {
        Span words = stem, word;
        ok = add_folder(folders, tops[top], "", stem, error) && add_folder(folders, tops[top], "images/", stem, error);
        while (ok && span_next_item(&words, '_', &word))
            ok = word.length == 0 || (add_folder(folders, tops[top], "", word, error) &&
                                      add_folder(folders, tops[top], "images/", word, error));
    }
    for (int top = 0; top < top_count; top++)
        for (int i = 0; ok && i < COUNT_OF(PLAIN); i++)
            ok = add_folder(folders, tops[top], "", span_of(PLAIN[i]), error);
    free(own);
    free(above);
    return ok;
}

static bool locate_images(const Names *folders, const CocoSet *set, ImageLocation *location, Error *error) {
    for (int drops = 0; drops < 2; drops++) {
        for (int64_t i = 0; i < folders->count; i++) {
            *location = (ImageLocation){folders->items[i], drops};
            if (holds_some(location, set))
                return true;
        }
    }
    return FAIL(error, "its images, such as %s, are not found nearby; name their folder with --images",
                describe_span(span_of(set->images.items[0].name)).text);
}

static bool add_rows(Source *source, const char *json, const CocoSet *set, const ImageLocation *location,
                     Error *error) {
    ImageRows rows;
    bool has_objects = source_wants_objects(source);
    bool ok = image_rows_open(&rows, source, has_objects ? IMAGES_WITH_COCO : IMAGES_ALONE, error) &&
              (!has_objects || set->has_annotations || FAIL(error, "it has images, but no \"annotations\""));
    rows.coco = set;
    for (int64_t i = 0; ok && i < set->images.count; i++) {
        rows.coco_image = &set->images.items[i];
        char *path = image_path(location, rows.coco_image, error);
        ok = path && image_rows_add(&rows, path, json, error);
        free(path);
    }
    ok = ok && image_rows_finish(&rows, error);
    image_rows_close(&rows);
    return ok;
}

bool coco_file_load(Source *source, Error *error) {
    CocoSet set;
    Names folders = {0};
    ImageLocation location;
    bool ok = coco_read(source->bytes, source->options, source_wants_objects(source), &set, error) &&
              list_likely_folders(source, &folders, error) && locate_images(&folders, &set, &location, error) &&
              add_rows(source, source->path, &set, &location, error);
    names_free(&folders);
    coco_close(&set);
    return ok;
}

// ---- From a folder of images. ----

static bool is_coco_file(const char *path, const DataOptions *options) {
    Error ignored;
    Store *file = open_expanded(path, options, &ignored);
    bool is_coco = file && coco_recognizes(store_extent(file), options);
    store_release(file);
    return is_coco;
}

// Adds the COCO files of a folder, unless they are named for another split.
static bool add_coco_files(const char *folder, int split, const DataOptions *options, Names *found, Error *error) {
    Error ignored;
    Listing listing;
    int64_t tried = 0;
    bool ok = true, is_listed = listing_read(folder, &listing, &ignored);
    for (int64_t i = 0; ok && is_listed && i < listing.others.count && tried < MOST_JSON_FILES; i++) {
        const char *name = listing.others.items[i];
        if (!name_ends_with(name, ".json") || (split && splits_named(name) && splits_named(name) != split))
            continue;
        tried++;
        char *path = join_path(folder, name, error);
        ok = path && (!is_coco_file(path, options) || names_add(found, path, error));
        free(path);
    }
    listing_free(&listing);
    return ok;
}

// It looks in the folder and in its annotations/, and then does the same one folder up.
bool coco_find_file(const Source *source, const char *folder, char **json, Error *error) {
    Names found = {0}, places = {0};
    char *path = absolute_path(folder, error), *above = path ? parent_folder(path, error) : NULL;
    bool ok = above && names_add(&places, path, error) &&
              add_folder(&places, path, "/", span_of("annotations"), error) && names_add(&places, above, error) &&
              add_folder(&places, above, "", span_of("annotations"), error);
    for (int64_t i = 0; ok && found.count == 0 && i < places.count; i++)
        ok = add_coco_files(places.items[i], splits_named(strrchr(path, '/')), source->options, &found, error);
    ok = ok &&
         (found.count < 2 || FAIL(error, "both %s and %s are COCO files; give the right one as the source",
                                  found.items[0], found.items[1])) &&
         (found.count == 0 || (*json = allocate_text(error, "%s", found.items[0])));
    names_free(&found);
    names_free(&places);
    free(above);
    free(path);
    return ok;
}

bool coco_folder_load(Source *source, const char *json, const char *folder, int64_t image_count, Error *error) {
    FILE *notes = source->dataset->request.notes;
    note(notes, "note: %s: its ground truth is read from %s", source->path, json);
    Store *file = open_expanded(json, source->options, error);
    CocoSet set = {0};
    Names folders = {0};
    ImageLocation location;
    bool ok = file && names_add(&folders, folder, error) &&
              ((coco_read(store_extent(file), source->options, true, &set, error) &&
                locate_images(&folders, &set, &location, error) && add_rows(source, json, &set, &location, error)) ||
               FAIL_WITHIN(error, "%s: ", json));
    if (ok && set.images.count < image_count)
        note(notes, "note: %s: %jd of its %jd images are not listed there, and are left out", source->path,
             image_count - set.images.count, image_count);
    names_free(&folders);
    coco_close(&set);
    store_release(file);
    return ok;
}
