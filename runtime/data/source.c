#include "common/macros.h"
#include "runtime/data/expand.h"
#include "runtime/data/image_support.h"
#include "runtime/data/selection.h"

#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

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

// In the order of trial: the surest signs come first. What none of them claims is text.
static const struct Format {
    const char *endings[4];
    bool (*recognizes)(FileHead head);
    bool (*load)(Source *source, Error *error);
} formats[] = {
    {{".tfrecord", ".tfrecords"}, is_tfrecord, tfrecord_load},
    {{".npy"}, is_npy, npy_load},
    {{".npz"}, is_npz, npz_load},
    {{".safetensors"}, is_safetensors, tensors_load},
    {{".jpg", ".jpeg", ".png"}, is_image, image_load},
    {{".idx", "-ubyte"}, is_idx, idx_load},
};

// Formats that users may well try, to be refused by name.
static const struct {
    const char *magic, *advice;
} foreign_formats[] = {
    {"PAR1", "a Parquet file; save it as CSV, JSON Lines or NPZ"},
    {"ARROW1", "an Arrow file; save it as CSV, JSON Lines or NPZ"},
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

bool name_ends_with(const char *path, const char *ending) {
    size_t length = strlen(path), ending_length = strlen(ending);
    if (length > 3 && strcasecmp(path + length - 3, ".gz") == 0)
        length -= 3;
    return length >= ending_length && strncasecmp(path + length - ending_length, ending, ending_length) == 0;
}

static bool is_ascii_text(FileHead head) {
    for (int64_t i = 0; i < head.count; i++)
        if ((head.bytes[i] < ' ' || head.bytes[i] > '~') && !ascii_is_space((char)head.bytes[i]))
            return false;
    return true;
}

// The content decides. Failing that the name does, so that a damaged file is described in its own format's terms.
static const struct Format *find_format(const char *path, FileHead head) {
    for (int i = 0; i < COUNT_OF(formats); i++)
        if (formats[i].recognizes(head))
            return &formats[i];
    for (int i = 0; i < COUNT_OF(formats); i++)
        for (const char *const *ending = formats[i].endings; *ending; ending++)
            if (name_ends_with(path, *ending))
                return &formats[i];
    return NULL;
}

// For a list such as VOC/ImageSets/Main/train.txt, gives "VOC/" for free(). Otherwise NULL.
static char *find_voc_root(const char *path) {
    char *root = NULL;
    for (int tries = 0; !root && tries < 2 && name_ends_with(path, ".txt"); tries++) {
        char *whole = tries ? realpath(path, NULL) : strdup(path), *sets = NULL;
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

static bool load_text(Source *source, Error *error) {
    const ImageSupport *images = source->dataset->request.images;
    char *root = images && !source->options->columns ? find_voc_root(source->path) : NULL;
    bool ok = root ? images->load_list(source, root, error) : text_file_load(source, error);
    free(root);
    return ok;
}

static bool load_by_format(Source *source, Error *error) {
    uint8_t bytes[HEAD_BYTES];
    FileHead head = {bytes, MIN(source->bytes.size, HEAD_BYTES), source->bytes.size};
    if (head.count == 0)
        return FAIL(error, "the file is empty");
    if (!extent_read(source->bytes, 0, bytes, head.count, error))
        return false;
    const struct Format *format = find_format(source->path, head);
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

static Target *find_target(const Dataset *dataset, Span name) {
    for (int64_t i = 0; i < dataset->target_count; i++)
        if (target_is_declared(&dataset->targets[i]) && span_equal(span_of(dataset->targets[i].name), name))
            return &dataset->targets[i];
    return NULL;
}

static void append_inputs(const Dataset *dataset, bool only_used, Error *error) {
    const char *separator = "";
    for (int64_t i = 0; i < dataset->request.input_count; i++)
        if (only_used ? dataset->targets[i].used : target_is_declared(&dataset->targets[i])) {
            error_append(error, "%s%s", separator, dataset->targets[i].name);
            separator = ", ";
        }
}

// A path may have '=' in it too, as in year=2024/part.csv.
static bool split_argument(Source *source, const char *argument, Error *error) {
    const char *equals = strchr(argument, '=');
    source->path = argument;
    if (!equals || memchr(argument, '/', equals - argument) || access(argument, F_OK) == 0)
        return true;
    source->path = equals + 1;
    if ((source->named = find_target(source->dataset, span_between(argument, equals))))
        return true;
    error_format(error, "%s is not a file, and %.*s is not an input; the inputs are ", argument,
                 (int)(equals - argument), argument);
    append_inputs(source->dataset, false, error);
    return false;
}

static bool load_source(Source *source, Error *error) {
    struct stat status;
    if (stat(source->path, &status) == 0 && S_ISDIR(status.st_mode))
        return (check_reads_images(source, "a folder", error) &&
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

bool source_read(Dataset *dataset, const char *argument, Error *error) {
    Source source = {.dataset = dataset, .options = dataset->request.options, .first_row = -1};
    if (!split_argument(&source, argument, error) || !load_source(&source, error))
        return false;
    OriginFile origin = {source.path, source.first_row, source.filled ? source.filled->rows : source.first_row};
    return origins_add_file(&dataset->origins, origin, error);
}

bool source_offers(const Source *source, const Target *target) {
    if (!target_is_declared(target))
        return false;
    return !source->named || source->named == target || (!target->tensor && source->supplied > 0);
}

// Several files may have the ids of the same rows. The first one gives them, and the others must agree.
static bool wants_ids(const Source *source) {
    const Dataset *dataset = source->dataset;
    if (source->first_row >= 0)
        return dataset->ids.rows == source->first_row;
    int64_t most_rows = 0;
    for (int64_t i = 0; i < dataset->request.input_count; i++)
        most_rows = MAX(most_rows, dataset->targets[i].column.rows);
    return source->supplied == 1 || dataset->ids.rows == 0 || dataset->ids.rows < most_rows;
}

// Sources usually come in the order of their rows, so the reader seldom has to start again.
static bool start_comparing_ids(Source *source, Error *error) {
    IdReader *reader = &source->dataset->earlier_ids;
    if (!reader->ids || reader->row > source->first_row)
        *reader = (IdReader){.ids = &source->dataset->ids};
    source->compares_ids = true;
    for (Span id; reader->row < source->first_row;)
        if (!id_reader_next(reader, &id, error))
            return false;
    return true;
}

bool source_add_id(Source *source, Span id, bool is_text, Error *error) {
    Dataset *dataset = source->dataset;
    source->compares_ids &= dataset->earlier_ids.row < dataset->ids.rows;
    if (!source->compares_ids)
        return id_column_add(&dataset->ids, id, is_text, source->options, error);
    Span earlier;
    return id_reader_next(&dataset->earlier_ids, &earlier, error) &&
           (span_equal(id, earlier) || FAIL(error, "the id is %s, but an earlier file has %s for this row",
                                            describe_span(id).text, describe_span(earlier).text));
}

bool source_claim(Source *source, Target *target, bool *wanted, Error *error) {
    source->supplied++;
    target->supplied = true;
    *wanted = target->tensor ? target->used : wants_ids(source);
    if (!target->tensor && !*wanted && source->first_row >= 0 && source->first_row < source->dataset->ids.rows)
        return *wanted = start_comparing_ids(source, error);
    if (!target->tensor || !target->used)
        return true;
    if (source->first_row >= 0 && source->first_row != target->column.rows)
        return FAIL(error,
                    "its rows would be torn apart: the files before it have %jd rows of %s, but %jd of another "
                    "of its inputs",
                    target->column.rows, target->name, source->first_row);
    source->first_row = target->column.rows;
    source->filled = &target->column;
    return true;
}

Target *source_sole_target(Source *source, Error *error) {
    const Dataset *dataset = source->dataset;
    const char *slash = strrchr(source->path, '/'), *file = slash ? slash + 1 : source->path;
    Target *target = source->named ? source->named : find_target(dataset, (Span){file, (int64_t)strcspn(file, ".")});
    if (target)
        return target;
    int64_t used = 0;
    for (int64_t i = 0; i < dataset->request.input_count; i++)
        if (dataset->targets[i].used && used++ == 0)
            target = &dataset->targets[i];
    if (used == 1)
        return target;
    error_format(error, "its array has no name; write NAME=%s, where NAME is one of ", source->path);
    append_inputs(dataset, true, error);
    return NULL;
}

bool source_refuse_names(const Source *source, const Span *names, int64_t count, const char *noun, Error *error) {
    error_format(error, "none of its %s (%s) is named after ", noun, describe_names(names, count).text);
    if (source->named) {
        error_append(error, "%s", source->named->name);
    } else {
        error_append(error, "an input: ");
        append_inputs(source->dataset, true, error);
    }
    for (int64_t i = 0; i < source->dataset->target_count; i++)
        if (source->dataset->targets[i].used && source->dataset->targets[i].hint_is_flag) {
            error_append(error, "; %s", source->dataset->targets[i].hint.text);
            return false;
        }
    error_append(error, "; --input NAME=COLUMN reads an input from another name");
    return false;
}
