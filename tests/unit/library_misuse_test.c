// Calls every function of the library, and every operator, with seeded odd arguments. Each program must be refused or
// give sound graphs; an internal error aborts the test. Each call is a small change to the last one that was accepted,
// which gets past the first checks. `library_misuse_test TRIES` tries longer, and shows each program and message.
#include "common/macros.h"
#include "frontend/frontend.h"
#include "frontend/sources/library.h"
#include "ir/inspect.h"
#include "tests/unit/check.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_HOLES = 16, DEFAULT_TRIES = 5 };

static const char prelude[] = "input x: f32[batch, 2, 4, 4]\ninput k: i32[batch]\nparam w: f32[2, 2, 3, 3] = 1\n"
                              "v = x[:, 0, 0]\nloss = sum(w[k])\n";

// The likeliest to be accepted come first, and are drawn more often.
static const char *const values[] = {
    "x",
    "2",
    "v",
    "1",
    "k",
    "[x, x]",
    "w",
    "[2, 2]",
    "x[:, 0]",
    "4",
    "0",
    "-1",
    "0.5",
    "true",
    "false",
    "none",
    "i32(x)",
    "x > 0",
    "k > 0",
    "batch",
    "2 * batch",
    "-batch",
    "batch * batch",
    "[batch, -1]",
    "[]",
    "[0]",
    "[1]",
    "[-1, 0]",
    "[3, 2, 1, 0]",
    "[1, 1, 9, -2]",
    "[[1], [2.5]]",
    "[v, k]",
    "[batch, batch]",
    "3",
    "-5",
    "40000",
    "2 ** 31 - 1",
    "2 ** 62",
    "-2 ** 63",
    "inf",
    "inf - inf",
    "[2 ** 31 - 1, 1]",
    "step",
    "f32(step)",
    "v.T",
    "v @ v.T",
    "w[0]",
    "w[0, 0, 0]",
    "x[:, :1, :1, :1]",
    "x[none, none, none, none]",
    "x.transpose(0, 3)",
    "arange(2)",
    "zeros",
    "relu",
    "\"same\"",
    "\"none\"",
    "\"reflect\"",
    "\"circular\"",
    "\"bilinear\"",
    "\"b...,b...\"",
    "\"abii,acjk->ki\"",
};

// Each `$` is a hole for a value.
static const char *const operators[] = {
    "$ + $", "$ - $",   "$ * $",  "$ / $",    "$ // $",    "$ % $",        "$ ** $",
    "$ @ $", "$ < $",   "$ == $", "$ & $",    "-$",        "~$",           "$.T",
    "$[$]",  "$[$, $]", "$[$:$]", "$[$:$:$]", "$[..., $]", "$[:, $:$, $]", "cat([$, $], $)",
};

static const char *const assignments[] = {
    "x[$] = $",    "x[$, $] += $",   "x[:, $:$:$] = $", "v[..., $, $] = $", "x[arange(batch), $, :, $] = $",
    "k[$:$] *= $", "l = $\nl[$] = $"};

typedef struct {
    const Library *library;
    uint64_t random;
    int tries, accepted, refused;
    bool verbose;
} Search;

static int draw(Search *search, int limit) {
    search->random = search->random * 6364136223846793005U + 1442695040888963407U;
    return (int)((search->random >> 33) % (uint64_t)limit);
}

static const char *draw_value(Search *search) {
    return values[draw(search, draw(search, 2) ? 10 : COUNT_OF(values))];
}

// `?keyword = $,` is left out if its hole is NULL.
static void fill(Text *program, const char *form, const char *const *holes) {
    for (const char *c = form; *c; c++) {
        if (*c == '?' && !*holes)
            c = strchr(c, '$') + 1, holes++;
        else if (*c == '$')
            text_printf(program, "(%s)", *holes++);
        else if (*c != '?')
            text_append(program, c, 1);
    }
}

static bool is_accepted(Search *search, const char *form, const char *const *holes) {
    Arena *arena = arena_create();
    Text program = {.arena = arena};
    text_printf(&program, "%s", prelude);
    fill(&program, form, holes);
    if (search->verbose)
        fprintf(stderr, "TRY %s\n", program.bytes + strlen(prelude));
    FrontendOptions options = {.limit_divisor = 100, .library = search->library};
    const Model *model = frontend_load_text(arena, "try.dl", program.bytes, program.length, &options);
    for (int i = 0; model && i < model->entries.list.count; i++)
        graph_verify(model, model->entries.list.items[i].graph);
    arena_destroy(arena);
    *(model ? &search->accepted : &search->refused) += 1;
    return model != NULL;
}

static void explore(Search *search, const char *form) {
    const char *best[MAX_HOLES] = {0};
    bool optional[MAX_HOLES] = {0}, found = false;
    int count = 0;
    for (const char *c = form; *c; c++) {
        CHECK_THAT(count < MAX_HOLES, "too many holes in %s", form);
        optional[count] |= *c == '?';
        count += *c == '$';
    }
    for (int try = 0; try < search->tries && count; try++) {
        const char *holes[MAX_HOLES] = {0};
        int changed = draw(search, count);
        for (int i = 0; i < count; i++)
            holes[i] = (found ? i == changed : !optional[i]) ? draw_value(search) : best[i];
        if (is_accepted(search, form, holes)) {
            memcpy((void *)best, (const void *)holes, sizeof best);
            found = true;
        }
    }
}

static const char *call_form(Arena *arena, const char *name, const Syntax *definition) {
    Text form = {.arena = arena};
    text_printf(&form, "%s(", name);
    FOR_EACH (parameter, definition->children.items[0]->children)
        text_printf(&form, "%s%s = $, ", (*parameter)->children.items[0] ? "?" : "", (*parameter)->text);
    return arena_format(arena, "%s)", text_string(&form));
}

// `Name = _named("Name", _factory(...))` stands for the layer or the function with which that factory begins.
static const Syntax *definition_of(const Syntax *file, const Syntax *statement, const char **name) {
    *name = statement->text;
    if (statement->kind != SYNTAX_ASSIGN)
        return statement;
    const Syntax *value = statement->children.items[1];
    if (value->kind != SYNTAX_CALL || strcmp(value->children.items[0]->text, "_named") != 0)
        return NULL;
    *name = statement->children.items[0]->text;
    FOR_EACH (factory, file->children)
        if ((*factory)->text == value->children.items[2]->children.items[0]->text)
            return (*factory)->children.items[1]->children.items[0];
    return NULL;
}

static void explore_file(Search *search, Arena *arena, const Syntax *file) {
    FOR_EACH (statement, file->children) {
        const char *name = NULL;
        const Syntax *definition = definition_of(file, *statement, &name);
        if (!definition || *name == '_')
            continue;
        const char *call = call_form(arena, name, definition);
        if (definition->kind == SYNTAX_FUNCTION)
            explore(search, arena_format(arena, "r = %s", call));
        else if (*name >= 'a')
            explore(search, arena_format(arena, "train { optimizer = %s }", call));
        else
            explore(search, arena_format(arena, "f = %s\nr = f($)", call));
    }
}

int main(int count, char **arguments) {
    Search search = {.tries = count > 1 ? (int)strtol(arguments[1], NULL, 10) : DEFAULT_TRIES, .verbose = count > 1};
    search.random = (uint64_t)search.tries;
    Arena *arena = arena_create();
    search.library = library_parse(arena);
    FOR_EACH (file, search.library->files)
        explore_file(&search, arena, *file);
    for (int i = 0; i < COUNT_OF(operators); i++)
        explore(&search, arena_format(arena, "r = %s", operators[i]));
    for (int i = 0; i < COUNT_OF(assignments); i++)
        explore(&search, assignments[i]);
    arena_destroy(arena);
    CHECK(search.accepted > 2 * search.tries && search.refused > 2 * search.tries);
    return 0;
}
