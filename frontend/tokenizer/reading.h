// What the readers of a tokenizer's parts share. A fault leaves a message and jumps out of them all.
#pragma once

#include "common/bytes/span.h"
#include "frontend/tokenizer/tokenizer.h"
#include "support/map.h"
#include "support/vec.h"

#include <jansson.h>
#include <setjmp.h>

enum { MAX_TOKEN_COUNT = 1 << 22 };

typedef VEC(DlcTextStep) StepList;

typedef struct {
    Arena *arena;   // for the result
    Arena *scratch; // for the rest
    const TokenizerFiles *files;
    DlcTokenizer *tokenizer;
    StepList normalizers, splitters, decoders;
    enum { DECODING_TOKENS, DECODING_BYTES, DECODING_FUSED, DECODING_DONE } decoding; // after the decoders so far
    VEC(Span) spellings; // by token. They lie in the documents.
    Map tokens;          // by spelling
    json_t *documents;   // a list of all that must be freed
    const char *file;    // for messages: the one being read
    const char *part;    // and the part of it, or NULL
    Error *error;
    jmp_buf on_error;
} Reading;

_Noreturn void reading_fail(Reading *reading, const char *format, ...) PRINTF_LIKE(2);

// Keeps a value until the reading ends.
json_t *reading_keep(Reading *reading, json_t *value);
json_t *reading_parse(Reading *reading, const char *text);

// The path of a file beside the tokenizer's.
const char *reading_path_of(const Reading *reading, const char *name);

// A member, or NULL if it is absent or null.
json_t *member(const json_t *object, const char *name);

Span need_text(Reading *reading, const json_t *value, const char *what);
json_t *need_list(Reading *reading, json_t *value, const char *what);
int32_t need_count(Reading *reading, const json_t *value, const char *what); // below MAX_TOKEN_COUNT
bool read_truth(Reading *reading, const json_t *object, const char *name, bool otherwise);
DlcText keep_text(Reading *reading, Span text); // a copy, for the result

// The `type` of a component, which becomes the part that messages name.
const char *enter_component(Reading *reading, const json_t *component, const char *role);
_Noreturn void refuse_component(Reading *reading, const char *role, const char *type);

void add_token(Reading *reading, Span spelling, int32_t token);
int32_t find_token(const Reading *reading, Span spelling); // or DLC_NO_TOKEN

// ---- steps.c ----

void read_normalizer(Reading *reading, const json_t *component);
void read_pre_tokenizer(Reading *reading, const json_t *component);
void read_decoder(Reading *reading, const json_t *component);
void add_step(Reading *reading, StepList *steps, DlcTextStep step);

// ---- pattern.c ----

// From Oniguruma's syntax to PCRE2's.
DlcText translate_pattern(Reading *reading, Span pattern);

// ---- model.c ----

void read_model(Reading *reading, json_t *model);

// ---- older_files.c: each gives what a tokenizer.json would have. ----

json_t *describe_bert_files(Reading *reading, const json_t *config);
json_t *describe_gpt2_files(Reading *reading, json_t *vocabulary, const json_t *config);

// A special token of a configuration is its text, or an object with that as `content`. NULL if it is neither.
const char *configured_token(const json_t *value);
