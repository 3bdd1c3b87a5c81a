// A YOLO set has labels/x.txt for images/x.jpg, and no such file for an image without objects. Its data.yaml names the
// classes, and the folders or the lists of each split.
#include "common/base/file.h"
#include "common/macros.h"
#include "runtime/images/annotations/lines.h"
#include "runtime/images/sets/image_rows.h"
#include "runtime/images/sets/nearby.h"
#include "runtime/images/sets/sources.h"

#include <stdlib.h>

enum { MOST_FOLDERS_UP = 3 };

// ---- The names of the classes. ----

bool is_yaml_name(const char *name) {
    return name_ends_with(name, ".yaml") || name_ends_with(name, ".yml");
}

bool is_class_list_name(const char *name) {
    return name_ends_with(name, ".names") || name_ends_with(name, ".labels") || strcmp(name, "classes.txt") == 0 ||
           strcmp(name, "labels.txt") == 0;
}

static bool same_classes(const YoloClasses *a, const YoloClasses *b) {
    bool same = a->count == b->count;
    for (int64_t i = 0; same && i < a->count; i++)
        same = strcmp(a->names[i] ? a->names[i] : "", b->names[i] ? b->names[i] : "") == 0;
    return same;
}

// Takes a file's classes, if it has any. A YAML file is the set's only if it can be read, or has the usual name.
static bool try_classes(const char *folder, const char *name, const DataOptions *options, YoloConfig *config,
                        Error *error) {
    YoloConfig found = {.classes.path = join_path(folder, name, error)};
    Store *file = found.classes.path ? store_open(found.classes.path, &options->files, error) : NULL;
    bool is_read =
        file && ((is_yaml_name(name) ? yolo_read_yaml : yolo_read_names)(store_extent(file), options, &found, error) ||
                 FAIL_WITHIN(error, "%s: ", found.classes.path));
    store_release(file);
    bool ok = is_read || (is_yaml_name(name) && strncmp(name, "data", 4) != 0);
    if (is_read && found.classes.count > 0 && !config->classes.path) {
        *config = found;
        return true;
    }
    if (is_read && found.classes.count > 0 && !same_classes(&found.classes, &config->classes))
        ok = FAIL(error, "%s and %s name the classes differently", config->classes.path, found.classes.path);
    config->classes.has_key_points |= is_read && found.classes.has_key_points && config->classes.path;
    yolo_config_free(&found);
    return ok;
}

static bool try_folder(const char *folder, const DataOptions *options, YoloConfig *config, Error *error) {
    Error ignored;
    Listing listing;
    bool ok = true, is_listed = listing_read(folder, &listing, &ignored);
    for (int64_t i = 0; ok && is_listed && i < listing.others.count; i++)
        if (is_yaml_name(listing.others.items[i]) || is_class_list_name(listing.others.items[i]))
            ok = try_classes(folder, listing.others.items[i], options, config, error);
    listing_free(&listing);
    return ok;
}

bool yolo_find_classes(const Source *source, const char *labels, YoloConfig *config, Error *error) {
    char *folder = absolute_path(labels, error);
    bool ok = folder != NULL;
    for (int up = 0; ok && up < MOST_FOLDERS_UP && !config->classes.path && *folder; up++) {
        ok = try_folder(folder, source->options, config, error);
        *strrchr(folder, '/') = '\0';
    }
    free(folder);
    FILE *notes = source->dataset->request.notes;
    if (ok && config->classes.path)
        note(notes, "note: %s: its classes are named in %s", source->path, config->classes.path);
    else if (ok)
        note(notes, "note: %s: no data.yaml or classes.txt names its classes, so class 0 is label 1, and so on",
             source->path);
    return ok;
}

// ---- Images that a data.yaml or a list names. ----

typedef struct {
    ImageRows rows;
    YoloConfig config;
    Names roots; // where relative paths may start
} YoloSet;

// The last folder called "images" becomes "labels". Without such a file, one beside the image counts.
static char *labels_path(const char *image, Error *error) {
    const char *stem_end = span_end(path_stem(image)), *folder = NULL;
    for (const char *at = image; (at = strstr(at, "images/")); at++)
        folder = at == image || at[-1] == '/' ? at : folder;
    const char *rest = folder ? folder + strlen("images") : NULL;
    char *path =
        folder ? allocate_text(error, "%.*slabels%.*s.txt", (int)(folder - image), image, (int)(stem_end - rest), rest)
               : NULL;
    if (path && file_exists(path))
        return path;
    free(path);
    return allocate_text(error, "%.*s.txt", (int)(stem_end - image), image);
}

static bool add_image(YoloSet *set, const char *image, Error *error) {
    char *labels = labels_path(image, error);
    bool ok = labels && image_rows_add(&set->rows, image, labels, error);
    free(labels);
    return ok;
}

// Gives the first that exists, for free(). Roboflow puts a "../" before paths that start beside its data.yaml.
static char *resolve(const YoloSet *set, const char *path, Error *error) {
    for (int drops_dots = 0; drops_dots <= (strncmp(path, "../", 3) == 0); drops_dots++) {
        for (int64_t i = 0; i < set->roots.count; i++) {
            char *whole = join_path(*path == '/' ? "" : set->roots.items[i], path + 3 * drops_dots, error);
            if (!whole || file_exists(whole))
                return whole;
            free(whole);
        }
    }
    return join_path(*path == '/' ? "" : set->roots.items[0], path, error);
}

static bool add_listed(void *context, Span line, UNUSED int64_t number, Error *error) {
    YoloSet *set = context;
    int dot = line.length > 2 && strncmp(line.text, "./", 2) == 0 ? 2 : 0;
    char *given = allocate_text(error, "%.*s", (int)line.length - dot, line.text + dot);
    char *path = given ? resolve(set, given, error) : NULL;
    bool ok = path && add_image(set, path, error);
    free(given);
    free(path);
    return ok;
}

static bool add_part(YoloSet *set, const char *path, Error *error) {
    const DataOptions *options = set->rows.records.source->options;
    bool ok;
    if (name_ends_with(path, ".txt")) {
        Store *list = store_open(path, &options->files, error);
        ok = list &&
             (read_lines(store_extent(list), options, add_listed, set, error) || FAIL_WITHIN(error, "%s: ", path));
        store_release(list);
        return ok;
    }
    Names images = {0};
    ok = list_images_deeply(path, &images, error) &&
         (images.count > 0 || FAIL(error, "%s has no JPEG or PNG images", path));
    for (int64_t i = 0; ok && i < images.count; i++)
        ok = add_image(set, images.items[i], error);
    names_free(&images);
    return ok;
}

static bool add_roots(Names *roots, const char *folder, const char *root, Error *error) {
    if (!root)
        return names_add(roots, folder, error) && names_add(roots, "", error);
    char *rooted = join_path(*root == '/' ? "" : folder, root, error);
    bool ok = rooted && names_add(roots, rooted, error) && names_add(roots, folder, error) &&
              names_add(roots, root, error) && names_add(roots, "", error);
    free(rooted);
    return ok;
}

// Paths start from the file's `path`, or else from its folder, or else from the current one.
static bool open_set(YoloSet *set, Source *source, const char *file, Error *error) {
    char *folder = allocate_text(error, "%.*s", (int)(path_stem(file).text - file), file);
    ImageColumns columns = source_wants_objects(source) ? IMAGES_WITH_YOLO : IMAGES_ALONE;
    bool ok = folder && add_roots(&set->roots, folder, set->config.root, error) &&
              image_rows_open(&set->rows, source, columns, error);
    set->rows.annotations.classes = &set->config.classes;
    free(folder);
    return ok;
}

static void close_set(YoloSet *set) {
    image_rows_close(&set->rows);
    yolo_config_free(&set->config);
    names_free(&set->roots);
}

static YoloSplit choose_split(const Source *source) {
    if (source->dataset->request.for_training)
        return YOLO_TRAIN;
    for (YoloSplit split = 0; source->options->yolo_split && split < YOLO_SPLIT_COUNT; split++)
        if (strcmp(source->options->yolo_split, yolo_split_names[split]) == 0)
            return split;
    return YOLO_VAL;
}

bool yolo_yaml_load(Source *source, const char *path, Extent file, Error *error) {
    YoloSet set = {0};
    YoloSplit split = choose_split(source);
    const Names *parts = &set.config.splits[split];
    bool ok = yolo_read_yaml(file, source->options, &set.config, error) &&
              (set.config.classes.count == 0 || (set.config.classes.path = allocate_text(error, "%s", path))) &&
              (parts->count > 0 ||
               FAIL(error, "it has no `%s` that names a folder or a list of images", yolo_split_names[split])) &&
              open_set(&set, source, path, error);
    for (int64_t i = 0; ok && i < parts->count; i++) {
        char *part = resolve(&set, parts->items[i], error);
        if (part)
            note(source->dataset->request.notes, "note: %s: its `%s` is read, from %s", path, yolo_split_names[split],
                 part);
        ok = part && add_part(&set, part, error);
        free(part);
    }
    ok = ok && image_rows_finish(&set.rows, error);
    close_set(&set);
    return ok;
}

bool yolo_list_load(Source *source, Error *error) {
    YoloSet set = {0};
    Span folder = path_folder(source->path);
    char *beside = allocate_text(error, "%.*s", (int)folder.length, folder.text);
    bool ok = beside && yolo_find_classes(source, beside, &set.config, error) &&
              open_set(&set, source, source->path, error) &&
              read_lines(source->bytes, source->options, add_listed, &set, error) &&
              image_rows_finish(&set.rows, error);
    free(beside);
    close_set(&set);
    return ok;
}
