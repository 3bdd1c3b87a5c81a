#include "runtime/data/images/image_column.h"

#include "common/macros.h"
#include "runtime/data/images/image_objects.h"
#include "runtime/data/images/image_support.h"
#include "runtime/data/images/image_threads.h"
#include "runtime/data/images/unreadable_images.h"
#include "runtime/data/storage/ragged_column.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { COPIED_AT_ONCE = 16 << 10, NO_IMAGE = -1 };

typedef enum {
    PLACE_FILE,
    PLACE_PART, // of a file, which is opened again for each image since a set may have thousands of such files
    PLACE_COPY, // in `details`, for a file that was compressed or a pipe
} PlaceKind;

typedef struct {
    int64_t kind;                    // PlaceKind
    int64_t path_offset, path_bytes; // in `details`, with a NUL
    int64_t offset, size, source_row;
    int32_t width, height; // upright
    int64_t orientation;
} Place;

Store *open_image_file(const char *path, const DataOptions *options, Error *error) {
    struct stat status;
    if (stat(path, &status) != 0 || S_ISREG(status.st_mode))
        return store_open(path, &options->files, error);
    error_format(error, "%s is %s, not an image file", path,
                 S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
    return NULL;
}

static bool copy_extent(Extent from, Store *to, Error *error) {
    char bytes[COPIED_AT_ONCE];
    for (int64_t done = 0; done < from.size; done += COPIED_AT_ONCE) {
        int64_t count = MIN(COPIED_AT_ONCE, from.size - done);
        if (!extent_read(from, done, bytes, count, error) || !store_append(to, bytes, count, error))
            return false;
    }
    return true;
}

static bool defer_row(Column *column, int64_t number, const RowShape *shape, Error *error) {
    return column->ragged ? ragged_column_defer(column, number, shape, error) : column_defer(column, number, error);
}

// Takes the cause from `error`. The row is kept for now, so that the other inputs stay in line with it.
static bool add_unreadable(Source *source, Target *target, Error *error) {
    int64_t row = target->column.rows;
    if (!source->row_name)
        error_format_prefix(error, "%s: row %jd: ", source->path, row - source->first_row + 1);
    return unreadable_add(source->dataset, row, error) && defer_row(&target->column, NO_IMAGE, &(RowShape){0}, error);
}

static Description describe_image(const Source *source, const char *path, Place place) {
    Description name;
    if (place.kind != PLACE_FILE)
        return describe_row(source, place.source_row);
    snprintf(name.text, sizeof name.text, "%.*s", (int)sizeof name.text - 1, path);
    return name;
}

static bool add_image(Source *source, Target *target, const char *path, Extent bytes, Place place, Error *error) {
    ImageColumn *images = &target->images;
    ImageFacts facts;
    if (!source->dataset->request.images->check(bytes, target, &facts, error)) {
        if (place.kind == PLACE_FILE)
            error_format_prefix(error, "%s: ", path);
        return add_unreadable(source, target, error);
    }
    if (facts.is_cut && dataset_wants_shapes(source->dataset))
        return FAIL(
            error,
            "the image %s does not fit %s, and cannot be cut since its objects' places are fractions of all of it",
            describe_image(source, path, place).text, describe_bounds(target->tensor).text);
    if (facts.is_cut && target->cut_lists.count++ == 0)
        target->cut_lists.first = describe_image(source, path, place);
    if (facts.decoding_bytes > images->most_decoding_bytes) {
        images->most_decoding_bytes = facts.decoding_bytes;
        images->largest = describe_image(source, path, place);
    }
    if (facts.orientation != EXIF_UPRIGHT && !source->objects_fit_upright && dataset_wants_shapes(source->dataset) &&
        images->turned_from_shapes.count++ == 0)
        images->turned_from_shapes.first = describe_image(source, path, place);
    if (!images->places && !((images->places = store_new(&source->options->files, error)) &&
                             (images->details = store_new(&source->options->files, error))))
        return false;
    place.path_offset = store_size(images->details);
    place.path_bytes = (int64_t)strlen(path) + 1;
    place.offset = place.kind == PLACE_COPY ? place.path_offset + place.path_bytes : bytes.offset;
    place.size = bytes.size;
    place.width = (int32_t)facts.width;
    place.height = (int32_t)facts.height;
    place.orientation = facts.orientation;
    return store_append(images->details, path, place.path_bytes, error) &&
           (place.kind != PLACE_COPY || copy_extent(bytes, images->details, error)) &&
           defer_row(&target->column, store_size(images->places) / (int64_t)sizeof place, &facts.shape, error) &&
           store_append(images->places, &place, sizeof place, error);
}

// A table that comes through a pipe has no folder.
static int folder_length(const char *table) {
    const char *slash = table ? strrchr(table, '/') : NULL;
    struct stat status;
    return slash && strcmp(table, "/dev/stdin") != 0 && stat(table, &status) == 0 && S_ISREG(status.st_mode)
               ? (int)(slash + 1 - table)
               : 0;
}

static bool is_readable_file(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, R_OK) == 0;
}

bool image_column_add_file(Source *source, Target *target, const char *table, Span path, Error *error) {
    char whole[PATH_MAX];
    int start = path.length > 0 && *path.text != '/' ? folder_length(table) : 0;
    if (path.length <= 0 || start + path.length >= PATH_MAX || memchr(path.text, '\0', path.length)) {
        error_format(error, "%s is not the path of an image", describe_span(path).text);
        return add_unreadable(source, target, error);
    }
    snprintf(whole, sizeof whole, "%.*s%.*s", start, start ? table : "", (int)path.length, path.text);
    Store *file = open_image_file(whole, source->options, error);
    if (!file && is_readable_file(whole)) // a failure that is not the file's own fault must not be skipped
        return false;
    if (!file)
        return add_unreadable(source, target, error);
    bool ok = add_image(source, target, whole, store_extent(file), (Place){.kind = PLACE_FILE}, error);
    store_release(file);
    return ok;
}

bool image_column_add_part(Source *source, Target *target, Extent part, int64_t source_row, Error *error) {
    Place place = {store_is_scratch(part.store) ? PLACE_COPY : PLACE_PART, .source_row = source_row};
    return add_image(source, target, source->path, part, place, error);
}

void image_column_finish(const Target *target, FILE *notes) {
    const ImageColumn *images = &target->images;
    if (images->most_decoding_bytes > IMAGE_THREAD_PLANNED_BYTES)
        note(notes, "note: decoding %s takes %s, and the memory plan allows each thread %s", images->largest.text,
             describe_bytes(images->most_decoding_bytes).text, describe_bytes(IMAGE_THREAD_PLANNED_BYTES).text);
    if (images->turned_from_shapes.count > 0)
        note(notes,
             "warning: %s: EXIF data turns %jd of the images, first %s, and their annotations have no size that shows "
             "whether the boxes were drawn that way up. The boxes are not turned; if they were drawn on the stored "
             "pixels, remove the images' EXIF orientation",
             target->name, images->turned_from_shapes.count, images->turned_from_shapes.first.text);
}

// Gives zeros for a row that holds finished pixels.
static bool read_place(const Target *target, int64_t row, Place *place, Error *error) {
    int64_t number = column_deferred_number(&target->column, row);
    *place = (Place){0};
    return number < 0 ||
           store_read(target->images.places, number * (int64_t)sizeof *place, place, sizeof *place, error);
}

// A mask may have another size than its image, since both are stretched, unless the sides are run-time sizes.
static bool mask_fits(Place mask, Place image, bool keeps_size) {
    if (mask.width == 0 || image.width == 0)
        return true;
    int64_t across = (int64_t)mask.width * image.height, down = (int64_t)mask.height * image.width;
    int64_t rounding = MAX(mask.width + mask.height, image.width + image.height);
    bool size_shows_turn = image.width != image.height && image.orientation >= EXIF_FIRST_TRANSPOSED;
    return (keeps_size ? mask.width == image.width && mask.height == image.height : llabs(across - down) < rounding) &&
           (mask.orientation == image.orientation || size_shows_turn);
}

static bool warn_of_misfits(const Target *masks, const Target *images, int64_t count, int64_t row, FILE *notes,
                            Error *error) {
    EncodedImage mask, image = {0};
    Place of_mask, of_image;
    bool ok = encoded_image_open(masks, row, &mask, error) && encoded_image_open(images, row, &image, error) &&
              read_place(masks, row, &of_mask, error) && read_place(images, row, &of_image, error);
    if (ok)
        note(notes,
             "warning: %s: %jd of the masks may not lie over their images, first %s, which is %d x %d, while %s is %d "
             "x %d%s",
             masks->name, count, encoded_image_name(&mask).text, of_mask.width, of_mask.height,
             encoded_image_name(&image).text, of_image.width, of_image.height,
             of_mask.orientation == of_image.orientation ? "" : "; EXIF data turns only one of them");
    encoded_image_close(&mask);
    encoded_image_close(&image);
    return ok;
}

bool image_column_compare(const Target *masks, const Target *images, FILE *notes, Error *error) {
    int64_t misfits = 0, first = 0;
    for (int64_t row = 0; masks->images.places && images->images.places && row < masks->column.rows; row++) {
        Place mask, image;
        if (!read_place(masks, row, &mask, error) || !read_place(images, row, &image, error))
            return false;
        if (!mask_fits(mask, image, count_ragged_axes(masks->tensor) == 2) && misfits++ == 0)
            first = row;
    }
    return misfits == 0 || warn_of_misfits(masks, images, misfits, first, notes, error);
}

// A path that has been opened is shorter than PATH_MAX.
bool encoded_image_open(const Target *target, int64_t row, EncodedImage *image, Error *error) {
    const ImageColumn *images = &target->images;
    int64_t number = column_deferred_number(&target->column, row);
    image->bytes.store = image->opened = NULL;
    if (number < 0)
        return true;
    Place place;
    if (!store_read(images->places, number * (int64_t)sizeof place, &place, sizeof place, error) ||
        !store_read(images->details, place.path_offset, image->path, place.path_bytes, error) ||
        (place.kind != PLACE_COPY && !(image->opened = open_image_file(image->path, target->column.options, error))))
        return false;
    image->source_row = place.source_row;
    image->bytes = (Extent){image->opened ? image->opened : images->details, place.offset, place.size};
    int64_t size = store_size(image->bytes.store);
    return (place.kind == PLACE_FILE ? size == place.size : size >= place.offset + place.size) ||
           FAIL(error, "%s has changed since it was opened", image->path);
}

void encoded_image_close(EncodedImage *image) {
    store_release(image->opened);
}

ImageName encoded_image_name(const EncodedImage *image) {
    ImageName name;
    if (image->source_row)
        snprintf(name.text, sizeof name.text, "%s: row %jd", image->path, image->source_row);
    else
        snprintf(name.text, sizeof name.text, "%s", image->path);
    return name;
}

bool encoded_image_blame(const EncodedImage *image, Error *error) {
    return FAIL_WITHIN(error, "%s: ", encoded_image_name(image).text);
}
