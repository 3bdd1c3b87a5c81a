// A value that is used once is written where it is used, unless the original source named it or the line would be long.
// A name is used again once its value is dead. Calls of a list's items then come out alike, and roll into a loop:
//
//   x = blocks[0](x, mask)
//   x = blocks[1](x, mask)          for block in blocks { x = block(x, mask) }
#include "import/graph/body.h"

#include "common/macros.h"
#include "import/graph/calls.h"
#include "import/graph/expressions.h"
#include "import/shared/spelling.h"

#include <string.h>

// Rough numbers of characters.
enum { MAX_INLINE_WIDTH = 64, MAX_STATEMENT_WIDTH = 90, NAME_WIDTH = 6, LITERAL_WIDTH = 4 };

typedef struct Work Work;

typedef struct {
    const Term *term;
    const char *name; // NULL until it has one, and always if it is written inline
    Work *maker;      // NULL for a parameter
    Work *reader;     // the last
    int reads;
    int last_read; // the number of the statement
} Variable;

// A step of the call, or what ends it.
struct Work {
    Step step;
    Terms reads, results;
    ForeignLine line;
    bool is_inline;
    int width;
    int statement; // the number of the work in whose statement it stands
};

typedef struct {
    Draft targets, rest; // before and after the callee, if that is an item of a list
    const Module *item;  // or NULL
} Statement;

typedef struct {
    Speller speller; // first, so that its callback can get to the body
    const BodySetting *setting;
    Arena *arena;
    const Call *call;
    Work *works; // the last stands for `return` and the updates
    int count;
    Map variables; // by term
    Map holders;   // by name: the variable that had it last
} Body;

static Variable *find_variable(const Body *body, const Term *term) {
    return map_get_address(&body->variables, term);
}

static Variable *add_variable(Body *body, const Term *term, Work *maker) {
    Variable *variable = NEW(body->arena, Variable);
    *variable = (Variable){.term = term, .maker = maker, .last_read = -1};
    *map_slot_address(body->arena, &body->variables, term) = variable;
    return variable;
}

static ForeignLine line_at(const Term *term, int depth) {
    return term->origin && depth < term->origin->lines.count ? term->origin->lines.items[depth] : (ForeignLine){0};
}

static bool calls_item(const Work *work) {
    return work->step.callee && module_position(work->step.callee->module) >= 0;
}

// ---- What is written inline ----

static void list_works(Body *body) {
    const Call *call = body->call;
    body->count = call->steps.count + 1;
    body->works = NEW_ARRAY(body->arena, Work, body->count);
    FOR_EACH (parameter, call->parameters)
        add_variable(body, *parameter, NULL);
    for (int i = 0; i < call->steps.count; i++) {
        Work *work = &body->works[i];
        work->step = *call->steps.items[i];
        if (work->step.callee) {
            work->reads = work->step.callee->parameters;
            work->results = work->step.callee->results;
        } else {
            term_list_reads(body->arena, work->step.term, &work->reads);
            vec_push(body->arena, &work->results, work->step.term);
        }
        work->line = line_at(work->step.callee ? work->step.callee->last : work->step.term, call->depth);
        FOR_EACH (result, work->results)
            add_variable(body, *result, work);
    }
    Work *end = &body->works[call->steps.count];
    FOR_EACH (result, call->results)
        vec_push(body->arena, &end->reads, *result);
    FOR_EACH (update, call->updates)
        term_list_reads(body->arena, *update, &end->reads);
    for (Work *work = body->works; work <= end; work++)
        FOR_EACH (read, work->reads) {
            Variable *variable = find_variable(body, *read);
            if (variable) {
                variable->reads++;
                variable->reader = work;
            }
        }
}

// It depends on no name and no number, which differ between modules that should come out alike.
static int own_width(const Term *term) {
    int width = term_is_computed(term) && term->text ? (int)strlen(term->text) + 2 : 2;
    FOR_EACH (operand, term->operands) {
        const Term *part = operand->term;
        if (part->kind == TERM_LITERAL)
            width += LITERAL_WIDTH *
                     (part->value.kind == VALUE_LIST && !operand->has_keyword ? part->value.list->count + 1 : 1);
        else if (part->kind == TERM_LIST || part->kind == TERM_SLICE)
            width += term_is_whole_slice(part) ? 2 : own_width(part);
    }
    return width;
}

static bool may_be_inline(const Body *body, const Work *work) {
    const Variable *result = work->results.count == 1 ? find_variable(body, work->results.items[0]) : NULL;
    if (!result || result->reads != 1 || calls_item(work) || calls_item(result->reader))
        return false;
    if (result->reader == &body->works[body->count - 1]) // a buffer must be read before it is set
        return !body->call->updates.count && (body->call->results.count == 1 || work->width <= MAX_INLINE_WIDTH / 2);
    ForeignLine own = work->line, next = result->reader->line;
    bool was_named = own.assigned && !same_text(own.place, next.place) && !same_text(own.assigned, next.assigned);
    return !was_named && work->width <= MAX_INLINE_WIDTH;
}

// Also makes statements of the widest operands, for as long as the work is too wide.
static void measure(const Body *body, Work *work) {
    for (bool is_too_wide = true; is_too_wide;) {
        Work *widest = NULL;
        work->width = work->step.term ? own_width(work->step.term) : 2 * NAME_WIDTH;
        FOR_EACH (read, work->reads) {
            const Variable *variable = find_variable(body, *read);
            Work *part = variable && variable->maker && variable->maker->is_inline ? variable->maker : NULL;
            work->width += part ? part->width : NAME_WIDTH;
            widest = part && (!widest || part->width > widest->width) ? part : widest;
        }
        is_too_wide = work->width > MAX_STATEMENT_WIDTH && widest && widest->width > MAX_INLINE_WIDTH / 3;
        if (is_too_wide)
            widest->is_inline = false;
    }
}

static void choose_statements(Body *body) {
    for (Work *work = body->works; work < body->works + body->count - 1; work++) {
        measure(body, work);
        work->is_inline = may_be_inline(body, work);
    }
    for (int i = body->count - 1; i >= 0; i--) {
        Work *work = &body->works[i];
        work->statement = work->is_inline ? find_variable(body, work->results.items[0])->reader->statement : i;
        FOR_EACH (read, work->reads) {
            Variable *variable = find_variable(body, *read);
            if (variable && variable->last_read < work->statement)
                variable->last_read = work->statement;
        }
    }
}

// ---- Names ----

// Whether a variable that `maker` makes may have the name. Parameters have no maker.
static bool is_free(const Body *body, const char *name, const Work *maker) {
    const Variable *holder = map_get_text(&body->holders, name);
    if (holder)
        return maker && holder->maker != maker && holder->last_read <= maker->statement;
    return !names_have(body->setting->taken, name);
}

static void give_name(Body *body, Variable *variable, const char *name) {
    variable->name = name;
    *map_slot_text(body->arena, &body->holders, name) = variable;
}

static void give_name_like(Body *body, Variable *variable, const char *wanted) {
    const char *name = wanted;
    if (names_have(body->setting->taken, name))
        wanted = name = arena_format(body->arena, "%s_", name);
    for (int number = 2; !is_free(body, name, variable->maker); number++)
        name = arena_format(body->arena, "%s%d", wanted, number);
    give_name(body, variable, name);
}

static bool is_vague(const char *name) {
    static const char *const names[] = {"input", "other", "x", "a", "b", "tensors", "condition", "src"};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (same_text(name, names[i]))
            return true;
    return false;
}

// What the function or the call that reads the term last calls it, if that says anything. Otherwise NULL.
static const char *role_name(const Body *body, const Term *term) {
    const Work *reader = find_variable(body, term)->reader;
    const char *name = NULL;
    if (reader && reader->step.term) {
        FOR_EACH (operand, reader->step.term->operands)
            if (operand->term == term)
                name = operand->name;
    } else if (reader && reader->step.callee) {
        for (int i = 1; i < reader->reads.count; i++)
            if (reader->reads.items[i] == term)
                name = reader->step.callee->parameter_names[i];
    }
    return is_vague(name) ? NULL : name;
}

static const char *plain_name(const Term *term) {
    if (term->value.kind != VALUE_TENSOR)
        return "parts";
    if (term->value.tensor->type == TYPE_BOOL)
        return "mask";
    return type_is_float(term->value.tensor->type) ? "x" : "ids";
}

static const char *parameter_name(const Body *body, const Term *term, int position) {
    if (term->kind == TERM_INPUT)
        return term->text;
    if (!term_is_computed(term))
        return spell_name(body->arena, term->member ? term->member->name : term->module->name);
    const Term *reader = find_variable(body, term)->reader->step.term;
    if (position > 0 && term->value.kind == VALUE_TENSOR && reader && same_text(reader->text, "+") &&
        reader->value.kind == VALUE_TENSOR && shape_equal(&reader->value.tensor->shape, &term->value.tensor->shape))
        return "residual";
    const char *assigned = line_at(term, term->call->depth).assigned;
    const char *known = assigned ? assigned : role_name(body, term);
    return position > 0 && known ? known : plain_name(term);
}

// The same for modules that may come out alike.
static const char *kind_of_module(const Module *module) {
    if (module->class_name)
        return module->class_name;
    return module_position(module) < 0 ? module->name : "";
}

static void name_parameters(Body *body) {
    const Call *call = body->call;
    for (int i = 0; i < call->parameters.count; i++) {
        const Term *term = call->parameters.items[i];
        if (!call->caller) {
            give_name(body, find_variable(body, term), term->text);
            continue;
        }
        const char *key = arena_format(body->arena, "%s %d %d %s", kind_of_module(call->module), i,
                                       call->parameters.count, plain_name(term));
        const char **shared = (const char **)map_slot_text(body->arena, body->setting->parameter_names, key);
        *shared = *shared ? *shared : parameter_name(body, term, i);
        give_name_like(body, find_variable(body, term), *shared);
        call->parameter_names[i] = *shared;
    }
}

static bool look_alike(const Term *a, const Term *b) {
    return a->value.kind == VALUE_TENSOR && b->value.kind == VALUE_TENSOR &&
           a->value.tensor->type == b->value.tensor->type;
}

// The name of an argument that this call reads for the last time, and that the result could stand in for. Or NULL.
static const char *spent_name(const Body *body, const Work *work, const Term *result) {
    FOR_EACH (read, work->reads) {
        const Variable *argument = find_variable(body, *read);
        if (argument && argument->name && look_alike(*read, result) && (*read)->kind != TERM_MEMBER &&
            is_free(body, argument->name, work))
            return argument->name;
    }
    return NULL;
}

static void name_results(Body *body, const Work *work) {
    FOR_EACH (result, work->results) {
        const char *spent = calls_item(work) ? spent_name(body, work, *result) : NULL;
        const char *own =
            work->results.count > 1 ? line_at(*result, (*result)->call->depth).assigned : work->line.assigned;
        const Work *reader = find_variable(body, *result)->reader;
        bool is_within_line = reader && same_text(reader->line.place, work->line.place);
        if ((!own || is_within_line) && role_name(body, *result))
            own = role_name(body, *result);
        if (spent)
            give_name(body, find_variable(body, *result), spent);
        else
            give_name_like(body, find_variable(body, *result), own ? own : plain_name(*result));
    }
}

// ---- Statements ----

static void write_terms(Body *body, Terms terms) {
    for (int i = 0; i < terms.count; i++) {
        text_printf(&body->speller.draft->text, "%s", i ? ", " : "");
        write_term(&body->speller, terms.items[i], BINDS_ANY);
    }
}

// An item of a list is left for the statement to name.
static void write_call(Body *body, const Work *work) {
    const Call *callee = work->step.callee;
    Text *text = &body->speller.draft->text;
    if (!calls_item(work))
        text_printf(text, "%s", module_reference(body->arena, callee->module, body->call->module));
    text_printf(text, strcmp(callee->method, "forward") == 0 ? "(" : ".%s(", callee->method);
    write_terms(body, callee->parameters);
    text_printf(text, ")");
}

static bool write_variable(Speller *speller, const Term *term) {
    Body *body = (Body *)speller;
    const Variable *variable = find_variable(body, term);
    if (variable && variable->name)
        text_printf(&speller->draft->text, "%s", variable->name);
    else if (variable && variable->maker->step.callee)
        write_call(body, variable->maker);
    else
        return false;
    return true;
}

static Statement write_statement(Body *body, const Work *work) {
    Statement statement = {DRAFT(body->arena), DRAFT(body->arena), calls_item(work) ? work->step.callee->module : NULL};
    body->speller.draft = &statement.rest;
    if (work->step.callee)
        write_call(body, work);
    else
        write_term(&body->speller, work->step.term, BINDS_ANY);
    name_results(body, work);
    body->speller.draft = &statement.targets;
    write_terms(body, work->results);
    text_printf(&statement.targets.text, "%s", work->results.count ? " = " : "");
    return statement;
}

static bool continues(const Statement *previous, const Statement *next) {
    return previous->item && next->item && next->item->parent == previous->item->parent &&
           module_position(next->item) == module_position(previous->item) + 1 &&
           draft_equal(&previous->targets, &next->targets) && draft_equal(&previous->rest, &next->rest);
}

// The subscript that selects these items from their list.
static const char *range_text(Arena *arena, const Module *first, const Module *last) {
    bool reaches_end = true;
    FOR_EACH (sibling, last->parent->children)
        reaches_end &= !(*sibling)->is_kept || module_position(*sibling) <= module_position(last);
    const char *start = module_position(first) ? first->name : "";
    if (reaches_end)
        return *start ? arena_format(arena, "[%s:]", start) : "";
    return arena_format(arena, "[%s:%d]", start, module_position(last) + 1);
}

// Writes one statement, or a loop for several. Gives how many it took.
static int write_run(Body *body, Draft *out, const Statement *statements, int count) {
    int length = 1;
    while (length < count && continues(&statements[length - 1], &statements[length]))
        length++;
    const Module *first = statements->item, *module = body->call->module;
    const char *range = first ? range_text(body->arena, first, statements[length - 1].item) : NULL;
    bool is_loop = length > 1 || (range && !*range);
    const char *callee = first ? module_reference(body->arena, first, module) : "";
    text_printf(&out->text, "%s  ", body->setting->indent);
    if (is_loop) {
        NameSet variables = {body->holders, body->setting->taken};
        callee = "block";
        while (names_have(&variables, callee))
            callee = arena_format(body->arena, "%s_", callee);
        text_printf(&out->text, "for %s in %s%s { ", callee, list_reference(body->arena, first, module), range);
    }
    draft_append(out, &statements->targets);
    text_printf(&out->text, "%s", callee);
    draft_append(out, &statements->rest);
    text_printf(&out->text, "%s\n", is_loop ? " }" : "");
    return length;
}

Draft body_write(const BodySetting *setting, const Call *call) {
    Arena *arena = setting->program->arena;
    Draft out = DRAFT(arena);
    Body body = {{&out, call->module, write_variable}, setting, arena, .call = call};
    list_works(&body);
    choose_statements(&body);
    name_parameters(&body);
    text_printf(&out.text, "(");
    write_terms(&body, call->parameters);
    text_printf(&out.text, ") {\n");

    VEC(Statement) statements = {0};
    for (const Work *work = body.works; work < body.works + body.count - 1; work++)
        if (!work->is_inline) {
            Statement statement = write_statement(&body, work);
            vec_push(arena, &statements, statement);
        }
    for (int i = 0; i < statements.count;)
        i += write_run(&body, &out, statements.items + i, statements.count - i);

    body.speller.draft = &out;
    FOR_EACH (update, call->updates) {
        text_printf(&out.text, "%s  %s := ", setting->indent, (*update)->member->binding);
        write_term(&body.speller, operand_of(*update, 0), BINDS_ANY);
        text_printf(&out.text, "\n");
    }
    if (call->results.count) {
        text_printf(&out.text, "%s  return ", setting->indent);
        write_terms(&body, call->results);
        text_printf(&out.text, "\n");
    }
    text_printf(&out.text, "%s}\n", setting->indent);
    return out;
}
