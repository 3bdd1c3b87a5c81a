#include "runtime/data/compression/zip_writer.h"

#include "common/bytes/zip.h"
#include "common/macros.h"

#include <errno.h>
#include <minizip/zip.h>

enum { FLAG_UTF8 = 1 << 11 };

static void *give_stream(void *stream, UNUSED const void *name, UNUSED int mode) {
    return stream;
}

static int keep_stream(UNUSED void *context, UNUSED void *stream) {
    return 0;
}

// Has minizip use a stream that is open already, and leave it open.
static zlib_filefunc64_def functions_for(FILE *stream) {
    zlib_filefunc64_def functions;
    fill_fopen64_filefunc(&functions);
    functions.opaque = stream;
    functions.zopen64_file = give_stream;
    functions.zclose_file = keep_stream;
    return functions;
}

static bool refuse_writing(Error *error) {
    return FAIL(error, "%s", strerror(errno));
}

// Each has the same date, so that equal contents give equal files.
static bool write_member(zipFile writer, const ZipContent *member, Error *error) {
    const zip_fileinfo facts = {.tmz_date = {.tm_mday = 1, .tm_year = 1980}};
    const int is_zip64 = 1;
    if (strlen(member->name) > UINT16_MAX)
        return FAIL(error, "a member's name is too long for a zip archive");
    if (zipOpenNewFileInZip4_64(writer, member->name, &facts, NULL, 0, NULL, 0, NULL, ZIP_STORED, 0, 0, 0, 0, 0, NULL,
                                0, 0, FLAG_UTF8, is_zip64) != ZIP_OK ||
        zipWriteInFileInZip(writer, member->head.text, member->head.length) != ZIP_OK)
        return refuse_writing(error);
    char chunk[STORE_BUFFER_BYTES];
    for (int64_t done = 0, size = store_size(member->rest); done < size; done += sizeof chunk) {
        int64_t count = MIN(size - done, (int64_t)sizeof chunk);
        if (!store_read(member->rest, done, chunk, count, error))
            return false;
        if (zipWriteInFileInZip(writer, chunk, count) != ZIP_OK)
            return refuse_writing(error);
    }
    return zipCloseFileInZip(writer) == ZIP_OK || refuse_writing(error);
}

bool zip_write(FILE *stream, const ZipContent *members, int64_t count, Error *error) {
    zlib_filefunc64_def functions = functions_for(stream);
    zipFile writer = zipOpen2_64("", APPEND_STATUS_CREATE, NULL, &functions);
    if (!writer)
        return FAIL_OUT_OF_MEMORY(error);
    bool ok = true;
    for (int64_t i = 0; ok && i < count; i++)
        ok = write_member(writer, &members[i], error);
    bool is_closed = zipClose(writer, NULL) == ZIP_OK;
    return ok && (is_closed || refuse_writing(error));
}
