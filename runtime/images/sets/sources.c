#include "runtime/images/sets/sources.h"

#include "common/base/file.h"
#include "common/macros.h"
#include "runtime/images/sets/image_rows.h"
#include "runtime/images/sets/left_out.h"
#include "runtime/images/sets/nearby.h"

#include <limits.h>
#include <stdlib.h>

// A source that is a folder, but not Pascal VOC's.
typedef struct {
    Source *source;
    ImageRows rows;
    LeftOut left_out;
    bool has_images; // that did not go through `rows`
} Tree;

static const char YOLO_CONFIG[] = "data.yaml";

// ---- A folder for each class. ----

static bool add_class(Tree *tree, const char *parent, const char *name, const char *class, int depth, Error *error) {
    Listing listing = {0};
    char *folder = join_path(parent, name, error);
    bool ok = folder && listing_read_without_masks(tree->source, folder, &listing, error) &&
              check_folder_depth(folder, depth, error);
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
    image_rows_expect_whole_folders(&tree->rows);
    Occurrences empty = {0};
    for (int64_t i = 0; ok && i < classes->count; i++) {
        int64_t rows_before = tree->rows.records.rows;
        ok = add_class(tree, source->path, classes->items[i], classes->items[i], 0, error);
        if (tree->rows.records.rows == rows_before)
            count_file(&empty, source->path, classes->items[i]);
    }
    if (ok && empty.count > 0 && empty.count < classes->count)
        note(source->dataset->request.notes, "note: %s: no images were found in %jd of its folders, first %s",
             source->path, empty.count, empty.first.text);
    return ok && image_rows_finish(&tree->rows, error);
}

// ---- Telling the layouts apart. ----

// Counts the folders within the source that hold images, and gives the last one's name. Beside masks, one that is
// named for images stands alone.
static int64_t count_image_folders(const Source *source, const Names *folders, const char **last) {
    int64_t count = 0;
    for (int64_t i = 0; i < folders->count; i++) {
        Error ignored;
        Listing listing = {0};
        char *path = join_path(source->path, folders->items[i], &ignored);
        bool has_images = path && listing_read(path, &listing, &ignored) && listing.images.count > 0;
        listing_free(&listing);
        free(path);
        if (!has_images)
            continue;
        count++;
        *last = folders->items[i];
        if (count_label_images(source->dataset) > 0 &&
            span_is_one_of(span_of(*last), (const char *const[]){"image", "images", "img", "imgs", NULL}))
            return 1;
    }
    return count;
}

static bool add_images(Tree *tree, const char *folder, const Listing *listing, Error *error) {
    left_out_add(&tree->left_out, tree->source, folder, listing);
    tree->has_images = true;
    return flat_folder_load(tree->source, folder, listing, error);
}

static bool add_inner_images(Tree *tree, const char *name, Error *error) {
    Listing listing = {0};
    char *folder = join_path(tree->source->path, name, error);
    bool ok = folder && listing_read_without_masks(tree->source, folder, &listing, error) &&
              add_images(tree, folder, &listing, error);
    listing_free(&listing);
    free(folder);
    return ok;
}

static bool add_yolo_set(Tree *tree, Error *error) {
    char *path = join_path(tree->source->path, YOLO_CONFIG, error);
    Store *file = path ? store_open(path, &tree->source->options->files, error) : NULL;
    bool ok =
        file && (yolo_yaml_load(tree->source, path, store_extent(file), error) || FAIL_WITHIN(error, "%s: ", path));
    tree->has_images = true;
    store_release(file);
    free(path);
    return ok;
}

// With label images no class need be read from the folders' names, so nothing else would notice that splits are mixed.
static bool check_one_split(const Source *source, const char *folder, const Names *folders, Error *error) {
    const char *first = NULL;
    for (int64_t i = 0; i < folders->count; i++) {
        const char *name = folders->items[i];
        if (!splits_named(name) || !folder_holds_images(folder, name))
            continue;
        if (first && splits_named(first) != splits_named(name))
            return FAIL(error, "%s/%s and %s are splits of a set; name one of them", folder, first, name);
        first = name;
    }
    Listing inner = {0};
    char *path = folders->count == 1 && folder == source->path ? join_path(folder, folders->items[0], error) : NULL;
    bool ok = !path || (listing_read(path, &inner, error) && check_one_split(source, path, &inner.folders, error));
    listing_free(&inner);
    free(path);
    return ok;
}

static bool add_tree(Tree *tree, const Listing *listing, Error *error) {
    Source *source = tree->source;
    const char *inner = NULL;
    if (listing->images.count > 0)
        return add_images(tree, source->path, listing, error);
    bool wants_objects = source_wants_objects(source), has_masks = count_label_images(source->dataset) > 0;
    int64_t count = wants_objects || has_masks ? count_image_folders(source, &listing->folders, &inner) : 0;
    if (count == 0 && wants_objects && names_have(&listing->others, YOLO_CONFIG))
        return add_yolo_set(tree, error);
    if (count > 1 && wants_objects && source->dataset->request.source_count == 1)
        return FAIL(error, "%jd of its folders have images; name one, such as %s", count, inner);
    left_out_add(&tree->left_out, tree->source, source->path, listing);
    if (count == 1 && (wants_objects || names_images(inner)))
        return add_inner_images(tree, inner, error);
    return (!has_masks || check_one_split(source, source->path, &listing->folders, error)) &&
           add_classes(tree, &listing->folders, error);
}

static bool load_tree(Source *source, const Listing *listing, Error *error) {
    Tree tree = {.source = source};
    bool ok = add_tree(&tree, listing, error);
    if (ok)
        left_out_tell(&tree.left_out, source);
    ok = ok && (tree.has_images || tree.rows.records.rows > 0 || FAIL(error, "the folder has no JPEG or PNG images"));
    image_rows_close(&tree.rows);
    return ok;
}

bool image_folder_load(Source *source, Error *error) {
    const Target *waiting = find_waiting_partner(source);
    if (waiting)
        return paired_folder_load(source, waiting, error);
    Listing listing;
    bool ok = listing_read_without_masks(source, source->path, &listing, error) &&
              (names_have(&listing.folders, "JPEGImages") ? voc_folder_load : load_tree)(source, &listing, error);
    listing_free(&listing);
    return ok;
}

// Darknet lists the paths of images, with nothing else on a line.
static bool is_yolo_list(const Source *source) {
    char start[PATH_MAX];
    Error ignored;
    Span text = {start, MIN(source->bytes.size, PATH_MAX)}, line;
    if (source->named || source->dataset->request.source_count > 1 || !source_wants_objects(source) ||
        !name_ends_with(source->path, ".txt") || !extent_read(source->bytes, 0, start, text.length, &ignored) ||
        !span_next_item(&text, '\n', &line))
        return false;
    line = span_trim(line);
    const char *dot = memrchr(line.text, '.', line.length);
    return dot && span_is_one_of(span_between(dot, span_end(line)), IMAGE_ENDINGS);
}

bool image_text_load(Source *source, bool *is_of_images, Error *error) {
    char *root = voc_find_root(source->path);
    *is_of_images = true;
    if (root) {
        bool ok = voc_list_load(source, root, error);
        free(root);
        return ok;
    }
    if (is_yaml_name(source->path))
        return yolo_yaml_load(source, source->path, source->bytes, error);
    if (is_yolo_list(source))
        return yolo_list_load(source, error);
    *is_of_images = coco_recognizes(source->bytes, source->options);
    return !*is_of_images || coco_file_load(source, error);
}

bool image_file_load(Source *source, Error *error) {
    ImageRows rows;
    bool ok = image_rows_open(&rows, source, IMAGES_ALONE, error) && image_rows_add(&rows, source->path, NULL, error) &&
              image_rows_finish(&rows, error);
    image_rows_close(&rows);
    return ok;
}
