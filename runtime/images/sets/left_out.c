#include "runtime/images/sets/left_out.h"

#include "runtime/data/images/image_column.h"
#include "runtime/data/images/image_support.h"

#include <stdlib.h>

void count_file(Occurrences *files, const char *folder, const char *name) {
    if (files->count++ == 0)
        snprintf(files->first.text, sizeof files->first.text, "%s in %s", name, folder);
}

static bool starts_as_image(const char *folder, const char *name, const DataOptions *options) {
    Error ignored;
    uint8_t bytes[8];
    char *path = join_path(folder, name, &ignored);
    Store *file = path ? open_image_file(path, options, &ignored) : NULL;
    FileHead head = {bytes, .count = sizeof bytes};
    bool is_image =
        file && extent_read(store_extent(file), 0, bytes, head.count, &ignored) && (is_jpeg(head) || is_png(head));
    store_release(file);
    free(path);
    return is_image;
}

// Annotations may be as many as the images, so they are not opened.
void left_out_add(LeftOut *left_out, const Source *source, const char *folder, const Listing *listing) {
    static const char *const text_endings[] = {".json", ".txt", ".xml", NULL};
    for (int64_t i = 0; i < listing->foreign.count; i++)
        count_file(&left_out->foreign, folder, listing->foreign.items[i]);
    for (int64_t i = 0; i < listing->others.count; i++) {
        const char *name = listing->others.items[i];
        Span ending = span_of(span_end(path_stem(name)));
        if (!span_is_one_of(ending, text_endings) && starts_as_image(folder, name, source->options))
            count_file(&left_out->misnamed, folder, name);
    }
}

static void tell_of_images(const Source *source, const Occurrences *images, const char *which) {
    if (images->count > 0)
        note(source->dataset->request.notes, "warning: %s: %jd image%s %s left out, first %s", source->path,
             images->count, images->count == 1 ? "" : "s", which, images->first.text);
}

void left_out_tell(const LeftOut *left_out, const Source *source) {
    tell_of_images(source, &left_out->foreign, "in formats other than JPEG and PNG");
    tell_of_images(source, &left_out->misnamed, "without an ending such as .jpg or .png");
}

void tell_of_namesakes(const Source *source, const char *folder, const Names *images, const char *outcome) {
    Occurrences namesakes = {0};
    for (int64_t i = 0; i < images->count; i++)
        if (names_count_stem(images, path_stem(images->items[i])) > 1)
            count_file(&namesakes, folder, images->items[i]);
    if (namesakes.count > 0)
        note(source->dataset->request.notes,
             "warning: %s: %jd images differ from another only in their endings, first %s; %s", source->path,
             namesakes.count, namesakes.first.text, outcome);
}
