// Primitives for the files that readers embed in the executable.
#include "frontend/primitives/primitive.h"
#include "frontend/readers/tokenizer_reader.h"
#include "frontend/readers/vocabulary.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static Vocabulary *expect_vocabulary(Evaluator *ev, Argument path) {
    Vocabulary *vocabulary = vocabulary_load(ev->sources, expect_string(ev, path), ev->graph->origin.at);
    if (!vocabulary)
        eval_abandon(ev);
    eval_spend(ev, 100);
    return vocabulary;
}

// _vocabulary(vocab, do_lower_case, strip_accents): the text of that file, which lives as long as the model. Warns if
// it was made for other choices.
PRIMITIVE(vocabulary_text) {
    Vocabulary *vocabulary = expect_vocabulary(ev, args[0]);
    vocabulary_check_case(vocabulary, expect_bool(ev, args[1]), expect_bool(ev, args[2]), ev->graph->origin.at);
    eval_spend(ev, (int64_t)strlen(vocabulary->file->text) / 16);
    return value_string(vocabulary->file->text);
}

// _added_tokens(vocab, wanted): those of the files beside it, as WordpieceSettings has them, or none. With none for
// `wanted`, warns if there are any.
PRIMITIVE(added_tokens) {
    Vocabulary *vocabulary = expect_vocabulary(ev, args[0]);
    if (args[1].value.kind == VALUE_NONE)
        vocabulary_warn_of_added(vocabulary, ev->graph->origin.at);
    if (args[1].value.kind == VALUE_NONE || !expect_bool(ev, args[1]))
        return value_none();
    if (!vocabulary->added_tokens)
        eval_fail(ev, "no added_tokens.json or tokenizer_config.json beside %s adds a token", vocabulary->file->path);
    return value_string(vocabulary->added_tokens);
}

// _added_end(vocab): one more than the highest id among those tokens.
PRIMITIVE(added_end) {
    return value_int(expect_vocabulary(ev, args[0])->added_end);
}

// _line_number(text, line): the number, from 0, of the last line that is just that, or none. With none for the line,
// how many lines there are.
PRIMITIVE(line_number) {
    const char *wanted = args[1].value.kind == VALUE_NONE ? NULL : expect_string(ev, args[1]);
    Value found = value_none();
    int64_t count = 0;
    for (const char *line = expect_string(ev, args[0]); *line; count++) {
        const char *end = strchrnul(line, '\n');
        size_t length = (size_t)(end - line) - (end > line && end[-1] == '\r');
        if (wanted && length == strlen(wanted) && memcmp(line, wanted, length) == 0)
            found = value_int(count);
        line = *end ? end + 1 : end;
    }
    eval_spend(ev, count / 8);
    return wanted ? found : value_int(count);
}

static Value token_value(int64_t token) {
    return token == DLC_NO_TOKEN ? value_none() : value_int(token);
}

// _tokenizer(file): its path from the root, the number of its tokens, its pad, bos, eos and mask tokens or none, and
// whether it has a chat template.
PRIMITIVE(tokenizer_facts) {
    const char *path = expect_string(ev, args[0]);
    const DlcTokenizer *tokenizer = tokenizer_load(ev->sources, path, ev->graph->origin.at);
    if (!tokenizer)
        eval_abandon(ev);
    eval_spend(ev, 100);
    const char *found = sources_load_text(ev->sources, path, ev->graph->origin.at)->path;
    char resolved[PATH_MAX];
    Value facts[] = {value_string(realpath(found, resolved) ? eval_intern(ev, resolved) : path),
                     value_int(tokenizer->token_count),
                     token_value(tokenizer->pad_token),
                     token_value(tokenizer->bos_token),
                     token_value(tokenizer->eos_token),
                     token_value(tokenizer->mask_token),
                     value_bool(tokenizer->chat_template != NULL)};
    return value_list(ev, arena_copy(ev->arena, facts, sizeof facts), COUNT_OF(facts));
}

const Primitive file_primitives[] = {
    {"_vocabulary", 3, vocabulary_text}, {"_added_tokens", 2, added_tokens}, {"_added_end", 1, added_end},
    {"_line_number", 2, line_number},    {"_tokenizer", 1, tokenizer_facts}, {0},
};
