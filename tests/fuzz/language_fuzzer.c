// The scanner, the parser and the compile-time evaluator, with the library.
#include "frontend/frontend.h"
#include "frontend/sources/library.h"
#include "tests/fuzz/fuzzer.h"

#include <stdio.h>

// An endless loop should cost milliseconds, not the seconds that a real program may take.
enum { LIMIT_DIVISOR = 200 };

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static const Library *library; // it takes longer to parse than most inputs take to run
    if (!library)
        library = library_parse(arena_create());
    Arena *arena = arena_create();
    FrontendOptions options = {.limit_divisor = LIMIT_DIVISOR, .library = library};
    puts(frontend_load_text(arena, "input.dl", (const char *)bytes, size, &options) ? "read" : "refused");
    arena_destroy(arena);
    return FUZZ_DONE;
}
