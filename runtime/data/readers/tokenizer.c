// tokenizer(...): texts, lists of words or conversations, as the tokens of a Hugging Face tokenizer.
// wordpiece(...) is the same reader, for texts alone.
#include "common/bytes/json_span.h"
#include "common/macros.h"
#include "runtime/data/loading/records.h"
#include "runtime/data/values/cell_json.h"
#include "runtime/text/token_row.h"

#include <stdlib.h>

typedef struct {
    const DlcTokenizing *settings;
    RowMaker *maker;
    bool packs;
    bool has_messages; // by its column's name
    int64_t filled;    // of the binding's values, while packing
} TokenReader;

static bool check_all_pack(const Dataset *dataset, const Target *packed, Error *error) {
    for (const Target *other = dataset->targets; other < dataset->targets + dataset->target_count; other++)
        if (other->used && target_is_declared(other) && !(other->reader && other->reader->tokens.packs))
            return FAIL(error, "%s packs several texts into a row, so %s cannot have a value for each text",
                        packed->name, other->name);
    return true;
}

static bool open_tokens(Binding *binding, Error *error) {
    const Target *target = binding->target;
    const Dataset *dataset = binding->records->source->dataset;
    TokenReader *reader = binding->state = allocate(1, sizeof *reader, error);
    if (!reader)
        return false;
    const DlcTokenizing *settings = reader->settings = &target->reader->tokens;
    Span column = span_trim(binding->records->names[binding->selection.columns[0]]);
    reader->packs = settings->packs && !dataset->request.answers_each_row;
    reader->has_messages = settings->messages && names_match(column, span_of(settings->messages));
    return (!reader->packs || check_all_pack(dataset, target, error)) && binding_allocate_row(binding, error) &&
           (reader->maker =
                row_maker_open(target->reader, reader->packs ? INT32_MAX : target->column.row_elements, error));
}

static void close_tokens(Binding *binding) {
    TokenReader *reader = binding->state;
    if (reader)
        row_maker_close(reader->maker);
    free(reader);
}

// ---- Words and their labels. ----

static bool find_label(const DlcTokenizing *settings, const json_t *given, int32_t *label, Error *error) {
    Span name = span_of_json(given);
    int32_t count = 0;
    for (Span rest = span_of(settings->label_names ? settings->label_names : ""), known;
         span_next_item(&rest, '\n', &known) && rest.text; count++)
        if (name.text && span_equal(name, known)) {
            *label = count;
            return true;
        }
    double number = json_number_value(given);
    if (name.text && (name.length == 0 || number_scan(name.text, span_end(name), '.', &number) != span_end(name)))
        return FAIL(error, "the label %s is not a number, nor one of the reader's label_names",
                    describe_span(name).text);
    if (!name.text && !json_is_number(given))
        return FAIL(error, "each label must be a number or a name");
    bool is_in_range = number >= 0 && number < (count ? count : INT32_MAX);
    if (number != DLC_IGNORED_LABEL && !(is_in_range && number == (int32_t)number))
        return FAIL(error, "the label %g is neither a class's number nor %d", number, DLC_IGNORED_LABEL);
    *label = (int32_t)number;
    return true;
}

// `labels` is NULL if there are none.
static bool add_words(Binding *binding, int which, const json_t *words, const json_t *labels, Error *error) {
    TokenReader *reader = binding->state;
    if (labels && json_array_size(labels) != json_array_size(words))
        return FAIL(error, "there are %zu labels for %zu words", json_array_size(labels), json_array_size(words));
    for (size_t i = 0; i < json_array_size(words); i++) {
        const json_t *word = json_array_get(words, i);
        int32_t label = DLC_IGNORED_LABEL;
        if (labels && !find_label(reader->settings, json_array_get(labels, i), &label, error))
            return false;
        if (!json_is_string(word)) {
            binding->item = which;
            return FAIL(error, "word %zu is not a text", i + 1);
        }
        if (!row_add_word(reader->maker, which, span_of_json(word), label, error))
            return false;
    }
    return true;
}

static bool read_words(Binding *binding, const Cell *cells, int which, Error *error) {
    const TokenReader *reader = binding->state;
    json_t *words = cell_to_json_list(binding_cell(binding, cells, which), error), *labels = NULL;
    bool ok = words != NULL;
    if (ok && which == 0 && binding->selection.count > reader->settings->texts) {
        binding->item = reader->settings->texts;
        ok = (labels = cell_to_json_list(binding_cell(binding, cells, binding->item), error)) != NULL;
    }
    ok = ok && add_words(binding, which, words, labels, error);
    json_decref(words);
    json_decref(labels);
    return ok;
}

// ---- Texts and conversations. ----

static bool take_text(const Binding *binding, const Cell *cell, Description *room, Span *text, Error *error) {
    if (!cell_check_present(cell, error))
        return false;
    if (cell->kind == CELL_JSON ? !is_number(cell->span) : cell->kind == CELL_LIST) {
        error_format(error, "it is not one text");
        if (reader_is_tokenizer(binding->target->reader))
            error_append(error,
                         "; a list of words needs the reader's is_split_into_words, and a conversation its `messages`");
        return false;
    }
    *text = cell->span;
    return cell_has_text(cell) || cell_spell(cell, room, text, error);
}

static bool read_text(Binding *binding, const Cell *cells, int which, Error *error) {
    const TokenReader *reader = binding->state;
    Description room;
    Span text;
    if (!take_text(binding, binding_cell(binding, cells, which), &room, &text, error))
        return false;
    if (row_add_text(reader->maker, which, text, error))
        return true;
    if (span_utf8_length(text) < text.length)
        error_append(error, "; name the file's encoding, as in --encoding windows-1252");
    return false;
}

static const TokenRow *read_texts(Binding *binding, const Cell *cells, Error *error) {
    TokenReader *reader = binding->state;
    row_begin(reader->maker);
    for (int which = 0; which < reader->settings->texts; which++) {
        binding->item = which;
        if (!(reader->settings->has_words ? read_words : read_text)(binding, cells, which, error))
            return NULL;
    }
    binding->item = 0;
    return row_finish(reader->maker, error);
}

static bool has_role(const json_t *message, const char *role) {
    const char *given = json_string_value(json_object_get(message, "role"));
    return given && strcmp(given, role) == 0;
}

// A prompt gets the system's message if it has none, and loses an answer that it already has.
static const TokenRow *read_conversation(const Binding *binding, const Cell *cell, bool is_one_turn, Error *error) {
    const TokenReader *reader = binding->state;
    const DlcTokenizing *settings = reader->settings;
    json_t *given = is_one_turn ? json_array() : cell_to_json(cell, error), *messages = json_array();
    Description room;
    Span text;
    bool ok = is_one_turn ? take_text(binding, cell, &room, &text, error) && messages_add(given, "user", text, error)
                          : given != NULL;
    if (ok && settings->system_prompt && !has_role(json_array_get(given, 0), "system"))
        ok = messages_add(messages, "system", span_of(settings->system_prompt), error);
    json_array_extend(messages, given);
    if (settings->is_prompt && has_role(json_array_get(messages, json_array_size(messages) - 1), "assistant"))
        json_array_remove(messages, json_array_size(messages) - 1);
    const TokenRow *row = ok ? row_of_chat(reader->maker, messages, error) : NULL;
    json_decref(given);
    json_decref(messages);
    return row;
}

static const TokenRow *make_row(Binding *binding, const Cell *cells, Error *error) {
    TokenReader *reader = binding->state;
    const Cell *cell = binding_cell(binding, cells, 0);
    bool is_list = cell->kind == CELL_LIST || (cell->kind == CELL_JSON && *cell->span.text == '[');
    if (reader->settings->has_only_start) {
        row_begin(reader->maker);
        return row_finish(reader->maker, error);
    }
    if (reader->settings->messages && !cell_check_present(cell, error)) {
        error_append(error, "; texts and conversations must be in separate files");
        return NULL;
    }
    if (reader->has_messages || (reader->settings->messages && is_list)) {
        binding->target->has_conversations = true;
        return read_conversation(binding, cell, false, error);
    }
    return reader->settings->is_chat_prompt ? read_conversation(binding, cell, true, error)
                                            : read_texts(binding, cells, error);
}

// ---- Rows. ----

static bool add_filled(Binding *binding, Error *error) {
    TokenReader *reader = binding->state;
    Target *target = binding->target;
    bool has_label = target->reader->part != DLC_TOKEN_LABELS;
    for (int64_t i = 0; i < reader->filled && !has_label; i++)
        has_label = binding->values[i] != DLC_IGNORED_LABEL;
    if (!has_label)
        binding_count_row(binding, &target->rows_without_labels);
    for (int64_t i = reader->filled; !target->column.ragged && i < target->column.row_elements; i++)
        binding->values[i] = (double)target->reader->pad_token;
    binding->fit.shape.dims[0] = reader->filled;
    reader->filled = 0;
    return binding_add_values(binding, error);
}

static bool read_tokens(Binding *binding, const Cell *cells, Error *error) {
    TokenReader *reader = binding->state;
    int64_t width = binding->target->column.row_elements;
    const TokenRow *row = make_row(binding, cells, error);
    if (!row)
        return false;
    if (row->is_cut && reader->settings->is_prompt)
        return FAIL(error, "the prompt has more than the %jd tokens that the model can take", width);
    if (row->is_cut)
        binding_count_row(binding, &binding->target->cut_texts);
    for (int64_t i = 0; i < row->values.count; i++) {
        binding->values[reader->filled++] = row->values.items[i];
        if (reader->packs && reader->filled == width && !add_filled(binding, error))
            return false;
    }
    return reader->packs || add_filled(binding, error);
}

// What is left of a file's packed tokens is a short row. A single token has nothing to predict.
static bool end_tokens(Binding *binding, Error *error) {
    const TokenReader *reader = binding->state;
    return reader->filled < 2 || (add_filled(binding, error) && binding_flush(binding, error));
}

static bool tell_of_tokens(Dataset *dataset, Target *target, UNUSED Error *error) {
    FILE *notes = dataset->request.notes;
    int64_t width = target->column.row_elements;
    if (target->cut_texts.count && target->reader->part == DLC_TOKEN_IDS)
        note(notes, "note: %s: the text of %jd of %jd rows was cut to fit %jd tokens, first in %s", target->name,
             target->cut_texts.count, dataset->rows, width, target->cut_texts.first.text);
    if (target->rows_without_labels.count)
        note(notes, "warning: %s: %jd of %jd rows have no token with a label among their first %jd, first %s",
             target->name, target->rows_without_labels.count, dataset->rows, width,
             target->rows_without_labels.first.text);
    if (target->reader->tokens.packs && !dataset->request.answers_each_row && target->reader->part == DLC_TOKEN_IDS)
        note(notes, "note: %s: the texts are packed into %jd rows of %jd tokens", target->name, dataset->rows, width);
    return true;
}

#define TOKEN_READER                                                                                                   \
    {"text",                                                                                                           \
     .takes_any_text = true,                                                                                           \
     .open = open_tokens,                                                                                              \
     .read = read_tokens,                                                                                              \
     .end = end_tokens,                                                                                                \
     .close = close_tokens,                                                                                            \
     .finish = tell_of_tokens}

const Reader dlc_tokenizer_reader = TOKEN_READER, dlc_wordpiece_reader = TOKEN_READER;
