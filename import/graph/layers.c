#include "import/graph/layers.h"

#include "common/macros.h"
#include "import/graph/body.h"
#include "import/graph/calls.h"
#include "import/graph/constants.h"
#include "import/graph/expressions.h"
#include "import/shared/spelling.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_ITEMS_IN_LINE = 3 };
enum { LEAST_WIDTH = 8 }; // a smaller number is not taken for the unit of others

typedef struct {
    const char *name;
    int hole; // the first that it fills
} Parameter;

// One `layer` statement, and the modules that are its instances.
typedef struct {
    const char *name;
    VEC(Module *) modules;
    VEC(Parameter) parameters;
} Definition;

typedef struct Layer {
    int height; // of the tree of layers below it
    Draft draft;
    Definition *definition;
} Layer;

typedef struct {
    Program *program;
    Arena *arena;
    NameSet *globals;
    NameSet fixed; // the names that mean the same everywhere
    Map parameter_names;
} Writer;

// ---- Names ----

static void list_functions(Arena *arena, const Term *term, NameSet *names) {
    if (term->kind == TERM_FUNCTION)
        names_add(arena, names, term->text);
    FOR_EACH (operand, term->operands)
        if (operand->term->value.kind == VALUE_FUNCTION)
            names_add(arena, names, operand->term->text);
}

void layers_list_globals(Program *program, const Module *module, bool is_deep, NameSet *names) {
    FOR_EACH (call, module->calls)
        FOR_EACH (step, (*call)->steps)
            if ((*step)->term)
                list_functions(program->arena, (*step)->term, names);
    if (is_deep && module->constructor)
        names_add(program->arena, names, module->constructor->text);
    FOR_EACH (child, module->children)
        if (is_deep)
            layers_list_globals(program, *child, true, names);
}

// Adds the layers that a body makes instances of. `LayerNorm = LayerNorm(8)` is fine where it is the only one.
static void list_constructors(Writer *writer, const Module *module, NameSet *names) {
    FOR_EACH (each, module->children) {
        const Module *child = *each;
        if (child->is_kept && module_is_list(child))
            list_constructors(writer, child, names);
        else if (child->is_kept && !child->constructor)
            names_add(writer->arena, names, child->layer->definition->name);
        else if (child->is_kept && strcmp(child->name, child->constructor->text) != 0)
            names_add(writer->arena, names, child->constructor->text);
    }
}

static void bind_names(Writer *writer, Module *module, NameSet *taken) {
    const char *list = NULL;
    FOR_EACH (member, module->members)
        if ((*member)->is_kept)
            (*member)->binding = names_take(writer->arena, taken, (*member)->name);
    FOR_EACH (each, module->children) {
        Module *child = *each;
        if (child->is_kept && module_position(child) < 0)
            child->binding = names_take(writer->arena, taken, *child->name ? child->name : "inner");
        else if (child->is_kept)
            child->binding = list = list ? list : names_take(writer->arena, taken, "layers");
    }
}

// A container's class says nothing, so its layer is called after the attribute that holds it.
static const char *layer_name(Arena *arena, const Module *module) {
    const char *name = module->class_name;
    if (name && strcmp(name, "Sequential") != 0 && strcmp(name, "ModuleList") != 0)
        return name + (*name == '_' && name[1]);
    Text text = {.arena = arena};
    name = module_position(module) >= 0 ? "block" : module->name;
    for (const char *at = name; *at; at++)
        if (*at != '_')
            text_printf(&text, "%c", at == name || at[-1] == '_' ? toupper((unsigned char)*at) : *at);
    return text.length ? text.bytes : "Part";
}

// ---- Members ----

static void write_sizes(Draft *draft, const Stored *stored) {
    text_printf(&draft->text, "[");
    for (int axis = 0; axis < stored->rank; axis++) {
        text_printf(&draft->text, "%s", axis ? ", " : "");
        const char *size = arena_format(draft->text.arena, "%lld", (long long)stored->dims[axis]);
        draft_add_hole(draft, (Hole){.text = size, .hint = "size"});
    }
    text_printf(&draft->text, "]");
}

// Gives something the name in files that its binding could not have.
static void write_saved_name(Draft *draft, const char *indent, const char *binding, const char *name) {
    if (strcmp(binding, name) != 0)
        text_printf(&draft->text, "%ssave_as(%s, \"%s\")\n", indent, binding, name);
}

// First values matter only to a run that does not load the imported weights.
static void write_member(Draft *draft, const char *indent, const Member *member) {
    const Stored *stored = member->stored;
    if (member->definition) {
        text_printf(&draft->text, "%s%s = %s\n", indent, member->binding, member->definition);
        return;
    }
    bool is_float = kind_is_float(stored->type->kind), is_trained = is_float && stored->role == STORED_PARAMETER;
    text_printf(&draft->text, "%s%s %s: %s", indent, is_trained ? "param" : "buffer", member->binding,
                is_float ? "f32" : "i32");
    write_sizes(draft, stored);
    bool is_scale = strstr(member->name, "weight") || strstr(member->name, "gamma") || strstr(member->name, "scale") ||
                    strstr(member->name, "var");
    if (is_trained && stored->rank > 1) {
        text_printf(&draft->text, " = normal(");
        write_sizes(draft, stored);
        text_printf(&draft->text, ", std = 0.02)\n");
    } else {
        text_printf(&draft->text, " = %d\n", is_scale && is_float);
    }
    write_saved_name(draft, indent, member->binding, member->name);
}

// ---- Instances ----

static Draft instance_draft(Writer *writer, const Module *module, const char *indent);

// The numbered children of a module. Where one has no layer, `none` keeps the others' numbers.
static Draft list_draft(Writer *writer, const Module *module, const char *indent) {
    int count = 0;
    FOR_EACH (child, module->children)
        count = (*child)->is_kept ? MAX(count, module_position(*child) + 1) : count;
    Draft *items = NEW_ARRAY(writer->arena, Draft, count), draft = DRAFT(writer->arena);
    const char *inner = arena_format(writer->arena, "%s  ", indent);
    FOR_EACH (child, module->children)
        if ((*child)->is_kept && module_position(*child) >= 0)
            items[module_position(*child)] = instance_draft(writer, *child, inner);
    int first_alike = count - 1; // the items from here on are all the same
    while (first_alike > 0 && draft_equal(&items[first_alike - 1], &items[count - 1]))
        first_alike--;
    if (first_alike == count - 1)
        first_alike = count;
    int shown = 0;
    for (int i = 0; i < first_alike; i++)
        shown += items[i].text.length > 0;
    bool is_tall = shown > MAX_ITEMS_IN_LINE;
    for (int i = 0; i < first_alike; i++) {
        text_printf(&draft.text, i ? "," : "[");
        if (is_tall)
            text_printf(&draft.text, "\n%s", inner);
        else if (i)
            text_printf(&draft.text, " ");
        text_printf(&draft.text, "%s", items[i].text.length ? "" : "none");
        draft_append(&draft, &items[i]);
    }
    if (first_alike)
        text_printf(&draft.text, is_tall ? ",\n%s]" : "]", indent);
    if (first_alike < count) {
        text_printf(&draft.text, "%s[", first_alike ? " + " : "");
        draft_append(&draft, &items[first_alike]);
        text_printf(&draft.text, " for _ in range(");
        draft_add_hole(&draft, (Hole){.text = arena_format(writer->arena, "%d", count - first_alike), .hint = "depth"});
        text_printf(&draft.text, ")]");
    }
    return draft;
}

static Draft instance_draft(Writer *writer, const Module *module, const char *indent) {
    if (module_is_list(module))
        return list_draft(writer, module, indent);
    Draft draft = DRAFT(writer->arena);
    if (module->constructor) {
        write_term(&(Speller){.draft = &draft}, module->constructor, BINDS_ANY);
        return draft;
    }
    const Definition *definition = module->layer->definition;
    text_printf(&draft.text, "%s(", definition->name);
    FOR_EACH (parameter, definition->parameters) {
        const Hole *hole = &module->layer->draft.holes.items[parameter->hole];
        text_printf(&draft.text, "%s", parameter == definition->parameters.items ? "" : ", ");
        draft_add_hole(&draft, (Hole){.text = hole->text, .hint = hole->hint});
    }
    text_printf(&draft.text, ")");
    return draft;
}

static void write_children(Writer *writer, Draft *draft, const Module *module, const char *indent) {
    bool has_list = false;
    FOR_EACH (each, module->children) {
        const Module *child = *each;
        bool is_item = module_position(child) >= 0;
        if (!child->is_kept || (is_item && has_list))
            continue;
        has_list |= is_item;
        Draft value = is_item ? list_draft(writer, module, indent) : instance_draft(writer, child, indent);
        text_printf(&draft->text, "%s%s = ", indent, child->binding);
        draft_append(draft, &value);
        text_printf(&draft->text, "\n");
        if (is_item || child->has_state)
            write_saved_name(draft, indent, child->binding, is_item ? "" : child->name);
    }
}

// Calls that compute the same share a function.
static void write_methods(Writer *writer, Draft *draft, const Module *module, const BodySetting *setting) {
    VEC(Draft) bodies = {0};
    FOR_EACH (call, module->calls) {
        (*call)->parameter_names = NEW_ARRAY(writer->arena, const char *, (*call)->parameters.count);
        Draft body = body_write(setting, *call);
        int number = 0;
        while (number < bodies.count && !draft_equal(&bodies.items[number], &body))
            number++;
        if (number == 0)
            (*call)->method = "forward";
        else if (!module->parent)
            (*call)->method = "forward_in_training";
        else
            (*call)->method = arena_format(writer->arena, "forward_%d", number + 1);
        if (number < bodies.count)
            continue;
        vec_push(writer->arena, &bodies, body);
        text_printf(&draft->text, "%s%sfn %s", draft->text.length ? "\n" : "", setting->indent, (*call)->method);
        draft_append(draft, &body);
    }
}

static Draft module_draft(Writer *writer, Module *module, NameSet *taken, const char *indent) {
    Draft draft = DRAFT(writer->arena);
    layers_list_globals(writer->program, module, false, taken);
    list_constructors(writer, module, taken);
    for (int i = 1; i < module->calls.count; i++)
        names_add(writer->arena, taken, arena_format(writer->arena, "forward_%d", i + 1));
    bind_names(writer, module, taken);
    FOR_EACH (member, module->members)
        if ((*member)->is_kept)
            write_member(&draft, indent, *member);
    write_children(writer, &draft, module, indent);
    // The model's variables may hide names of the top level that its body does not use.
    NameSet used = {.outer = &writer->fixed};
    layers_list_globals(writer->program, module, false, &used);
    FOR_EACH (member, module->members)
        names_add(writer->arena, &used, (*member)->binding ? (*member)->binding : "forward");
    FOR_EACH (child, module->children)
        names_add(writer->arena, &used, (*child)->binding ? (*child)->binding : "forward");
    write_methods(writer, &draft, module, &(BodySetting){writer->program, &used, indent, &writer->parameter_names});
    return draft;
}

// ---- Definitions ----

static const char *hole_text(const Definition *definition, int instance, int hole) {
    return definition->modules.items[instance]->layer->draft.holes.items[hole].text;
}

// How many times one hole is another in every instance, or 0. Only numbers can be multiples.
static long long common_ratio(const Definition *definition, int hole, int unit) {
    long long ratio = 0;
    for (int i = 0; i < definition->modules.count; i++) {
        const char *whole = hole_text(definition, i, hole), *part = hole_text(definition, i, unit);
        char *whole_end, *part_end;
        long long a = strtoll(whole, &whole_end, 10), b = strtoll(part, &part_end, 10), own = strcmp(whole, part) == 0;
        if (!own && !*whole_end && !*part_end && b >= LEAST_WIDTH && a > b && a % b == 0)
            own = a / b;
        if (!own || (ratio && own != ratio))
            return 0;
        ratio = own;
    }
    return ratio;
}

static const char *parameter_hint(const char *hint) {
    static const char *const plainer[][2] = {
        {"normalized_shape", "width"}, {"num_features", "width"}, {"size", "width"}, {"shape", "width"}, {"p", "rate"}};
    for (int i = 0; hint && i < COUNT_OF(plainer); i++)
        if (strcmp(hint, plainer[i][0]) == 0)
            return plainer[i][1];
    return hint ? hint : "number";
}

// What stands in a hole: NULL if it is the same in all instances, and otherwise a parameter or a multiple of one.
static const char *choose_filling(Writer *writer, Definition *definition, NameSet *taken, int hole) {
    bool differs = false;
    for (int i = 1; i < definition->modules.count; i++)
        differs |= strcmp(hole_text(definition, i, hole), hole_text(definition, 0, hole)) != 0;
    if (!differs)
        return NULL;
    FOR_EACH (parameter, definition->parameters) {
        long long ratio = common_ratio(definition, hole, parameter->hole);
        if (ratio)
            return ratio == 1 ? parameter->name : arena_format(writer->arena, "%lld * %s", ratio, parameter->name);
    }
    const char *hint = parameter_hint(definition->modules.items[0]->layer->draft.holes.items[hole].hint);
    const char *name = names_take(writer->arena, taken, hint);
    vec_push(writer->arena, &definition->parameters, (Parameter){name, hole});
    return name;
}

static void write_definition(Writer *writer, Definition *definition, Text *out) {
    const Draft *draft = &definition->modules.items[0]->layer->draft;
    NameSet taken = {.outer = &writer->fixed};
    names_add_words(writer->arena, &taken, text_string(&draft->text), false);
    const char **fillings = NEW_ARRAY(writer->arena, const char *, draft->holes.count);
    for (int hole = 0; hole < draft->holes.count; hole++)
        fillings[hole] = choose_filling(writer, definition, &taken, hole);
    Draft head = DRAFT(writer->arena);
    text_printf(&head.text, "layer %s(", definition->name);
    FOR_EACH (parameter, definition->parameters)
        text_printf(&head.text, "%s%s", parameter == definition->parameters.items ? "" : ", ", parameter->name);
    text_printf(&head.text, ") {\n");
    draft_print(out, &head, NULL);
    draft_print(out, draft, fillings);
    text_printf(out, "}\n\n");
}

typedef VEC(Module *) Modules;

// Lists the modules that become layers, and gives the height of the tallest at or below this one.
static int list_layers(Arena *arena, Module *module, Modules *modules) {
    int height = 0;
    FOR_EACH (child, module->children) {
        int own = (*child)->is_kept && !(*child)->constructor ? list_layers(arena, *child, modules) : 0;
        height = MAX(height, own);
    }
    if (module_is_list(module) || !module->parent)
        return height;
    module->layer = NEW(arena, Layer);
    vec_push(arena, modules, module);
    return module->layer->height = height + 1;
}

// A layer hides nothing of the library's, which a file that imports the program may want.
static const char *take_layer_name(Writer *writer, const char *wanted) {
    NameSet library = {writer->program->library_names, writer->globals}, unavailable = {.outer = &library};
    return names_take(writer->arena, writer->globals, names_take(writer->arena, &unavailable, wanted));
}

// Layers of one height need only lower ones, whose parameters are settled by then.
static void write_height(Writer *writer, Modules modules, int height, Text *out) {
    VEC(Definition *) definitions = {0};
    Map by_text = {0};
    FOR_EACH (each, modules) {
        Module *module = *each;
        if (module->layer->height != height)
            continue;
        module->layer->draft = module_draft(writer, module, &(NameSet){.outer = &writer->fixed}, "  ");
        const char *name = layer_name(writer->arena, module);
        const char *key = arena_format(writer->arena, "%s %s", module->class_name ? name : "",
                                       text_string(&module->layer->draft.text));
        Definition **shared = (Definition **)map_slot_text(writer->arena, &by_text, key);
        if (!*shared) {
            *shared = NEW(writer->arena, Definition);
            (*shared)->name = take_layer_name(writer, name);
            vec_push(writer->arena, &definitions, *shared);
        }
        module->layer->definition = *shared;
        vec_push(writer->arena, &(*shared)->modules, module);
    }
    FOR_EACH (definition, definitions)
        write_definition(writer, *definition, out);
}

void layers_write(Program *program, NameSet *globals, Text *out) {
    Writer writer = {program, program->arena, .globals = globals};
    names_add_words(program->arena, &writer.fixed, LAYERS_FIXED_NAMES, false);
    FOR_EACH (size, program->sizes)
        names_add(program->arena, &writer.fixed, size->name);
    Modules modules = {0};
    int tallest = list_layers(program->arena, program->model, &modules);
    for (int height = 1; height <= tallest; height++)
        write_height(&writer, modules, height, out);
    Draft top = module_draft(&writer, program->model, globals, "");
    draft_print(out, &top, NULL);
}
