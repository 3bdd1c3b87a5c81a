// What the targets for imported graphs share.
#pragma once

#include "import/graph/graph_import.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/fuzz/memory_file.h"

#include <stdlib.h>
#include <unistd.h>

// Reads the file, and writes its program. Prints "read" or "refused", and aborts if a refusal has no message.
static inline int fuzz_graph(const void *bytes, size_t size, ForeignReader *read) {
    static const Library *library; // it takes longer to parse than most inputs take to run
    if (!library)
        library = library_parse(arena_create());
    MemoryFile file = memory_file(bytes, size);
    Text text = {.arena = arena_create()};
    ForeignGraph graph;
    Error error = {0};
    bool ok = foreign_read(&graph, text.arena, file.path, read, &error) &&
              graph_to_source(library, &graph, NULL, "weights", &text, &error);
    if (!ok && !*error.message)
        abort();
    puts(ok ? "read" : "refused");
    foreign_close(&graph);
    arena_destroy(text.arena);
    close(file.descriptor);
    return FUZZ_DONE;
}
