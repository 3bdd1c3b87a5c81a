#include "frontend/sources/library.h"

#include "common/base/file.h"
#include "support/embedded.h"

#include <ctype.h>
#include <string.h>

extern const EmbeddedFile std_files[];

// A definition without children, and where its text is.
typedef struct {
    Syntax definition;
    SourceFile text;
    size_t size;
} Unparsed;

static const Syntax *parse(Names *names, const SourceFile *text, size_t size) {
    const Syntax *tree = syntax_parse(names, text, size, PARSE_LIBRARY);
    ENSURE(tree);
    return tree;
}

const Library *library_parse(Arena *arena) {
    Library *library = NEW(arena, Library);
    library->names.arena = arena;
    for (const EmbeddedFile *embedded = std_files; embedded->name; embedded++) {
        SourceFile file = {embedded->name, embedded->start};
        vec_push(arena, &library->files, parse(&library->names, &file, strlen(file.text)));
    }
    return library;
}

// In std/, a line starts with a name only if it starts a statement of the top level.
static const char *next_statement(const char *text) {
    const char *line = strchr(text, '\n');
    while (line && !isalpha((unsigned char)line[1]) && line[1] != '_')
        line = strchr(line + 1, '\n');
    return line ? line + 1 : text + strlen(text);
}

static void outline_statement(Names *names, Syntax *block, SourceFile text, size_t size) {
    bool is_function = has_prefix(text.text, "fn "), is_layer = has_prefix(text.text, "layer ");
    if (!is_function && !is_layer) {
        const Syntax *tree = parse(names, &text, size);
        FOR_EACH (statement, tree->children)
            vec_push(names->arena, &block->children, *statement);
        return;
    }
    const char *name = strchr(text.text, ' ') + 1;
    Unparsed *unparsed = NEW(names->arena, Unparsed);
    *unparsed = (Unparsed){.text = text, .size = size};
    unparsed->definition.kind = is_layer ? SYNTAX_LAYER : SYNTAX_FUNCTION;
    unparsed->definition.text = names_intern(names, name, strcspn(name, "("));
    vec_push(names->arena, &block->children, &unparsed->definition);
}

const Library *library_outline(Arena *arena) {
    Library *library = NEW(arena, Library);
    library->names.arena = arena;
    for (const EmbeddedFile *embedded = std_files; embedded->name; embedded++) {
        Syntax *block = NEW(arena, Syntax);
        block->kind = SYNTAX_BLOCK;
        for (const char *start = embedded->start, *end; *start; start = end) {
            end = next_statement(start);
            outline_statement(&library->names, block, (SourceFile){embedded->name, start}, (size_t)(end - start));
        }
        vec_push(arena, &library->files, block);
    }
    return library;
}

const Syntax *library_definition(const Syntax *definition, Names *names, Map *parsed) {
    if (definition->children.count)
        return definition;
    void **known = map_slot_address(names->arena, parsed, definition);
    if (!*known) {
        const Unparsed *unparsed = (const Unparsed *)definition;
        *known = parse(names, &unparsed->text, unparsed->size)->children.items[0];
    }
    return *known;
}
