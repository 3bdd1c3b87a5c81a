#include "import/graph/calls.h"

// A module without weights that does no more than this is written out where it is called, as `relu(x)` is.
enum { MAX_DISSOLVED_TERMS = 3 };

// ---- What is kept ----

static void mark_live(Program *program) {
    Terms waiting = {0};
    FOR_EACH (term, program->terms)
        if ((*term)->kind == TERM_UPDATE)
            vec_push(program->arena, &waiting, *term);
    FOR_EACH (result, program->results)
        vec_push(program->arena, &waiting, *result);
    FOR_EACH (result, program->training_results)
        vec_push(program->arena, &waiting, *result);
    while (waiting.count) {
        Term *term = waiting.items[--waiting.count];
        if (term->is_live)
            continue;
        term->is_live = true;
        FOR_EACH (operand, term->operands)
            vec_push(program->arena, &waiting, operand->term);
    }
}

// PyTorch's weights all stay, used or not, so that the module can load them back.
static void keep_members(Program *program, Module *module) {
    bool is_aten = program->graph->dialect == DIALECT_ATEN;
    FOR_EACH (each, module->members) {
        Member *member = *each;
        bool is_constant = member->stored->role == STORED_CONSTANT;
        member->is_kept = member->term->is_live || (is_aten && !is_constant) || module->constructor;
        module->has_state |= member->is_kept;
        if (is_aten && is_constant && member->is_kept && !member->definition)
            program_warn(program,
                         "the constant %s is too large to spell out, so it is saved with the weights; "
                         "PyTorch's strict loading will not expect it",
                         member->stored->name);
    }
    FOR_EACH (child, module->children) {
        keep_members(program, *child);
        module->has_state |= (*child)->has_state;
    }
    module->is_kept = module->has_state;
}

// ---- Which calls stay ----

static bool is_in_library_layer(const Module *module) {
    while (module && !module->constructor)
        module = module->parent;
    return module;
}

// The call itself if it stays, and otherwise the nearest around it that does.
static Call *staying_call(Call *call) {
    if (!call->caller)
        return call;
    Call *caller = call->caller = staying_call(call->caller);
    const Module *module = call->module;
    bool is_own = module != caller->module && module_is_within(module, caller->module);
    bool is_slight = !module->has_state && call->term_count <= MAX_DISSOLVED_TERMS;
    return !is_own || is_slight || is_in_library_layer(module) || module_is_list(module) ? caller : call;
}

static bool is_step(const Term *term) {
    return term->is_live && term_is_computed(term);
}

static void dissolve_calls(Program *program) {
    FOR_EACH (term, program->terms)
        for (Call *call = is_step(*term) ? (*term)->call : NULL; call; call = call->caller)
            call->term_count++;
    FOR_EACH (term, program->terms)
        if (is_step(*term))
            (*term)->call = staying_call((*term)->call);
}

static Call *common_caller(Call *a, Call *b) {
    while (a != b && (a->caller || b->caller)) {
        if (a->depth >= b->depth)
            a = a->caller;
        else
            b = b->caller;
    }
    return a;
}

// ONNX's optimiser computes what all blocks need, such as a mask, once, inside the first. That block would differ from
// the others, and so the work moves out of it.
static void hoist_shared_work(Program *program) {
    for (int i = program->terms.count - 1; i >= 0; i--) {
        Term *user = program->terms.items[i];
        Terms reads = {0};
        if (is_step(user))
            term_list_reads(program->arena, user, &reads);
        FOR_EACH (read, reads) {
            Term *term = *read;
            if (term_is_computed(term) && !term->reads_weights && term->call->module->has_state)
                term->call = common_caller(term->call, user->call);
        }
    }
}

// ---- What calls take and give ----

static void add_once(Program *program, Map *added, Terms *terms, Term *term) {
    const void *key[] = {terms, term};
    void **is_there = map_slot(program->arena, added, (const void *)key, sizeof key);
    if (!*is_there)
        vec_push(program->arena, terms, term);
    *is_there = term;
}

// Whether the call's module can name a weight or an instance for itself.
static bool can_reach(const Call *call, const Term *term) {
    if (term->kind == TERM_INPUT)
        return !call->caller;
    return module_is_within(term->kind == TERM_MEMBER ? term->member->owner : term->module, call->module);
}

// Passes a term out of the calls that hold it, and into those that hold its reader.
static void connect(Program *program, Map *added, Term *term, Call *reader) {
    if (!term_is_computed(term)) {
        for (; !can_reach(reader, term); reader = reader->caller)
            add_once(program, added, &reader->parameters, term);
        return;
    }
    Call *common = common_caller(term->call, reader);
    for (; reader != common; reader = reader->caller)
        add_once(program, added, &reader->parameters, term);
    for (Call *maker = term->call; maker != common; maker = maker->caller)
        add_once(program, added, &maker->results, term);
}

static void add_step(Program *program, Call *call, Step step) {
    vec_push(program->arena, &call->steps, arena_copy(program->arena, &step, sizeof step));
}

static void keep_call(Program *program, Call *call) {
    vec_push(program->arena, &call->module->calls, call);
    for (Module *module = call->module; module; module = module->parent)
        module->is_kept = true;
}

// A call takes its place among its caller's steps when its last term has come.
static void list_steps(Program *program) {
    FOR_EACH (term, program->terms)
        for (Call *call = is_step(*term) && (*term)->kind != TERM_UPDATE ? (*term)->call : NULL; call;
             call = call->caller)
            call->last = *term;
    FOR_EACH (each, program->terms) {
        Term *term = *each;
        if (is_step(term) && term->kind == TERM_UPDATE)
            vec_push(program->arena, &term->call->updates, term);
        if (!is_step(term) || term->kind == TERM_UPDATE)
            continue;
        add_step(program, term->call, (Step){.term = term});
        for (Call *call = term->call; call->caller && call->last == term; call = call->caller) {
            add_step(program, call->caller, (Step){.callee = call});
            keep_call(program, call);
        }
    }
}

static void connect_model(Program *program, Map *added, Call *forward, Terms results) {
    FOR_EACH (input, program->inputs)
        vec_push(program->arena, &forward->parameters, input->term);
    FOR_EACH (result, results)
        if (!term_is_spelled_out(*result))
            connect(program, added, *result, forward);
    forward->results = results;
    keep_call(program, forward);
}

void calls_settle(Program *program) {
    mark_live(program);
    keep_members(program, program->model);
    dissolve_calls(program);
    if (program->graph->dialect == DIALECT_ONNX)
        hoist_shared_work(program);
    list_steps(program);
    Map added = {0};
    FOR_EACH (term, program->terms) {
        Terms reads = {0};
        if (is_step(*term))
            term_list_reads(program->arena, *term, &reads);
        FOR_EACH (read, reads)
            connect(program, &added, *read, (*term)->call);
    }
    connect_model(program, &added, program->forward, program->results);
    if (program->training_forward)
        connect_model(program, &added, program->training_forward, program->training_results);
}
