#include "driver/html.h"

#include "common/base/tensor.h"
#include "common/macros.h"

#include <string.h>

const char *html_escape(Arena *arena, const char *text) {
    Text escaped = {.arena = arena};
    while (*text) {
        size_t plain = strcspn(text, "<>&\"'");
        text_append(&escaped, text, plain);
        text += plain;
        if (*text)
            text_printf(&escaped, "&#%d;", *text++);
    }
    return text_string(&escaped);
}

const char *html_bytes(Arena *arena, int64_t bytes) {
    return arena_format(arena, "%s", describe_bytes(bytes).text);
}

const char *html_flops(Arena *arena, double flops) {
    static const char *const prefixes[] = {"", "k", "M", "G", "T", "P"};
    int prefix = 0;
    for (; flops >= 999.5 && prefix < COUNT_OF(prefixes) - 1; prefix++)
        flops /= 1000;
    return arena_format(arena, "%.3g %sFLOP", flops, prefixes[prefix]);
}
