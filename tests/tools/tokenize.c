// tokenize TOKENIZER.json: answers each line of standard input, which is JSON, with a line of JSON.
//   "text"                          its tokens, without special ones around them
//   [1, 2, 3]                       their text
//   {"template": "...", ...}        that template, with the other members as its variables
// A failure gives {"error": "..."}. At the end it prints the seconds that encoding took to standard error.
#include "common/base/clock.h"
#include "frontend/sources/text_files.h"
#include "frontend/tokenizer/tokenizer.h"
#include "runtime/text/chat/template.h"
#include "runtime/text/decoder.h"
#include "runtime/text/encoder.h"
#include "runtime/text/patterns.h"

#include <stdlib.h>

typedef struct {
    TextEncoder *encoder;
    TextDecoder *decoder;
    Tokens tokens;
    TextBuffer text;
    double seconds;
    Error error;
} Tool;

static json_t *encode(Tool *tool, const json_t *text) {
    Span given = {json_string_value(text), (int64_t)json_string_length(text)};
    double start = clock_seconds();
    if (!text_encode(tool->encoder, given, INT64_MAX, &tool->tokens, &tool->error))
        return NULL;
    tool->seconds += clock_seconds() - start;
    json_t *tokens = json_array();
    for (int64_t i = 0; i < tool->tokens.count; i++)
        json_array_append_new(tokens, json_integer(tool->tokens.items[i]));
    return tokens;
}

static json_t *decode(Tool *tool, const json_t *tokens) {
    text_decoder_start(tool->decoder, NULL, 0);
    for (size_t i = 0; i <= json_array_size(tokens); i++) {
        int32_t token =
            json_array_get(tokens, i) ? (int32_t)json_integer_value(json_array_get(tokens, i)) : DLC_NO_TOKEN;
        if (!text_decode(tool->decoder, token, &tool->text, &tool->error))
            return NULL;
        if (span_utf8_length(buffer_span(&tool->text)) < tool->text.length)
            return json_pack("{ss}", "error", "a piece is not whole UTF-8");
    }
    return json_stringn(buffer_span(&tool->text).text, tool->text.length);
}

static json_t *render(Tool *tool, json_t *request) {
    Template *template = template_parse(json_string_value(json_object_get(request, "template")), &tool->error);
    bool ok = template && template_render(template, request, &tool->text, &tool->error);
    template_free(template);
    return ok ? json_stringn(buffer_span(&tool->text).text, tool->text.length) : NULL;
}

static void answer_lines(Tool *tool) {
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;) {
        json_t *request = json_loads(line, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
        tool->tokens.count = tool->text.length = 0;
        json_t *answer = json_is_string(request)  ? encode(tool, request)
                         : json_is_array(request) ? decode(tool, request)
                                                  : render(tool, request);
        answer = answer ? answer : json_pack("{ss}", "error", tool->error.message);
        json_dumpf(answer, stdout, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
        putchar('\n');
        json_decref(answer);
        json_decref(request);
    }
    free(line);
}

int main(int count, char **words) {
    Arena *arena = arena_create();
    Text text = {.arena = arena};
    Tool tool = {0};
    if (count != 2 || text_file_read(words[1], &text))
        return 2;
    DlcTokenizer *tokenizer =
        tokenizer_compile(arena, &(TokenizerFiles){.path = words[1], .text = text_string(&text)}, &tool.error);
    if (tokenizer)
        tokenizer->patterns = &dlc_pattern_code;
    bool ok = tokenizer && (tool.encoder = text_encoder_open(tokenizer, &tool.error)) &&
              (tool.decoder = text_decoder_open(tokenizer, &tool.error));
    if (ok) {
        answer_lines(&tool);
        fprintf(stderr, "%f\n", tool.seconds);
    } else {
        fprintf(stderr, "%s\n", tool.error.message);
    }
    text_encoder_close(tool.encoder);
    text_decoder_close(tool.decoder);
    free(tool.tokens.items);
    free(tool.text.text);
    arena_destroy(arena);
    return !ok;
}
