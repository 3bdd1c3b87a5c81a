#include "import/hub/template.h"

#include "common/bytes/span.h"
#include "support/diagnostic.h"
#include "support/embedded.h"

extern const EmbeddedFile template_files[];

void holes_fill(Holes *holes, const char *name, const char *text) {
    *map_slot_text(holes->arena, &holes->texts, name) = (void *)text;
}

void holes_switch(Holes *holes, const char *name, bool is_on) {
    holes_fill(holes, name, is_on ? "" : NULL);
}

// Moves past the name that follows a sign, and gives its hole's text or NULL.
static const char *take_hole(const Holes *holes, const char **at) {
    const char *name = *at + 1;
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz_");
    *at = name + length;
    return map_get(&holes->texts, name, length);
}

static void expand_line(const Holes *holes, Span line, Text *out) {
    const char *at = line.text, *end = span_end(line);
    if (*at == '?' || *at == '!') {
        bool needs_filled = *at == '?';
        if ((take_hole(holes, &at) != NULL) != needs_filled)
            return;
        at += at < end;
    }
    while (at < end) {
        if (*at != '$') {
            text_append(out, at++, 1);
            continue;
        }
        const char *text = take_hole(holes, &at);
        ENSURE(text);
        text_printf(out, "%s", text);
    }
    text_printf(out, "\n");
}

const char *template_expand(const Holes *holes, const char *name) {
    const EmbeddedFile *file = embedded_file(template_files, arena_format(holes->arena, "%s.dl.in", name));
    ENSURE(file);
    Text out = {.arena = holes->arena};
    for (Span rest = span_between(file->start, file->end - 1), line; span_next_item(&rest, '\n', &line);)
        expand_line(holes, line, &out);
    return arena_format(holes->arena, "%.*s", (int)out.length - 1, text_string(&out));
}
