// The part of Jinja that chat templates use, set up as transformers has it. Whatever else a template asks for is an
// error, so a result is never wrong. Values are JSON's.
#pragma once

#include "runtime/text/buffer.h"

#include <jansson.h>

typedef struct Template Template;

Template *template_parse(const char *source, Error *error); // NULL on failure
void template_free(Template *template);                     // accepts NULL

// Adds to `text`. The variables are an object, in which nothing is changed.
bool template_render(const Template *template, json_t *variables, TextBuffer *text, Error *error);
