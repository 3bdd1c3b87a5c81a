#include "runtime/data/formats/formats.h"

#include "common/base/file.h"
#include "common/macros.h"
#include "runtime/data/compression/expand.h"
#include "runtime/data/formats/shards.h"
#include "runtime/data/images/image_support.h"

#include <stdlib.h>
#include <sys/stat.h>

enum { HEAD_BYTES = 16 };

static bool check_reads_images(const Source *source, const char *what, Error *error) {
    return source->dataset->request.images ||
           FAIL(error,
                "it is %s, but the program reads no images; an input does if it is declared like "
                "`input photo: u8[batch, 3, 224, 224] = image(\"file\")`",
                what);
}

static bool is_image(FileHead head) {
    return is_jpeg(head) || is_png(head);
}

static bool image_load(Source *source, Error *error) {
    return check_reads_images(source, "an image", error) && source->dataset->request.images->load_image(source, error);
}

const Format image_format = {{".jpg", ".jpeg", ".png"}, is_image, image_load};

static const Format *const formats[] = {
#define FORMAT(name) &name##_format,
#include "runtime/data/formats/formats.def"
};

// Formats that users may well try, to be refused by name.
static const struct {
    const char *magic, *advice;
} foreign_formats[] = {
    {"ARROW1", "an Arrow file; save it as Parquet"},
    {"\xFF\xFF\xFF\xFF", "an Arrow stream, as in Hugging Face's cache; save it with to_parquet()"},
    {"\x89HDF", "an HDF5 file; save its arrays as NPZ"},
    {"SQLite format 3", "an SQLite database; save the table as CSV"},
    {"\x80\x02", "a Python pickle; save its arrays as NPZ"},
    {"\x80\x03", "a Python pickle; save its arrays as NPZ"},
    {"\x80\x04\x95", "a Python pickle; save its arrays as NPZ"},
    {"\x80\x05\x95", "a Python pickle; save its arrays as NPZ"},
    {"\xD0\xCF\x11\xE0", "an Excel workbook; save it as CSV"},
    {"BZh9", "compressed with bzip2; unpack it, or use gzip"},
    {"\xFD\x37zXZ", "compressed with xz; unpack it, or use gzip"},
    {"\x28\xB5\x2F\xFD", "compressed with zstd; unpack it, or use gzip"},
    {"\x04\x22\x4D\x18", "compressed with lz4; unpack it, or use gzip"},
    {"\x1F\x8B\x08", "gzipped twice; unpack it once"},
    {"version https://", "a Git LFS pointer, not the data; fetch it with git lfs pull"},
};

static bool is_ascii_text(FileHead head) {
    for (int64_t i = 0; i < head.count; i++)
        if ((head.bytes[i] < ' ' || head.bytes[i] > '~') && !ascii_is_space((char)head.bytes[i]))
            return false;
    return true;
}

// The content decides. Failing that the name does, so that a damaged file is described in its own format's terms.
static const Format *find_format(const char *path, FileHead head) {
    for (int i = 0; i < COUNT_OF(formats); i++)
        if (formats[i]->recognizes(head))
            return formats[i];
    for (int i = 0; i < COUNT_OF(formats); i++)
        for (const char *const *ending = formats[i]->endings; *ending; ending++)
            if (name_ends_with(path, *ending))
                return formats[i];
    return NULL;
}

static bool load_text(Source *source, Error *error) {
    const ImageSupport *images = source->dataset->request.images;
    bool is_of_images = false;
    return (!images || source->options->columns || images->load_text(source, &is_of_images, error)) &&
           (is_of_images || text_file_load(source, error));
}

static bool load_by_format(Source *source, Error *error) {
    uint8_t bytes[HEAD_BYTES];
    FileHead head = {bytes, MIN(source->bytes.size, HEAD_BYTES)};
    if (head.count == 0)
        return FAIL(error, "the file is empty");
    if (!extent_read(source->bytes, 0, bytes, head.count, error))
        return false;
    const Format *format = find_format(source->path, head);
    if (format && format->recognizes(head))
        return format->load(source, error);
    for (int i = 0; i < COUNT_OF(foreign_formats); i++) {
        Span magic = span_of(foreign_formats[i].magic);
        if (magic.length <= head.count && memcmp(bytes, magic.text, magic.length) == 0)
            return FAIL(error, "it is %s", foreign_formats[i].advice);
    }
    if (!format)
        return load_text(source, error);
    if (!is_ascii_text(head))
        return format->load(source, error);
    return load_text(source, error) || FAIL_WITHIN(error, "it holds text, whatever its name says: ");
}

static const GivenSource *find_given(const DataOptions *options, const char *name) {
    for (int i = 0; i < MAX_GIVEN_SOURCES; i++)
        if (options->given_sources[i].name == name)
            return &options->given_sources[i];
    return NULL;
}

static bool load_source(Source *source, Error *error) {
    const GivenSource *given = find_given(source->options, source->path);
    if (given)
        return given->load(source, given->rows, error) || FAIL_WITHIN(error, "%s: ", source->path);
    struct stat status;
    if (stat(source->path, &status) == 0 && S_ISDIR(status.st_mode))
        return (check_reads_images(source, "a folder without Parquet files", error) &&
                source->dataset->request.images->load_folder(source, error)) ||
               FAIL_WITHIN(error, "%s: ", source->path);
    Store *store = open_expanded(source->path, source->options, error);
    if (!store)
        return false;
    source->bytes = store_extent(store);
    bool ok = load_by_format(source, error) || FAIL_WITHIN(error, "%s: ", source->path);
    store_release(store);
    return ok;
}

static bool read_one(Source *source, Error *error) {
    if (!load_source(source, error))
        return false;
    OriginFile origin = {source->path, source->first_row, source->filled ? source->filled->rows : source->first_row};
    return origins_add_file(&source->dataset->origins, origin, error);
}

// `error` comes with the reason why the folder's search for shards failed, which is told if it has no images either.
static bool read_despite_search(Source *source, Error *error) {
    Error of_search = *error;
    if (of_search.cause == ERROR_OUT_OF_MEMORY)
        return false;
    if (read_one(source, error))
        return true;
    error_append(error, "\n  The search for Parquet files there failed too: %s", of_search.message);
    return false;
}

bool source_read(Dataset *dataset, const char *argument, Error *error) {
    Source source = {.dataset = dataset, .options = dataset->request.options, .first_row = -1};
    if (!source_split_argument(&source, argument, error))
        return false;
    if (find_given(source.options, source.path))
        return read_one(&source, error);
    if (names_standard_stream(source.path)) {
        source.path = STANDARD_INPUT;
        return read_one(&source, error);
    }
    Shards shards = {0};
    bool ok = shards_find(&shards, source.path, dataset->request.images != NULL, error);
    if (ok && shards.paths.count == 0)
        ok = read_one(&source, error);
    else if (!ok && shards.may_be_images)
        ok = read_despite_search(&source, error);
    for (int64_t i = 0; ok && i < shards.paths.count; i++) {
        Source shard = source;
        shard.path = shards.paths.items[i];
        shard.partitions = shard.path + MIN((size_t)shards.root_length, strlen(shard.path));
        ok = read_one(&shard, error);
    }
    names_free(&shards.paths);
    return ok;
}
