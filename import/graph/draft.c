#include "import/graph/draft.h"

#include "common/bytes/span.h"
#include "import/shared/spelling.h"

enum { LINE_WIDTH = 120, CONTINUATION_INDENT = 4, MAX_NAME_BYTES = 100 };

void draft_add_hole(Draft *draft, Hole hole) {
    text_printf(&draft->text, "%c", HOLE_MARK);
    vec_push(draft->text.arena, &draft->holes, hole);
}

void draft_append(Draft *draft, const Draft *more) {
    text_printf(&draft->text, "%s", text_string(&more->text));
    FOR_EACH (hole, more->holes)
        vec_push(draft->text.arena, &draft->holes, *hole);
}

bool draft_equal(const Draft *a, const Draft *b) {
    bool are_equal = strcmp(text_string(&a->text), text_string(&b->text)) == 0;
    for (int i = 0; are_equal && i < a->holes.count; i++)
        are_equal = strcmp(a->holes.items[i].text, b->holes.items[i].text) == 0;
    return are_equal;
}

static void fill_hole(Text *out, const Hole *hole, const char *filling) {
    const char *text = filling ? filling : hole->text;
    if (!hole->keyword)
        text_printf(out, literal_precedence(text) < hole->wanted ? "(%s)" : "%s", text);
    else if (!hole->standard || strcmp(text, hole->standard) != 0)
        text_printf(out, "%s%s%s%s", out->bytes[out->length - 1] == '(' ? "" : ", ", hole->keyword,
                    *hole->keyword ? " = " : "", text);
}

// Where to break a line that starts at `depth` brackets, or NULL. It is after a comma within brackets, which the
// language allows: the last of those in the fewest brackets, among those that leave the first part neither short nor
// long.
static const char *find_break(Span line, int width, int *depth) {
    const char *best = NULL;
    int level = *depth;
    bool in_string = false;
    for (const char *at = line.text; at + 1 < span_end(line) && (in_string || *at != '#'); at++) {
        if (at - line.text >= width && best)
            break;
        in_string ^= *at == '"';
        level += in_string ? 0 : (*at == '(' || *at == '[') - (*at == ')' || *at == ']');
        bool is_better = !best || level <= *depth || best - line.text < width / 3;
        if (!in_string && level > 0 && *at == ',' && at[1] == ' ' && is_better) {
            best = at;
            *depth = level;
        }
    }
    return best;
}

static void print_line(Text *out, Span line) {
    int indent = 0, depth = 0, column = 0;
    while (indent < line.length && line.text[indent] == ' ')
        indent++;
    for (const char *comma;
         column + line.length > LINE_WIDTH && (comma = find_break(line, LINE_WIDTH - column, &depth));) {
        column = indent + CONTINUATION_INDENT;
        text_printf(out, "%.*s\n%*s", (int)(comma + 1 - line.text), line.text, column, "");
        line = span_between(comma + 2, span_end(line));
    }
    text_append(out, line.text, line.length);
}

void draft_print(Text *out, const Draft *draft, const char *const *fillings) {
    Text filled = {.arena = out->arena};
    Span rest = span_of(text_string(&draft->text)), piece;
    for (int i = 0; span_next_item(&rest, HOLE_MARK, &piece); i++) {
        text_append(&filled, piece.text, piece.length);
        if (i < draft->holes.count)
            fill_hole(&filled, &draft->holes.items[i], fillings ? fillings[i] : NULL);
    }
    for (rest = span_of(text_string(&filled)); span_next_item(&rest, '\n', &piece);) {
        print_line(out, piece);
        text_printf(out, "%s", rest.text ? "\n" : "");
    }
}

// ---- Names ----

bool names_have(const NameSet *set, const char *name) {
    while (set && !map_get_text(&set->names, name))
        set = set->outer;
    return set;
}

void names_add(Arena *arena, NameSet *set, const char *name) {
    *map_slot_text(arena, &set->names, name) = set;
}

void names_add_words(Arena *arena, NameSet *set, const char *text, bool only_called) {
    for (const char *at = text; *at; at += *at != '\0') {
        const char *start = at;
        while (ascii_is_letter(*at) || ascii_is_digit(*at) || *at == '_')
            at++;
        if (at > start && !ascii_is_digit(*start) && (!only_called || *at == '('))
            *map_slot(arena, &set->names, start, at - start) = set;
    }
}

const char *names_take(Arena *arena, NameSet *set, const char *wanted) {
    const char *base = spell_name(arena, arena_format(arena, "%.*s", MAX_NAME_BYTES, wanted)), *name = base;
    bool is_class = *base >= 'A' && *base <= 'Z' && !ascii_is_digit(base[strlen(base) - 1]);
    for (int number = 2; names_have(set, name); number++)
        name = arena_format(arena, is_class ? "%s%d" : "%s_%d", base, number);
    names_add(arena, set, name);
    return name;
}
