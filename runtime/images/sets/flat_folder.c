#include "common/base/file.h"
#include "common/macros.h"
#include "runtime/images/sets/image_rows.h"
#include "runtime/images/sets/left_out.h"
#include "runtime/images/sets/nearby.h"
#include "runtime/images/sets/sources.h"

#include <ctype.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { PROBED_IMAGES = 64 };
static const char *const LIST_STEMS[] = {"train", "val", "valid", "test", "readme", NULL}; // of texts beside labels

typedef struct {
    Source *source;
    const char *folder;
    const Listing *listing;
    ImageColumns columns;
    char *truth; // the folder of the annotations, or COCO's file
    YoloConfig yolo;
} FlatFolder;

static void change_case_of_ending(char *path, int (*change)(int)) {
    for (char *letter = strrchr(path, '.'); *letter; letter++)
        *letter = (char)change(*letter);
}

// The path of an image's annotations in a folder, for free(); or NULL.
static char *truth_path(ImageColumns columns, const char *folder, const char *image, Error *error) {
    Span stem = path_stem(image);
    char *name = columns == IMAGES_WITH_ICDAR ? icdar_truth_name(image, error)
                                              : allocate_text(error, "%.*s.%s", (int)stem.length, stem.text,
                                                              columns == IMAGES_WITH_VOC ? "xml" : "txt");
    char *path = name ? join_path(folder, name, error) : NULL;
    free(name);
    if (path && !file_exists(path)) { // a set from Windows may have x.TXT
        change_case_of_ending(path, toupper);
        if (!file_exists(path))
            change_case_of_ending(path, tolower);
    }
    return path;
}

// ---- Finding the annotations. ----

static bool has_xml(const Names *files) {
    for (int64_t i = 0; i < files->count; i++)
        if (name_ends_with(files->items[i], ".xml"))
            return true;
    return false;
}

// A folder with images of its own has the annotations of those.
static int rate_truth_folder(const NearbyFolder *folder, void *context) {
    const FlatFolder *flat = context;
    const Names *images = &flat->listing->images;
    Error ignored;
    bool has_truth = false;
    for (int64_t i = 0; !has_truth && i < images->count; i += CEIL_DIV(images->count, PROBED_IMAGES)) {
        char *path = truth_path(flat->columns, folder->path, images->items[i], &ignored);
        has_truth = path && file_exists(path);
        free(path);
    }
    if (!has_truth || folder->is_doubtful_twin || (*folder->name && folder_holds_images(folder->path, "")))
        return 0;
    return strcasestr(folder->name, "label") || strcasestr(folder->name, "annot") ? 2 : 1;
}

// Any other kind of source may be there to supply the objects.
static bool are_all_folders(const DatasetRequest *request) {
    struct stat status;
    for (int64_t i = 0; i < request->source_count; i++)
        if (stat(request->sources[i], &status) != 0 || !S_ISDIR(status.st_mode))
            return false;
    return true;
}

static bool search_for(FlatFolder *flat, ImageColumns columns, Error *error) {
    if (flat->truth)
        return true;
    flat->columns = columns;
    return columns == IMAGES_WITH_COCO ? coco_find_file(flat->source, flat->folder, &flat->truth, error)
                                       : find_nearby(flat->folder, rate_truth_folder, flat, &flat->truth, error);
}

static bool find_truth(FlatFolder *flat, Error *error) {
    const DatasetRequest *request = &flat->source->dataset->request;
    flat->columns = IMAGES_WITH_ICDAR;
    bool ok = icdar_find_truth(flat->folder, flat->listing, &flat->truth, error);
    if (has_xml(&flat->listing->others) && (!flat->truth || strcmp(flat->truth, flat->folder) != 0)) {
        free(flat->truth);
        flat->columns = IMAGES_WITH_VOC;
        return (flat->truth = allocate_text(error, "%s", flat->folder)) != NULL;
    }
    if (ok && are_all_folders(request))
        ok = search_for(flat, IMAGES_WITH_VOC, error) && search_for(flat, IMAGES_WITH_COCO, error) &&
             search_for(flat, IMAGES_WITH_YOLO, error);
    if (!ok || flat->truth)
        return ok;
    flat->columns = IMAGES_ALONE;
    return request->source_count > 1 ||
           FAIL(error,
                "its images have no annotations: for x.jpg, no x.xml, x.txt or gt_x.txt beside it or in a folder "
                "nearby, and no COCO file");
}

// ---- The rows. ----

// The stem of the image that a file is for. Its text is NULL if the file is no annotation.
static Span annotated_stem(ImageColumns columns, const char *name) {
    if (columns == IMAGES_WITH_ICDAR)
        return is_icdar_truth_name(name) ? icdar_image_stem(name) : (Span){0};
    bool is_truth = columns == IMAGES_WITH_VOC ? name_ends_with(name, ".xml")
                                               : name_ends_with(name, ".txt") && !is_class_list_name(name) &&
                                                     !span_is_one_of(path_stem(name), LIST_STEMS);
    return is_truth ? path_stem(name) : (Span){0};
}

// Annotations without an image would be truth that no score counts.
static bool tell_of_truth(const FlatFolder *flat, Error *error) {
    const Source *source = flat->source;
    const Names *images = &flat->listing->images;
    FILE *notes = source->dataset->request.notes;
    if (strcmp(flat->folder, flat->truth) != 0)
        note(notes, "note: %s: its ground truth is read from %s", source->path, flat->truth);
    tell_of_namesakes(source, flat->folder, images, "they get the same annotations");
    Listing listing;
    Occurrences spare = {0};
    bool ok = listing_read(flat->truth, &listing, error);
    for (int64_t i = 0; ok && i < listing.others.count; i++) {
        Span stem = annotated_stem(flat->columns, listing.others.items[i]);
        if (stem.text && names_count_stem(images, stem) == 0)
            count_file(&spare, flat->truth, listing.others.items[i]);
    }
    if (spare.count > 0)
        note(notes, "warning: %s: %jd of the annotation files in %s belong to no image, first %s", source->path,
             spare.count, flat->truth, spare.first.text);
    listing_free(&listing);
    return ok;
}

static void tell_of_deeper_images(const Source *source, const char *folder, const Names *folders) {
    for (int64_t i = 0; i < folders->count; i++)
        if (folder_holds_images(folder, folders->items[i])) {
            note(source->dataset->request.notes,
                 "note: %s has images of its own, so those in its folders, such as %s, are left out", folder,
                 folders->items[i]);
            return;
        }
}

static bool add_image(const FlatFolder *flat, ImageRows *rows, const char *name, Error *error) {
    char *path = join_path(flat->folder, name, error), *truth = NULL;
    bool ok = path && (!flat->truth || (truth = truth_path(flat->columns, flat->truth, name, error))) &&
              image_rows_add(rows, path, truth, error);
    free(path);
    free(truth);
    return ok;
}

static bool add_images(FlatFolder *flat, Error *error) {
    ImageRows rows;
    bool ok = image_rows_open(&rows, flat->source, flat->columns, error) &&
              (flat->columns != IMAGES_WITH_YOLO || yolo_find_classes(flat->source, flat->truth, &flat->yolo, error));
    rows.annotations.classes = &flat->yolo.classes;
    image_rows_expect_whole_folders(&rows);
    for (int64_t i = 0; ok && i < flat->listing->images.count; i++)
        ok = add_image(flat, &rows, flat->listing->images.items[i], error);
    ok = ok && (!flat->truth || tell_of_truth(flat, error)) && image_rows_finish(&rows, error);
    image_rows_close(&rows);
    return ok;
}

bool flat_folder_load(Source *source, const char *folder, const Listing *listing, Error *error) {
    FlatFolder flat = {source, folder, listing, .columns = IMAGES_ALONE};
    tell_of_deeper_images(source, folder, &listing->folders);
    bool ok =
        (!source_wants_objects(source) || find_truth(&flat, error)) &&
        (flat.columns == IMAGES_WITH_COCO ? coco_folder_load(source, flat.truth, folder, listing->images.count, error)
                                          : add_images(&flat, error));
    free(flat.truth);
    yolo_config_free(&flat.yolo);
    return ok;
}
