// What enters and leaves a model: inputs with their sizes, stored tensors, and outputs.
#include "common/base/file.h"
#include "common/bytes/span.h"
#include "common/weights/format.h"
#include "frontend/evaluator/sizes.h"
#include "frontend/evaluator/tensor.h"
#include "import/graph/constants.h"
#include "import/graph/translation.h"
#include "import/shared/spelling.h"

enum {
    USUAL_BOUND = 512,
    MAX_BOUND = 1 << 17,
    MAX_INLINE_BYTES = 48,           // a constant with a longer spelling gets a name
    MAX_SPELLED_IN_ONNX = 64,        // elements. There, nothing is lost by storing more as a buffer.
    MAX_SPELLED_IN_ALL = 150 * 1000, // which keeps the program within the limit on a file
    MAX_NAME_BYTES = 900,
};

static void note_precision(Program *program, const TypeFacts *type) {
    if (kind_is_float(type->kind) && type->bytes != sizeof(float))
        program_warn(program, "the model computes in %s, and the program in f32", type->dtype);
}

// ---- Inputs ----

static bool names_rows(const ForeignAxis *axis) {
    return axis->symbol && strcasestr(axis->symbol, "batch");
}

// The axis that holds an input's rows: one that is called so or has the first input's symbol, or else the first.
static int find_row_axis(const Translation *translation, const ForeignValue *input) {
    if (translation->guess.rows != ROWS_DYNAMIC)
        return translation->guess.rows == ROWS_RESTORED ? 0 : -1;
    const ForeignValue *first = translation->graph->inputs.items[0];
    for (int axis = 0; axis < input->rank; axis++)
        if (names_rows(&input->axes[axis]))
            return axis;
    for (int axis = 0; input != first && axis < input->rank; axis++) {
        const char *symbol = input->axes[axis].symbol;
        int rows = symbol ? find_row_axis(translation, first) : -1;
        if (rows >= 0 && strcmp(symbol, first->axes[rows].symbol) == 0)
            return axis;
    }
    if (input->rank > 0 && input->axes[0].symbol)
        return 0;
    return input->rank > 1 && input->axes[1].symbol && input != first ? 1 : -1; // as in a recurrent layer's state
}

static bool is_taken(const Program *program, const char *name) {
    FOR_EACH (size, program->sizes)
        if (strcmp(size->name, name) == 0)
            return true;
    FOR_EACH (input, program->graph->inputs)
        if (strcmp((*input)->name, name) == 0)
            return true;
    return map_get_text(&program->library_names, name);
}

// The file's own name for a size, unless an exporter made that up, as `s27` or `unk__4`.
static const char *name_size(const Program *program, const ForeignValue *input, int axis) {
    const char *symbol = input->axes[axis].symbol;
    bool is_meant = spells_a_name(symbol) && !ascii_is_digit(symbol[strlen(symbol) - 1]) && *symbol != '_';
    const char *name = "length";
    if (is_meant)
        name = symbol;
    else if (input->rank == 4 && axis >= 2)
        name = axis == 2 ? "height" : "width";
    if (is_taken(program, name)) {
        const char *owner = spell_name(program->arena, input->name);
        name = arena_format(program->arena, "%.*s_%s", (int)strcspn(owner + 1, "_") + 1, owner, name);
    }
    while (is_taken(program, name))
        name = arena_format(program->arena, "%s_", name);
    return name;
}

static Dim size_for(Translation *translation, Map *sizes, const ForeignValue *input, int axis) {
    Program *program = translation->program;
    const ForeignAxis *given = &input->axes[axis];
    const char *key = given->symbol;
    if (translation->guess.merges_sizes)
        key = arena_format(program->arena, "%lld %d", (long long)given->size, given->size ? 0 : axis);
    void **known = map_slot_text(program->arena, sizes, key);
    if (*known)
        return *(Dim *)*known;
    if (program->sizes.count == DLC_MAX_DECLARED_SIZES)
        eval_fail(&translation->tracer.ev, "its inputs have more than %d dynamic sizes", DLC_MAX_DECLARED_SIZES);
    RunTimeSize size = {.name = name_size(program, input, axis), .most = given->most <= MAX_BOUND ? given->most : 0};
    if (size.most > 0)
        size.bound = size.most;
    else if (translation->guess.bound)
        size.bound = translation->guess.bound;
    else
        size.bound = MIN(MAX(given->size, USUAL_BOUND), INT32_MAX);
    size.size = size_declare(translation->tracer.ev.model->sizes, size.name, size.bound, false);
    vec_push(program->arena, &program->sizes, size);
    *known = arena_copy(program->arena, &size.size, sizeof size.size);
    return size.size;
}

static void add_input(Translation *translation, Map *sizes, const ForeignValue *input) {
    Program *program = translation->program;
    Evaluator *ev = &translation->tracer.ev;
    const char *shown = foreign_shown(translation->graph, input->name);
    if (!input->type || input->rank < 0)
        eval_fail(ev, "the input %s must be a tensor of real numbers, with a known number of axes", shown);
    note_precision(program, input->type);
    Port port = {.name = input->name, .row_axis = find_row_axis(translation, input)};
    if (port.row_axis < 0 && translation->guess.rows != ROWS_ONE_BY_ONE)
        eval_fail(ev, "the input %s has no axis of rows", shown);
    Shape shape = {.rank = input->rank};
    for (int axis = 0; axis < input->rank; axis++) {
        const ForeignAxis *given = &input->axes[axis];
        if (!given->symbol && (given->size < 1 || given->size > INT32_MAX))
            eval_fail(ev, "the input %s has an axis of size %lld", shown, (long long)given->size);
        if (axis == port.row_axis)
            shape.dims[axis] = dim_batch();
        else
            shape.dims[axis] = given->symbol ? size_for(translation, sizes, input, axis) : dim_of(given->size);
    }
    tensor_check_shape(ev, &shape);
    tensor_check_rank(ev, shape.rank + (port.row_axis < 0));
    port.term = term_create(program, TERM_INPUT, input->name, value_none());
    term_finish(port.term);
    tracer_give_tensor(&translation->tracer, port.term, type_standing_for(input->type), shape);
    vec_push(program->arena, &program->inputs, port);
}

void ports_bind_inputs(Translation *translation) {
    Program *program = translation->program;
    const ForeignGraph *graph = translation->graph;
    Map sizes = {0};
    for (int i = 0; i < graph->inputs.count; i++) {
        const ForeignValue *input = graph->inputs.items[i];
        if (graph == program->graph)
            add_input(translation, &sizes, input);
        if (i >= program->inputs.count || strcmp(program->inputs.items[i].name, input->name) != 0)
            eval_fail(&translation->tracer.ev, "the graphs for training and for evaluation have different inputs");
        ValueState *state = &translation->states[input->number];
        state->value = program->inputs.items[i].term->value;
        state->is_known = true;
    }
}

// ---- Stored tensors ----

// A name is split at its dots, unless joining the parts again would not give it back.
static void place_member(Program *program, Member *member, const char *name) {
    if (!spell_string(program->arena, name) || strlen(name) > MAX_NAME_BYTES || !*name ||
        has_prefix(name, RESUME_PREFIX)) {
        const char *spelled = spell_name(program->arena, arena_format(program->arena, "%.*s", MAX_NAME_BYTES, name));
        program_warn(program, "a program cannot spell the weight's name %.100s, so it is saved as %.100s", name,
                     spelled);
        name = spelled;
    }
    const char *dot = strrchr(name, '.');
    const char *path = dot ? arena_format(program->arena, "%.*s", (int)(dot - name), name) : "";
    Module *owner = module_at(program, path);
    bool is_split = dot && dot[1] && *path && strcmp(owner->path, path) == 0;
    member->owner = is_split ? owner : program->model;
    member->name = is_split ? dot + 1 : name;
}

static bool has_member(const Module *module, const char *name) {
    FOR_EACH (member, module->members)
        if (strcmp((*member)->name, name) == 0)
            return true;
    return false;
}

static Member *add_member(Translation *translation, const Stored *stored) {
    Program *program = translation->program;
    Member *member = NEW(program->arena, Member);
    member->stored = stored;
    if (stored->role == STORED_CONSTANT) {
        int64_t most = program->graph->dialect == DIALECT_ONNX ? MAX_SPELLED_IN_ONNX : MAX_SPELLED_IN_ALL;
        member->definition =
            constant_definition(program->arena, stored, MIN(most, MAX_SPELLED_IN_ALL - translation->spelled_elements));
        if (member->definition && strlen(member->definition) > (size_t)stored->count)
            translation->spelled_elements += stored->count;
    }
    bool is_inline = member->definition && strlen(member->definition) <= MAX_INLINE_BYTES;
    if (!is_inline) {
        place_member(program, member, stored->name);
        while (member->owner->constructor) // the library's layer has no room for a constant
            member->owner = member->owner->parent;
        const char *first = member->name;
        for (int number = member->owner->members.count; has_member(member->owner, member->name); number++)
            member->name = arena_format(program->arena, "%s_%d", first, number);
        vec_push(program->arena, &member->owner->members, member);
    }
    Term *term = member->term = term_create(program, is_inline ? TERM_CONSTANT : TERM_MEMBER,
                                            member->definition ? member->definition : stored->name, value_none());
    term->member = is_inline ? NULL : member;
    term->stored = stored;
    term->reads_weights = stored->role == STORED_PARAMETER;
    term_finish(term);
    Type type = type_standing_for(stored->type);
    bool is_widened = type == TYPE_U8 || (type == TYPE_BOOL && !member->definition); // a buffer is f32 or i32
    Shape shape = constant_shape(stored);
    tensor_check_shape(&translation->tracer.ev, &shape);
    tracer_give_tensor(&translation->tracer, term, is_widened ? TYPE_I32 : type, shape);
    return member;
}

// Both graphs of a model have the same weights, but each numbers its constants in its own way.
static Member *member_for(Translation *translation, const Stored *stored) {
    Arena *arena = translation->program->arena;
    Text key = {.arena = arena};
    text_printf(&key, "%s %s", stored->name, shape_text(arena, (Shape[]){constant_shape(stored)}));
    if (stored->role == STORED_CONSTANT && stored->count) {
        size_t bytes = stored_position(stored, stored->count - 1) + stored->type->bytes;
        text_printf(&key, "%s %llx", stored->type->dtype, (unsigned long long)hash_bytes(stored->bytes, bytes));
    }
    Member *member = map_get(&translation->members, key.bytes, key.length);
    if (!member && stored->role != STORED_CONSTANT && translation->graph != translation->program->graph)
        eval_fail(&translation->tracer.ev, "only the graph for training has the weight %s",
                  foreign_shown(translation->graph, stored->name));
    if (!member) {
        member = add_member(translation, stored);
        *map_slot(arena, &translation->members, key.bytes, key.length) = member;
    }
    return member;
}

Value ports_stored_value(Translation *translation, const Stored *stored, Member **member) {
    if (!stored->count)
        eval_fail(&translation->tracer.ev, "a tensor cannot be empty");
    int64_t misfit;
    if (stored->role == STORED_CONSTANT && !constant_fits_32_bits(stored, &misfit))
        eval_fail(&translation->tracer.ev, "it uses the integer %lld, and dlc's have 32 bits", (long long)misfit);
    *member = member_for(translation, stored);
    Value value = (*member)->term->value;
    if (stored->type->kind != ELEMENT_BOOL)
        return value;
    return translation_call(translation, "as_truths", &value, 1);
}

void ports_bind_stored(Translation *translation) {
    FOR_EACH (stored, translation->graph->stored) {
        if ((*stored)->role == STORED_CONSTANT && translation->graph->dialect == DIALECT_ONNX)
            continue;
        if ((*stored)->count)
            member_for(translation, *stored);
        else if ((*stored)->role != STORED_CONSTANT)
            program_warn(translation->program, "%s is empty, and is left out", (*stored)->name);
        if ((*stored)->role == STORED_PARAMETER)
            note_precision(translation->program, (*stored)->type);
    }
}

// ---- Outputs ----

void ports_add_output(Translation *translation, const char *name, Term *term) {
    Program *program = translation->program;
    const Shape *shape = &term->value.tensor->shape;
    Port port = {name, term, .row_axis = -1};
    for (int axis = 0; axis < shape->rank; axis++)
        if (dim_equal(shape->dims[axis], dim_batch()))
            port.row_axis = axis;
    port.is_loss = strcmp(name, "loss") == 0 && !shape->rank && term->reads_weights && program->rows != ROWS_ONE_BY_ONE;
    bool has_rows = port.row_axis >= 0 && shape_batch_power(shape) == 1;
    if (program->rows == ROWS_RESTORED && !has_rows && !port.is_loss)
        eval_fail(&translation->tracer.ev, "the output %s has no axis of rows", foreign_shown(program->graph, name));
    if (!has_rows)
        port.row_axis = -1;
    vec_push(program->arena, &program->outputs, port);
}
