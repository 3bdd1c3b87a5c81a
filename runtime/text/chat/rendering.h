// What the parts of the renderer share. A value is a json_t that lasts until the rendering ends, or NULL for Jinja's
// `undefined`. A fault leaves a message and jumps out.
#pragma once

#include "runtime/text/chat/syntax.h"

#include <setjmp.h>

typedef struct {
    json_t *kept; // a list of every value made
    TextBuffer *text, scratch;
    int64_t work_left;
    const TemplateNode *at;
    Error *error;
    jmp_buf on_error;
} Rendering;

// ---- values.c ----

_Noreturn void rendering_fail(Rendering *rendering, const char *format, ...) PRINTF_LIKE(2);
_Noreturn void rendering_refuse(Rendering *rendering, const char *what); // "WHAT `name` is not supported ..."

// Counts time and memory, roughly in bytes, so that no template runs for ever.
void spend(Rendering *rendering, int64_t work);

json_t *keep(Rendering *rendering, json_t *value);
json_t *make_text(Rendering *rendering, Span text);
json_t *make_integer(Rendering *rendering, int64_t number);
void add_text(Rendering *rendering, TextBuffer *buffer, Span text);
void append(Rendering *rendering, json_t *list, json_t *item);
void put(Rendering *rendering, json_t *object, Span key, json_t *value);

// The text in `scratch`, which is then empty again.
json_t *take_scratch(Rendering *rendering);

Span as_text(Rendering *rendering, const json_t *value);
int64_t as_integer(Rendering *rendering, const json_t *value);
bool is_truthy(const json_t *value);
bool are_equal(Rendering *rendering, const json_t *a, const json_t *b);
bool contains(Rendering *rendering, json_t *container, const json_t *item);
Span printed(Rendering *rendering, const json_t *value);
json_t *items_of(Rendering *rendering, json_t *value); // a list of what a loop would go through
json_t *item_at(Rendering *rendering, json_t *container, const json_t *key);
json_t *to_json(Rendering *rendering, json_t *value, int64_t indent); // -1 for one line

// A namespace is an object with this key, and it alone can be changed.
#define NAMESPACE_MARK " namespace"

// ---- builtins.c: each is named by `rendering->at`. ----

enum { MAX_ARGUMENTS = 8 };

typedef struct {
    json_t *items[MAX_ARGUMENTS]; // the first is the operand or the object, if there is one
    int count;
    json_t *keywords; // or NULL
} TemplateArguments;

json_t *call_function(Rendering *rendering, const TemplateArguments *arguments);
json_t *call_method(Rendering *rendering, const TemplateArguments *arguments);
json_t *call_filter(Rendering *rendering, const TemplateArguments *arguments);
bool call_test(Rendering *rendering, Span name, json_t *const *arguments, int count);

// Whether Jinja's result is a generator, which can only be gone through. Here it is a list.
bool gives_generator(const TemplateNode *node);
bool takes_generator(const TemplateNode *node);
