// A text is cleaned, perhaps lower-cased and stripped of accents, and split into words at spaces, punctuation and
// Chinese characters. Each word then becomes the longest pieces that the vocabulary has, from the left; those after
// the first are listed there with "##" in front.
#include "runtime/data/tokenizers/wordpiece.h"

#include "common/macros.h"
#include "runtime/text/characters.h"

#include <stdlib.h>
#include <utf8proc.h>
#include <xxhash.h>

enum { MAX_WORD_CHARACTERS = 100, MAX_DECOMPOSITION = 8, NO_TOKEN = -1 };
enum { ADDED_CHAINS = 256, MAX_TEXTS = 2 };
enum { TOKEN_PAD, TOKEN_UNKNOWN, TOKEN_CLASS, TOKEN_SEPARATOR, TOKEN_MASK, SPECIAL_COUNT };

static const char *const special_names[SPECIAL_COUNT] = {"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"};

// A place in a hash table of the vocabulary's lines. The length is 0 if it is free.
typedef struct {
    int32_t offset, length, id;
} Entry;

// All the tokens of a text are counted, and as many kept as a row can hold.
typedef struct {
    int32_t *ids;
    int64_t count;
} Tokens;

// A token that is found whole in the text. Those that start alike are chained.
typedef struct Added {
    Span text;
    int32_t id;
    bool in_any_case;
    const struct Added *next;
} Added;

struct Wordpiece {
    const DlcReader *reader;
    int64_t width;
    Entry *entries;
    uint64_t entry_mask;
    int32_t special_ids[SPECIAL_COUNT];
    Added *added;
    const Added *added_chains[ADDED_CHAINS];
    Tokens texts[MAX_TEXTS], *tokens;

    char word[MAX_WORD_CHARACTERS * MAX_CHARACTER_BYTES];
    int64_t word_bytes, word_characters;
};

static Entry *find_entry(const Wordpiece *wordpiece, Span token) {
    for (uint64_t place = XXH3_64bits(token.text, token.length);; place++) {
        Entry *entry = &wordpiece->entries[place & wordpiece->entry_mask];
        if (entry->length == 0 ||
            span_equal(token, (Span){wordpiece->reader->vocabulary + entry->offset, entry->length}))
            return entry;
    }
}

static int32_t find_token(const Wordpiece *wordpiece, Span token) {
    const Entry *entry = find_entry(wordpiece, token);
    return entry->length ? entry->id : NO_TOKEN;
}

static uint64_t count_lines(const char *text) {
    uint64_t lines = 1;
    for (const char *at = text; (at = strchr(at, '\n')); at++)
        lines++;
    return lines;
}

static Span vocabulary_lines(const DlcReader *reader) {
    return span_of(reader->vocabulary + (strncmp(reader->vocabulary, "\uFEFF", 3) == 0 ? 3 : 0));
}

static bool next_token(Span *lines, Span *token) {
    if (!span_next_item(lines, '\n', token))
        return false;
    while (token->length > 0 && ascii_is_space(token->text[token->length - 1]))
        token->length--;
    return true;
}

// A token's id is the number of its line. Of two equal lines, the later counts.
static bool index_vocabulary(Wordpiece *wordpiece, Error *error) {
    const char *text = wordpiece->reader->vocabulary;
    uint64_t lines = count_lines(text), places = 1;
    while (places < lines + lines / 2 + 1)
        places *= 2;
    wordpiece->entry_mask = places - 1;
    if (!(wordpiece->entries = allocate(places, sizeof *wordpiece->entries, error)))
        return false;
    Span rest = vocabulary_lines(wordpiece->reader), line;
    for (int32_t id = 0; next_token(&rest, &line); id++)
        *find_entry(wordpiece, line) = (Entry){(int32_t)(line.text - text), (int32_t)line.length, id};
    for (int i = 0; i < SPECIAL_COUNT; i++)
        if ((wordpiece->special_ids[i] = find_token(wordpiece, span_of(special_names[i]))) == NO_TOKEN &&
            i != TOKEN_MASK)
            return FAIL(error, "the vocabulary has no line %s", special_names[i]);
    return true;
}

// Takes the first character off the text. Gives -1 if there is no valid one.
static int32_t take_lower_case(Span *text) {
    int32_t code = -1;
    int64_t length = text->length > 0 ? utf8proc_iterate((const uint8_t *)text->text, text->length, &code) : 0;
    if (length < 1)
        return -1;
    *text = span_between(text->text + length, span_end(*text));
    return utf8proc_tolower(code);
}

static uint32_t chain_of(Span text) {
    return (uint32_t)take_lower_case(&text) % ADDED_CHAINS;
}

static bool index_added(Wordpiece *wordpiece, Error *error) {
    const char *lines = wordpiece->reader->added_tokens;
    if (!(wordpiece->added = allocate(count_lines(lines), sizeof *wordpiece->added, error)))
        return false;
    Added *added = wordpiece->added;
    for (Span rest = span_of(lines), line; span_next_item(&rest, '\n', &line) && line.length > 0; added++) {
        char *after_id = NULL;
        added->id = (int32_t)strtol(line.text, &after_id, 10);
        added->in_any_case = after_id[1] == 'i' && wordpiece->reader->lowercase;
        added->text = span_between(after_id + strlen(" i "), span_end(line));
        added->next = wordpiece->added_chains[chain_of(added->text)];
        wordpiece->added_chains[chain_of(added->text)] = added;
    }
    return true;
}

Wordpiece *wordpiece_new(const DlcReader *reader, int64_t width, Error *error) {
    Wordpiece *wordpiece = allocate(1, sizeof *wordpiece, error);
    if (!wordpiece)
        return NULL;
    *wordpiece = (Wordpiece){.reader = reader, .width = width};
    bool ok = index_vocabulary(wordpiece, error) && (!reader->added_tokens || index_added(wordpiece, error));
    for (int i = 0; ok && i < MAX_TEXTS; i++)
        ok = (wordpiece->texts[i].ids = allocate(width, sizeof(int32_t), error)) != NULL;
    if (ok)
        return wordpiece;
    wordpiece_free(wordpiece);
    return NULL;
}

void wordpiece_free(Wordpiece *wordpiece) {
    if (!wordpiece)
        return;
    for (int i = 0; i < MAX_TEXTS; i++)
        free(wordpiece->texts[i].ids);
    free(wordpiece->entries);
    free(wordpiece->added);
    free(wordpiece);
}

static void add_token(Wordpiece *wordpiece, int32_t id) {
    Tokens *tokens = wordpiece->tokens;
    if (tokens->count < wordpiece->width)
        tokens->ids[tokens->count] = id;
    tokens->count++;
}

// Adds the longest piece from `start` on, and gives its end; or `start`, if there is none.
static int64_t add_piece(Wordpiece *wordpiece, int64_t start) {
    char piece[2 + sizeof wordpiece->word] = "##";
    int64_t prefix = start > 0 ? 2 : 0, end = wordpiece->word_bytes;
    memcpy(piece + prefix, wordpiece->word + start, end - start);
    for (; end > start; end--) {
        if (end < wordpiece->word_bytes && (wordpiece->word[end] & 0xC0) == 0x80)
            continue;
        int32_t id = find_token(wordpiece, (Span){piece, prefix + end - start});
        if (id != NO_TOKEN) {
            add_token(wordpiece, id);
            break;
        }
    }
    return end;
}

// A word that cannot be spelled out whole is one unknown token.
static void end_word(Wordpiece *wordpiece) {
    int64_t before = wordpiece->tokens->count;
    bool known = wordpiece->word_characters <= MAX_WORD_CHARACTERS;
    for (int64_t start = 0, end = 0; known && start < wordpiece->word_bytes; start = end)
        known = (end = add_piece(wordpiece, start)) > start;
    if (!known) {
        wordpiece->tokens->count = before;
        add_token(wordpiece, wordpiece->special_ids[TOKEN_UNKNOWN]);
    }
    wordpiece->word_bytes = wordpiece->word_characters = 0;
}

// BERT counts every ASCII symbol, such as $ and +.
static bool is_punctuation(int32_t code) {
    if (code < 0x80)
        return !ascii_is_letter((char)code) && !ascii_is_digit((char)code);
    utf8proc_category_t category = utf8proc_category(code);
    return category >= UTF8PROC_CATEGORY_PC && category <= UTF8PROC_CATEGORY_PO;
}

static void add_to_word(Wordpiece *wordpiece, int32_t code) {
    bool stands_alone = is_punctuation(code);
    if (stands_alone)
        end_word(wordpiece);
    if (wordpiece->word_characters++ < MAX_WORD_CHARACTERS)
        wordpiece->word_bytes += utf8proc_encode_char(code, (uint8_t *)wordpiece->word + wordpiece->word_bytes);
    if (stands_alone)
        end_word(wordpiece);
}

static void add_normalized(Wordpiece *wordpiece, int32_t code) {
    const int32_t dotted_capital_i = 0x130, dot_above = 0x307; // the one letter whose lower case is two characters
    const DlcReader *reader = wordpiece->reader;
    int32_t parts[MAX_DECOMPOSITION] = {code};
    int64_t count =
        reader->strip_accents ? utf8proc_decompose_char(code, parts, MAX_DECOMPOSITION, UTF8PROC_DECOMPOSE, NULL) : 1;
    for (int64_t i = 0; i < count; i++) {
        if (reader->strip_accents && utf8proc_category(parts[i]) == UTF8PROC_CATEGORY_MN)
            continue;
        add_to_word(wordpiece, reader->lowercase ? utf8proc_tolower(parts[i]) : parts[i]);
        if (reader->lowercase && parts[i] == dotted_capital_i)
            add_to_word(wordpiece, dot_above);
    }
}

static void add_character(Wordpiece *wordpiece, int32_t code) {
    utf8proc_category_t category = utf8proc_category(code);
    bool is_space = code == '\t' || code == '\n' || code == '\r' ||
                    (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
    bool is_dropped = category >= UTF8PROC_CATEGORY_CC || code == 0xFFFD; // controls, formatting and private use
    if (is_space || character_is_chinese(code))
        end_word(wordpiece);
    if (!is_space && !is_dropped)
        add_normalized(wordpiece, code);
    if (character_is_chinese(code))
        end_word(wordpiece);
}

// A special token's name in the text is that token. Gives the name's length, or 0.
static int64_t add_special(Wordpiece *wordpiece, Span rest) {
    for (int i = 0; *rest.text == '[' && i < SPECIAL_COUNT; i++) {
        Span name = span_of(special_names[i]);
        if (wordpiece->special_ids[i] != NO_TOKEN &&
            span_equal(name, (Span){rest.text, MIN(rest.length, name.length)})) {
            end_word(wordpiece);
            add_token(wordpiece, wordpiece->special_ids[i]);
            return name.length;
        }
    }
    return 0;
}

// The length of the token at the text's start, or 0 if it is not there.
static int64_t match_added(const Added *added, Span text) {
    if (!added->in_any_case)
        return span_equal(added->text, (Span){text.text, MIN(text.length, added->text.length)}) ? added->text.length
                                                                                                : 0;
    Span rest = text;
    for (Span token = added->text; token.length > 0;)
        if (take_lower_case(&token) != take_lower_case(&rest))
            return 0;
    return rest.text - text.text;
}

// Adds the longest added token that the text starts with, and gives its length; or 0.
static int64_t add_added(Wordpiece *wordpiece, Span rest) {
    int64_t longest = 0;
    int32_t id = NO_TOKEN;
    for (const Added *added = wordpiece->added_chains[chain_of(rest)]; added; added = added->next) {
        int64_t length = match_added(added, rest);
        if (length > longest) {
            longest = length;
            id = added->id;
        }
    }
    if (longest > 0) {
        end_word(wordpiece);
        add_token(wordpiece, id);
    }
    return longest;
}

bool wordpiece_split(Wordpiece *wordpiece, int which, Span text, Error *error) {
    wordpiece->tokens = &wordpiece->texts[which];
    wordpiece->tokens->count = wordpiece->word_bytes = wordpiece->word_characters = 0;
    for (int64_t length; text.length > 0; text = span_between(text.text + length, span_end(text))) {
        int32_t code = 0;
        if ((length = add_special(wordpiece, text)) > 0 ||
            (wordpiece->added && (length = add_added(wordpiece, text)) > 0))
            continue;
        if ((length = utf8proc_iterate((const uint8_t *)text.text, text.length, &code)) < 1)
            return FAIL(error, "the text is not UTF-8 at %s; name the file's encoding, as in --encoding windows-1252",
                        describe_span(text).text);
        add_character(wordpiece, code);
    }
    end_word(wordpiece);
    return true;
}

// The longer text is cut first. If both must be, the longer keeps the odd token; of equals, the second.
static void fit_lengths(int64_t *lengths, int64_t room) {
    if (lengths[0] + lengths[1] <= room)
        return;
    int longer = lengths[0] > lengths[1] ? 0 : 1;
    lengths[1 - longer] = MIN(lengths[1 - longer], room / 2);
    lengths[longer] = room - lengths[1 - longer];
}

static void put_token(const Wordpiece *wordpiece, double **row, int32_t id, int64_t segment) {
    int64_t part = wordpiece->reader->part;
    *(*row)++ = part == DLC_TOKEN_IDS ? id : part == DLC_TOKEN_SEGMENTS ? (double)segment : 1;
}

int64_t wordpiece_join(const Wordpiece *wordpiece, int64_t texts, double *row, bool *is_cut) {
    double *end = row;
    int64_t lengths[2] = {wordpiece->texts[0].count, texts > 1 ? wordpiece->texts[1].count : 0};
    int64_t room = wordpiece->width - 1 - texts;
    *is_cut = lengths[0] + lengths[1] > room;
    fit_lengths(lengths, room);
    put_token(wordpiece, &end, wordpiece->special_ids[TOKEN_CLASS], 0);
    for (int64_t which = 0; which < texts; which++) {
        for (int64_t i = 0; i < lengths[which]; i++)
            put_token(wordpiece, &end, wordpiece->texts[which].ids[i], which);
        put_token(wordpiece, &end, wordpiece->special_ids[TOKEN_SEPARATOR], which);
    }
    return end - row;
}

void wordpiece_pad(const Wordpiece *wordpiece, double *row, int64_t length) {
    for (int64_t i = length; i < wordpiece->width; i++)
        row[i] = wordpiece->reader->part == DLC_TOKEN_IDS ? wordpiece->special_ids[TOKEN_PAD] : 0;
}
