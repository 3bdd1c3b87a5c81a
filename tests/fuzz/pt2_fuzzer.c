// A .pt2 file, from its members to a program. The input is four members with a `|` between them, which this puts in a
// zip archive, since few changes to an archive leave it one. zip_fuzzer.c tries those.
#include "common/bytes/zip.h"
#include "common/macros.h"
#include "import/pt2/pt2.h"
#include "tests/fuzz/graph_harness.h"

// Where the fields lie in a member's entry, and in the record that ends the archive.
enum { ENTRY_PACKED_SIZE = 20, ENTRY_NAME_LENGTH = 28, ENTRY_HEADER_OFFSET = 42 };
enum { END_LIST_BYTES = 12, END_LIST_OFFSET = 16 };

// Appends a record that is zero but for its signature, and gives where it starts.
static size_t add_record(Text *text, uint32_t signature, size_t bytes) {
    char record[ZIP_ENTRY_BYTES] = {0};
    memcpy(record, &signature, sizeof signature);
    text_append(text, record, bytes);
    return text->length - bytes;
}

static void set_field(Text *text, size_t place, size_t bytes, uint64_t value) {
    memcpy(text->bytes + place, &value, bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static const char *const names[] = {"m/models/model.json", "m/data/weights/model_weights_config.json",
                                        "m/data/constants/model_constants_config.json", "m/data/weights/weight_0"};
    Arena *arena = arena_create();
    Text zip = {.arena = arena}, list = {.arena = arena};
    Span rest = {size ? (const char *)bytes : "", (int64_t)size}, member;
    for (int i = 0; i < COUNT_OF(names) && span_next_item(&rest, '|', &member); i++) {
        size_t entry = add_record(&list, ZIP_ENTRY, ZIP_ENTRY_BYTES);
        set_field(&list, entry + ENTRY_PACKED_SIZE, 4, member.length);
        set_field(&list, entry + ENTRY_NAME_LENGTH, 2, strlen(names[i]));
        set_field(&list, entry + ENTRY_HEADER_OFFSET, 4, add_record(&zip, ZIP_LOCAL, ZIP_LOCAL_BYTES));
        text_append(&list, names[i], strlen(names[i]));
        text_append(&zip, member.text, member.length);
    }
    text_append(&zip, list.bytes, list.length);
    size_t end = add_record(&zip, ZIP_END, ZIP_END_BYTES);
    set_field(&zip, end + END_LIST_BYTES, 4, list.length);
    set_field(&zip, end + END_LIST_OFFSET, 4, end - list.length);
    fuzz_graph(zip.bytes, zip.length, pt2_read);
    arena_destroy(arena);
    return FUZZ_DONE;
}
