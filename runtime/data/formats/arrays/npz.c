// A zip archive of NPY files.
#include "common/bytes/bytes.h"
#include "runtime/data/compression/zip.h"
#include "runtime/data/formats/arrays/arrays.h"

#include <stdlib.h>

typedef struct {
    ZipArchive archive;
    const DataOptions *options;
} Npz;

static bool is_npz(FileHead head) {
    return head.count >= 4 && (load_little(head.bytes, 4) == ZIP_LOCAL || load_little(head.bytes, 4) == ZIP_END);
}

static bool open_member(void *context, int64_t index, Array *array, Error *error) {
    const Npz *npz = context;
    return zip_extract(&npz->archive, index, npz->options, &array->data, error) &&
           npy_read_header(array->data, array, error);
}

static bool load_members(Source *source, Npz *npz, Span *names, Error *error) {
    const Span suffix = span_of(".npy");
    int64_t arrays = 0;
    for (int64_t i = 0; i < npz->archive.count; i++) {
        Span name = npz->archive.members[i].name;
        bool is_array = span_ends_with(name, suffix);
        names[i] = (Span){name.text, name.length - (is_array ? suffix.length : 0)};
        arrays += is_array;
    }
    for (int64_t i = 0; arrays == 0 && i < npz->archive.count; i++)
        if (memmem(names[i].text, names[i].length, "/data.pkl", strlen("/data.pkl")))
            return FAIL(error, "it is a PyTorch file; save its tensors as safetensors or NPZ");
    if (arrays == 0)
        return FAIL(error, "it is a zip archive without .npy files; unpack it, or save a spreadsheet as CSV");
    return array_load_folder(source, &(ArrayFolder){names, npz->archive.count, open_member, npz}, error);
}

static bool npz_load(Source *source, Error *error) {
    Npz npz = {.options = source->options};
    Span *names = NULL;
    bool ok = zip_open(&npz.archive, source->bytes, error) &&
              (names = allocate(npz.archive.count, sizeof *names, error)) && load_members(source, &npz, names, error);
    free(names);
    zip_close(&npz.archive);
    return ok;
}

const Format npz_format = {{".npz"}, is_npz, npz_load};
