#include "frontend/evaluator/generation.h"

#include "common/macros.h"
#include "frontend/evaluator/suggestion.h"
#include "frontend/evaluator/tensor.h"

#include <string.h>

static const char *const keys[GENERATION_KEY_COUNT] = {
    [GENERATION_TOKENS] = "tokens", [GENERATION_LOGITS] = "logits", [GENERATION_STOP] = "stop"};

static int key_named(Evaluator *ev, const char *name) {
    Suggestion suggestion = {.written = name};
    for (int key = 0; key < GENERATION_KEY_COUNT; key++) {
        if (strcmp(name, keys[key]) == 0)
            return key;
        suggestion_consider(&suggestion, keys[key]);
    }
    eval_fail(ev, "`generate` has no setting `%s`%s", name,
              suggestion.nearest ? suggestion_text(ev->arena, &suggestion) : "; there are tokens, logits and stop");
}

void generation_run_block(Evaluator *ev, Scope *scope, const Syntax *block) {
    eval_require_top_level(ev, scope, "generate");
    Location at = ev->generation_at = ev->graph->origin.at;
    Scope *settings = scope_create(ev, SCOPE_LOCAL, scope);
    eval_block(ev, settings, block, NULL);
    eval_move(ev, at);
    FOR_EACH (binding, settings->bindings)
        ev->generation[key_named(ev, (*binding)->name)] = (*binding)->value;
}

static Argument setting(Evaluator *ev, GenerationKey key) {
    if (ev->generation[key].kind == VALUE_NONE && key != GENERATION_STOP)
        eval_fail(ev, "`generate` needs `%s`", keys[key]);
    return (Argument){ev->generation[key], keys[key]};
}

static const Node *checked_tokens(Evaluator *ev) {
    Argument given = setting(ev, GENERATION_TOKENS);
    const Node *tokens = expect_tensor(ev, given);
    if (tokens->op != OP_INPUT || tokens->type != TYPE_I32 || tokens->shape.rank != 2 ||
        dim_at(tokens->shape.dims[1], 1) < 2)
        expect_failed(ev, given, "an input of the form i32[batch, length], as it was declared");
    return tokens;
}

// A model may leave out the last tokens, which are only labels to it.
static Node *checked_logits(Evaluator *ev, const Node *tokens) {
    Argument given = setting(ev, GENERATION_LOGITS);
    Node *logits = expect_tensor(ev, given);
    const Dim *dims = logits->shape.dims;
    bool fits = logits->type == TYPE_F32 && logits->shape.rank == 3 && dim_equal(dims[0], dim_batch()) &&
                dim_is_static(dims[2]) && !dim_has_rows(dims[1]) && dim_at(dims[1], 1) > 1;
    if (fits) {
        Dim dropped = dim_sub(tokens->shape.dims[1], dims[1]);
        fits = dim_is(dropped, 0) || dim_is(dropped, 1);
    }
    if (!fits)
        expect_failed(ev, given,
                      arena_format(ev->arena, "f32[batch, %s, vocabulary]: the next token's scores at each position",
                                   dim_text(ev->arena, tokens->shape.dims[1])));
    return logits;
}

static void export_stop_tokens(Evaluator *ev, int64_t vocabulary) {
    Argument given = setting(ev, GENERATION_STOP);
    const List *tokens = value_as_list(ev, given.value);
    for (int i = 0; i < tokens->count; i++) {
        Argument token = {tokens->items[i], "a token of `stop`"};
        vec_push(ev->model->arena, &ev->model->generation.stop_tokens, expect_int_in(ev, token, 0, vocabulary - 1));
    }
    const DlcTokenizer *tokenizer = ev->model->readers.items[ev->model->generation.tokens].tokens.tokenizer;
    if (given.value.kind == VALUE_NONE && tokenizer && tokenizer->eos_token != DLC_NO_TOKEN)
        vec_push(ev->model->arena, &ev->model->generation.stop_tokens, tokenizer->eos_token);
}

void generation_export(Evaluator *ev) {
    if (!ev->generation_at.file)
        return;
    eval_move(ev, ev->generation_at);
    const Node *tokens = checked_tokens(ev);
    Node *logits = checked_logits(ev, tokens);
    ev->model->generation = (Generation){.at = ev->generation_at,
                                         .tokens = tokens->attr.index,
                                         .most_tokens = dim_at(logits->shape.dims[1], 1),
                                         .vocabulary = dim_constant(logits->shape.dims[2])};
    export_stop_tokens(ev, ev->model->generation.vocabulary);
    ev->logits = logits;
}
