#include "common/base/file.h"
#include "common/macros.h"
#include "runtime/images/annotations/lines.h"
#include "runtime/images/sets/image_rows.h"
#include "runtime/images/sets/left_out.h"
#include "runtime/images/sets/sources.h"

#include <stdlib.h>

typedef struct {
    ImageRows rows;
    char *images, *annotations; // the two folders
} VocSet;

static bool open_set(VocSet *set, Source *source, const char *root, Error *error) {
    return (set->images = join_path(root, "JPEGImages", error)) &&
           (set->annotations = join_path(root, "Annotations", error)) &&
           image_rows_open(&set->rows, source, source_wants_objects(source) ? IMAGES_WITH_VOC : IMAGES_ALONE, error);
}

static void close_set(VocSet *set) {
    image_rows_close(&set->rows);
    free(set->images);
    free(set->annotations);
}

static char *find_image(const VocSet *set, Span name, Error *error) {
    static const char *const endings[] = {"jpg", "jpeg", "png", "JPG", "JPEG", "PNG", "jpe", "jfif"};
    for (int i = 0; i < COUNT_OF(endings); i++) {
        char *path = allocate_text(error, "%s/%.*s.%s", set->images, (int)name.length, name.text, endings[i]);
        if (!path || file_exists(path))
            return path;
        free(path);
    }
    error_format(error, "%s has no .jpg, .jpeg or .png image called %s", set->images, describe_span(name).text);
    if (span_utf8_length(name) < name.length)
        error_append(error, ", which is not UTF-8; name a list's encoding as in --encoding windows-1252");
    return NULL;
}

// Takes over the image's path, which is NULL after a failure.
static bool add_image(VocSet *set, char *image, Span name, Error *error) {
    char *xml = image ? allocate_text(error, "%s/%.*s.xml", set->annotations, (int)name.length, name.text) : NULL;
    bool ok = xml && image_rows_add(&set->rows, image, xml, error);
    free(image);
    free(xml);
    return ok;
}

static bool add_named(VocSet *set, Span name, Error *error) {
    return add_image(set, find_image(set, name, error), name, error);
}

static bool tell_of_unannotated(const VocSet *set, const Names *images, const Names *annotations, Error *error) {
    const Source *source = set->rows.records.source;
    Occurrences bare = {0};
    for (int64_t i = 0; i < images->count; i++) {
        Span stem = path_stem(images->items[i]);
        char *xml = allocate_text(error, "%.*s.xml", (int)stem.length, stem.text);
        if (!xml)
            return false;
        if (!names_have(annotations, xml))
            count_file(&bare, set->images, images->items[i]);
        free(xml);
    }
    if (bare.count > 0)
        note(source->dataset->request.notes,
             "note: %s: %jd of its %jd images have no annotations, and are left out, first %s", source->path,
             bare.count, images->count, bare.first.text);
    tell_of_namesakes(source, set->images, images, "only one of each name is read");
    return true;
}

// The rows are the annotated images, also for a command that reads no annotations, if there are any.
static bool add_all(VocSet *set, bool has_annotations, Error *error) {
    const Source *source = set->rows.records.source;
    Listing images, annotations = {0};
    bool ok = listing_read(set->images, &images, error) &&
              (!has_annotations || listing_read(set->annotations, &annotations, error));
    for (int64_t i = 0; ok && i < annotations.others.count; i++)
        if (has_suffix(annotations.others.items[i], ".xml"))
            ok = add_named(set, path_stem(annotations.others.items[i]), error);
    bool is_annotated = set->rows.records.rows > 0;
    if (!is_annotated)
        image_rows_expect_whole_folders(&set->rows);
    for (int64_t i = 0; ok && !is_annotated && i < images.images.count; i++) {
        const char *name = images.images.items[i];
        ok = add_image(set, join_path(set->images, name, error), path_stem(name), error);
    }
    ok = ok && (!is_annotated || tell_of_unannotated(set, &images.images, &annotations.others, error));
    if (ok) {
        LeftOut left_out = {0};
        left_out_add(&left_out, source, set->images, &images);
        left_out_tell(&left_out, source);
    }
    listing_free(&images);
    listing_free(&annotations);
    return ok;
}

bool voc_folder_load(Source *source, const Listing *listing, Error *error) {
    VocSet set = {0};
    bool ok = open_set(&set, source, source->path, error) &&
              add_all(&set, names_have(&listing->folders, "Annotations"), error) && image_rows_finish(&set.rows, error);
    close_set(&set);
    return ok;
}

// The list for one class has every name too, each followed by whether the class is there.
static Span without_mark(Span line) {
    Span mark = {span_end(line), 0};
    while (mark.text > line.text && !ascii_is_space(mark.text[-1]))
        mark = (Span){mark.text - 1, mark.length + 1};
    bool is_mark = mark.text > line.text && span_is_one_of(mark, (const char *const[]){"-1", "0", "1", NULL});
    return is_mark ? span_trim(span_between(line.text, mark.text)) : line;
}

// An image's own name may end like a mark, as "photo 1" does.
static bool add_line(void *set, Span line, UNUSED int64_t number, Error *error) {
    if (memchr(line.text, '\0', line.length))
        return FAIL(error, "%s is not the name of an image", describe_span(line).text);
    char *image = find_image(set, line, error);
    return image ? add_image(set, image, line, error) : add_named(set, without_mark(line), error);
}

char *voc_find_root(const char *list) {
    char *root = NULL;
    for (int tries = 0; !root && tries < 2 && name_ends_with(list, ".txt"); tries++) {
        char *whole = tries ? realpath(list, NULL) : strdup(list), *sets = NULL;
        for (char *at = whole; at && (at = strstr(at, "ImageSets/")); at++)
            sets = at == whole || at[-1] == '/' ? at : sets;
        if (sets) {
            *sets = '\0';
            root = whole;
        } else {
            free(whole);
        }
    }
    return root;
}

bool voc_list_load(Source *source, const char *root, Error *error) {
    VocSet set = {0};
    bool ok = open_set(&set, source, root, error) &&
              read_lines(source->bytes, source->options, add_line, &set, error) && image_rows_finish(&set.rows, error);
    close_set(&set);
    return ok;
}
