#include "common/weights/names.h"

#include <stdlib.h>
#include <string.h>

static const DlcTie *find_tie(const DlcProgram *program, const char *name, size_t length) {
    for (const DlcTie *tie = program->ties; tie && tie < program->ties + program->tie_count; tie++)
        if (strncmp(tie->alias, name, length) == 0 && tie->alias[length] == '\0')
            return tie;
    return NULL;
}

// A tie's alias starts with its holder's own name, so the parts are settled from left to right.
char *untied_name(const DlcProgram *program, const char *name, Error *error) {
    char *result = allocate_text(error, "%s", name);
    for (size_t settled = 0; result && result[settled];) {
        settled += 1 + strcspn(result + settled + 1, ".");
        const DlcTie *tie = find_tie(program, result, settled);
        if (tie) {
            char *renamed = allocate_text(error, "%s%s", tie->name, result + settled);
            free(result);
            result = renamed;
            settled = strlen(tie->name);
        }
    }
    return result;
}

char *respelled_name(const char *name, Error *error) {
    const char *dot = strrchr(name, '.'), *last = dot ? dot + 1 : name;
    const char *spelling = last;
    if (strcmp(last, "gamma") == 0)
        spelling = "weight";
    else if (strcmp(last, "beta") == 0)
        spelling = "bias";
    return allocate_text(error, "%.*s%s", (int)(last - name), name, spelling);
}

Description pattern_of(const char *name) {
    Description pattern = {""};
    for (size_t used = 0; *name && used + 1 < sizeof pattern.text; used++) {
        bool starts_part = used == 0 || pattern.text[used - 1] == '.';
        size_t digits = starts_part ? strspn(name, "0123456789") : 0;
        bool is_position = digits && name[digits] == '.';
        pattern.text[used] = (char)(is_position ? '*' : *name);
        name += is_position ? digits : 1;
    }
    return pattern;
}

static int64_t find_table(const DlcProgram *program, const char *name) {
    for (int64_t i = 0; i < program->state_count; i++)
        if (is_model_state(&program->states[i]) && program->states[i].tensor.type == DLC_F32 &&
            strcmp(program->states[i].tensor.name, name) == 0)
            return i;
    return -1;
}

int64_t table_named(const DlcProgram *program, const char *name) {
    Error ignored;
    int64_t state = find_table(program, name);
    char *untied = state < 0 ? untied_name(program, name, &ignored) : NULL;
    state = untied ? find_table(program, untied) : state;
    free(untied);
    return state;
}
