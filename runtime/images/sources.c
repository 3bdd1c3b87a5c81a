#include "runtime/images/sources.h"

#include "common/base/file.h"
#include "runtime/images/image_rows.h"
#include "runtime/images/left_out.h"

#include <stdlib.h>

// A source that is a folder, but not Pascal VOC's.
typedef struct {
    Source *source;
    ImageRows rows;
    LeftOut left_out;
} Tree;

// ---- A folder for each class. ----

static bool add_class(Tree *tree, const char *parent, const char *name, const char *class, int depth, Error *error) {
    Listing listing = {0};
    char *folder = join_path(parent, name, error);
    bool ok = folder && listing_read(folder, &listing, error) &&
              (depth < DATA_MAX_FOLDER_DEPTH ||
               FAIL(error, "%s is nested too deeply; does a link lead in a circle?", folder));
    for (int64_t i = 0; ok && i < listing.images.count; i++) {
        char *path = join_path(folder, listing.images.items[i], error);
        ok = path && image_rows_add(&tree->rows, path, class, error);
        free(path);
    }
    if (ok)
        left_out_add(&tree->left_out, tree->source, folder, &listing);
    for (int64_t i = 0; ok && i < listing.folders.count; i++)
        ok = add_class(tree, folder, listing.folders.items[i], class, depth + 1, error);
    listing_free(&listing);
    free(folder);
    return ok;
}

static bool are_numbers(const Names *names) {
    for (int64_t i = 0; i < names->count; i++)
        if (names->items[i][strspn(names->items[i], "0123456789")])
            return false;
    return true;
}

static bool add_classes(Tree *tree, const Names *classes, Error *error) {
    Source *source = tree->source;
    bool ok =
        class_folders_check(source, classes, error) &&
        image_rows_open(&tree->rows, source, are_numbers(classes) ? IMAGES_WITH_NUMBERS : IMAGES_WITH_CLASSES, error);
    FileCount empty = {0};
    for (int64_t i = 0; ok && i < classes->count; i++) {
        int64_t rows_before = tree->rows.records.rows;
        ok = add_class(tree, source->path, classes->items[i], classes->items[i], 0, error);
        if (tree->rows.records.rows == rows_before)
            file_count_add(&empty, source->path, classes->items[i]);
    }
    if (ok && empty.count > 0 && empty.count < classes->count)
        note(source->dataset->request.notes, "note: %s: no images were found in %jd of its folders, first %s",
             source->path, empty.count, empty.first.text);
    return ok;
}

// ---- One folder of images, perhaps with a file of annotations for each. ----

static bool has_xml(const Names *files) {
    for (int64_t i = 0; i < files->count; i++)
        if (has_suffix(files->items[i], ".xml"))
            return true;
    return false;
}

static bool add_image(Tree *tree, const char *folder, const char *name, const char *truth_folder, Error *error) {
    Span stem = path_stem(name);
    char *path = join_path(folder, name, error), *truth = NULL;
    char *truth_name = tree->rows.columns == IMAGES_WITH_VOC
                           ? allocate_text(error, "%.*s.xml", (int)stem.length, stem.text)
                           : icdar_truth_name(name, error);
    bool ok = path && truth_name && (!truth_folder || (truth = join_path(truth_folder, truth_name, error))) &&
              image_rows_add(&tree->rows, path, truth, error);
    free(path);
    free(truth_name);
    free(truth);
    return ok;
}

// Annotations without an image would be truth that no score counts.
static bool tell_of_truth(const Tree *tree, const char *folder, const Names *images, const char *truth_folder,
                          Error *error) {
    FILE *notes = tree->source->dataset->request.notes;
    if (strcmp(folder, truth_folder) != 0)
        note(notes, "note: %s: its ground truth is read from %s", tree->source->path, truth_folder);
    tell_of_namesakes(tree->source, folder, images, "they get the same annotations");
    Listing listing;
    FileCount spare = {0};
    bool is_voc = tree->rows.columns == IMAGES_WITH_VOC, ok = listing_read(truth_folder, &listing, error);
    for (int64_t i = 0; ok && i < listing.others.count; i++) {
        const char *name = listing.others.items[i];
        bool is_truth = is_voc ? has_suffix(name, ".xml") : is_icdar_truth_name(name);
        if (is_truth && names_count_stem(images, is_voc ? path_stem(name) : icdar_image_stem(name)) == 0)
            file_count_add(&spare, truth_folder, name);
    }
    if (spare.count > 0)
        note(notes, "warning: %s: %jd of the annotation files in %s belong to no image, first %s", tree->source->path,
             spare.count, truth_folder, spare.first.text);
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

static bool add_images(Tree *tree, const char *folder, const Listing *listing, Error *error) {
    Source *source = tree->source;
    tell_of_deeper_images(source, folder, &listing->folders);
    bool wants_objects = source_wants_objects(source);
    char *icdar_folder = NULL;
    bool ok = !wants_objects || icdar_find_truth(folder, listing, &icdar_folder, error);
    bool is_voc = wants_objects && has_xml(&listing->others) && (!icdar_folder || strcmp(icdar_folder, folder) != 0);
    const char *truth_folder = is_voc ? folder : icdar_folder;
    ok = (ok || is_voc) &&
         (!wants_objects || truth_folder || source->dataset->request.source_count > 1 ||
          FAIL(error, "its images have no annotations: for x.jpg, neither x.xml beside it, nor gt_x.txt "
                      "beside it or in a folder nearby"));
    ok = ok && image_rows_open(&tree->rows, source,
                               is_voc         ? IMAGES_WITH_VOC
                               : icdar_folder ? IMAGES_WITH_ICDAR
                                              : IMAGES_ALONE,
                               error);
    for (int64_t i = 0; ok && i < listing->images.count; i++)
        ok = add_image(tree, folder, listing->images.items[i], truth_folder, error);
    left_out_add(&tree->left_out, tree->source, folder, listing);
    ok = ok && (!truth_folder || tell_of_truth(tree, folder, &listing->images, truth_folder, error));
    free(icdar_folder);
    return ok;
}

// ---- Telling the layouts apart. ----

// Counts the folders within the source that hold images, and gives the last one's name.
static int64_t count_image_folders(const Source *source, const Names *folders, const char **last) {
    int64_t count = 0;
    for (int64_t i = 0; i < folders->count; i++) {
        Error ignored;
        Listing listing = {0};
        char *path = join_path(source->path, folders->items[i], &ignored);
        if (path && listing_read(path, &listing, &ignored) && listing.images.count > 0) {
            count++;
            *last = folders->items[i];
        }
        listing_free(&listing);
        free(path);
    }
    return count;
}

static bool add_inner_images(Tree *tree, const char *name, Error *error) {
    Listing listing = {0};
    char *folder = join_path(tree->source->path, name, error);
    bool ok = folder && listing_read(folder, &listing, error) && add_images(tree, folder, &listing, error);
    listing_free(&listing);
    free(folder);
    return ok;
}

static bool add_tree(Tree *tree, const Listing *listing, Error *error) {
    Source *source = tree->source;
    const char *inner = NULL;
    if (listing->images.count > 0)
        return add_images(tree, source->path, listing, error);
    int64_t count = source_wants_objects(source) ? count_image_folders(source, &listing->folders, &inner) : 0;
    if (count > 1 && source->dataset->request.source_count == 1)
        return FAIL(error, "%jd of its folders have images; name one, such as %s", count, inner);
    left_out_add(&tree->left_out, tree->source, source->path, listing);
    return count == 1 ? add_inner_images(tree, inner, error) : add_classes(tree, &listing->folders, error);
}

static bool load_tree(Source *source, const Listing *listing, Error *error) {
    Tree tree = {.source = source};
    bool ok = add_tree(&tree, listing, error) && image_rows_finish(&tree.rows, error);
    if (ok)
        left_out_tell(&tree.left_out, source);
    ok = ok && (tree.rows.records.rows > 0 || FAIL(error, "the folder has no JPEG or PNG images"));
    image_rows_close(&tree.rows);
    return ok;
}

bool image_folder_load(Source *source, Error *error) {
    Listing listing;
    bool ok = listing_read(source->path, &listing, error) &&
              (names_have(&listing.folders, "JPEGImages") ? voc_folder_load : load_tree)(source, &listing, error);
    listing_free(&listing);
    return ok;
}

bool image_file_load(Source *source, Error *error) {
    ImageRows rows;
    bool ok = image_rows_open(&rows, source, IMAGES_ALONE, error) && image_rows_add(&rows, source->path, NULL, error) &&
              image_rows_finish(&rows, error);
    image_rows_close(&rows);
    return ok;
}
