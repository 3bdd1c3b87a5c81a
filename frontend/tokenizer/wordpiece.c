#include "frontend/tokenizer/wordpiece.h"

#include "common/bytes/span.h"
#include "support/text.h"

#include <xxhash.h>

// The reader takes no white space at a line's end for part of its token.
static const char *trim_lines(Arena *arena, const char *vocabulary) {
    Text trimmed = {.arena = arena};
    for (Span rest = span_of(vocabulary), line; rest.length > 0 && span_next_item(&rest, '\n', &line);) {
        while (line.length > 0 && ascii_is_space(span_end(line)[-1]))
            line.length--;
        text_printf(&trimmed, "%.*s\n", (int)line.length, line.text);
    }
    return text_string(&trimmed);
}

// It is BERT's tokenizer, but for the way to find words: see DLC_STEP_SPACE_WORDS.
DlcTokenizer *wordpiece_compile(Arena *arena, const WordpieceSettings *settings, Error *error) {
    static const DlcTextStep split_at_spaces = {DLC_STEP_SPLIT, DLC_MATCH_TEXT, .option = DLC_SPLIT_REMOVED,
                                                .wanted = {" ", 1}};
    const char *added = settings->added_tokens;
    TokenizerFiles files = {.path = "vocab.txt", .text = trim_lines(arena, settings->vocabulary), .config = added};
    DlcTokenizer *tokenizer = tokenizer_compile(arena, &files, error);
    if (!tokenizer)
        return NULL;
    DlcTextStep *space_words = NEW(arena, DlcTextStep);
    space_words->kind = DLC_STEP_SPACE_WORDS;
    space_words->option =
        (settings->lowercase ? DLC_WORDS_LOWERCASE : 0) | (settings->strip_accents ? DLC_WORDS_STRIP_ACCENTS : 0);
    tokenizer->normalizers = (DlcTextSteps){space_words, 1};
    tokenizer->splitters = (DlcTextSteps){&split_at_spaces, 1};
    tokenizer->hash = added ? XXH3_64bits(added, strlen(added)) : 0;
    return tokenizer;
}
