#include "runtime/data/list.h"

#include "common/bytes/bounds.h"
#include "runtime/data/number.h"

enum { CUT_AWAY = -1 };

typedef struct {
    const char *at, *end;
    char mark;
    const DlcTensor *tensor;
    double *values;
    int64_t elements;
    double padding;
    ListFit fit;
    Error *error;
    int open_calls; // brackets, quotes and calls

    // The first number shows how deep the numbers lie. That decides whether the brackets are the tensor's axes, or
    // the numbers simply follow one another.
    int nesting;
    bool has_axes;
    int64_t dims[DLC_MAX_RANK], strides[DLC_MAX_RANK];
    int64_t count;
} ListParser;

static bool can_resize(const DlcTensor *tensor) {
    return tensor->type == DLC_I32 || tensor->type == DLC_BOOL;
}

static int count_long_axes(const DlcTensor *tensor) {
    int count = 0;
    for (int64_t axis = 0; axis < tensor->rank; axis++)
        count += tensor->dims[axis] != 1;
    return count;
}

static bool fit_length(int64_t count, int64_t wanted, bool may_resize, const DlcTensor *tensor, ListFit *fit,
                       Error *error) {
    fit->cut |= count > wanted;
    fit->padded |= count < wanted;
    return count == wanted || (may_resize && can_resize(tensor)) ||
           FAIL(error, "a list has %jd values, but %s needs %jd", count, describe_rows(tensor).text, wanted);
}

bool list_fit_flat(int64_t count, const DlcTensor *tensor, ListFit *fit, Error *error) {
    int axes = count_long_axes(tensor);
    return fit_length(count, dlc_tensor_elements(tensor), axes == 1 || (axes > 1 && count == 0), tensor, fit, error);
}

static bool refuse_here(const ListParser *parser, const char *expected) {
    Span rest = span_between(parser->at, parser->end);
    if (rest.length >= 3 && memcmp(rest.text, "...", 3) == 0)
        return FAIL(parser->error, "the list was shortened with \"...\" when it was printed, so its values are lost");
    if (rest.length == 0)
        return FAIL(parser->error, "the list ends where %s is expected", expected);
    return FAIL(parser->error, "%s is expected in the list at %s", expected, describe_span(rest).text);
}

static bool choose_nesting(ListParser *parser, int depth) {
    const DlcTensor *tensor = parser->tensor;
    parser->nesting = depth;
    parser->has_axes = depth > 1 && (depth == tensor->rank || depth == count_long_axes(tensor));
    if (!parser->has_axes)
        return depth <= 1 || count_long_axes(tensor) <= 1 ||
               FAIL(parser->error, "the list is nested %d deep, unlike %s", depth, describe_rows(tensor).text);
    int64_t stride = 1;
    for (int64_t axis = tensor->rank - 1, level = depth; axis >= 0; axis--)
        if (depth == tensor->rank || tensor->dims[axis] != 1) {
            parser->dims[--level] = tensor->dims[axis];
            parser->strides[level] = stride;
            stride *= tensor->dims[axis];
        }
    return true;
}

static bool put_number(ListParser *parser, double value, int depth, int64_t offset) {
    depth = depth > 0 ? depth : 1;
    if (parser->nesting == 0 && !choose_nesting(parser, depth))
        return false;
    if (depth != parser->nesting)
        return FAIL(parser->error, "the list is nested unevenly");
    if (!parser->has_axes)
        offset = parser->count < parser->elements ? parser->count : CUT_AWAY;
    if (offset != CUT_AWAY)
        parser->values[offset] = value;
    parser->count++;
    return true;
}

static bool skip_spaces(ListParser *parser) {
    const char *start = parser->at;
    while (parser->at < parser->end && ascii_is_space(*parser->at))
        parser->at++;
    return parser->at > start;
}

static char peek(const ListParser *parser) {
    return parser->at < parser->end ? *parser->at : '\0';
}

static bool expect(ListParser *parser, char closer) {
    skip_spaces(parser);
    if (peek(parser) != closer)
        return refuse_here(parser, (char[]){'\'', closer, '\'', '\0'});
    parser->at++;
    return true;
}

static char closer_of(char opener) {
    return opener == '[' ? ']' : opener == '(' ? ')' : opener == '{' ? '}' : '\0';
}

static Span word_at(const char *at, const char *end) {
    const char *stop = at + (at < end && (*at == '-' || *at == '+'));
    while (stop < end &&
           (ascii_is_letter(*stop) || (stop > at && (ascii_is_digit(*stop) || *stop == '.' || *stop == '_'))))
        stop++;
    return span_between(at, stop);
}

static bool is_wrapper(Span word) {
    static const char *const names[] = {"array", "tensor", "tf.tensor", "list", NULL};
    return span_is_one_of(word, names) || (word.length > 3 && memcmp(word.text, "np.", 3) == 0);
}

// Skips what follows the values in a call, such as ", shape=(2,), dtype=float32".
static bool skip_keywords(ListParser *parser) {
    if (peek(parser) != ',')
        return true;
    parser->at++;
    skip_spaces(parser);
    parser->at = span_end(word_at(parser->at, parser->end));
    if (!expect(parser, '='))
        return false;
    for (int64_t depth = 0; parser->at < parser->end && (depth > 0 || *parser->at != ')'); parser->at++)
        depth += (*parser->at == '(') - (*parser->at == ')');
    return true;
}

// Gives the separator, ' ' for spaces alone, or 0 if there is none.
static char take_separator(ListParser *parser) {
    bool spaced = skip_spaces(parser);
    char c = peek(parser);
    if (c != ',' && c != ';' && c != '|')
        return spaced ? ' ' : '\0';
    parser->at++;
    return skip_spaces(parser) || c != parser->mark ? c : '\0';
}

static bool parse_value(ListParser *parser, int depth, int64_t offset);

// `closer` is 0 for a list without brackets. `depth` counts this list.
static bool parse_items(ListParser *parser, char closer, int depth, int64_t offset) {
    int64_t count = 0;
    skip_spaces(parser);
    for (char usual = '\0'; parser->at < parser->end && (!closer || *parser->at != closer);) {
        bool is_axis = parser->has_axes && depth <= parser->nesting && offset != CUT_AWAY;
        int64_t inner = !is_axis                          ? offset
                        : count < parser->dims[depth - 1] ? offset + count * parser->strides[depth - 1]
                                                          : CUT_AWAY;
        if (!parse_value(parser, depth, inner))
            return false;
        count++;
        char separator = take_separator(parser);
        if (parser->at == parser->end || (closer && *parser->at == closer))
            break;
        if (!separator || (usual && separator != usual))
            return refuse_here(parser, usual ? "the same separator as before" : "a separator");
        usual = separator;
    }
    if ((closer && !expect(parser, closer)) || (parser->nesting == 0 && !choose_nesting(parser, depth)))
        return false;
    if (depth > parser->nesting)
        return FAIL(parser->error, "the list is nested unevenly");
    return !parser->has_axes ||
           fit_length(count, parser->dims[depth - 1], true, parser->tensor, &parser->fit, parser->error);
}

static bool parse_enclosed(ListParser *parser, int depth, int64_t offset) {
    Span word = word_at(parser->at, parser->end);
    bool is_call = span_end(word) < parser->end && *span_end(word) == '(';
    double value;
    if (is_call && is_wrapper(word)) {
        parser->at = span_end(word) + 1;
        return parse_value(parser, depth, offset) && skip_keywords(parser) && expect(parser, ')');
    }
    if (number_from_word(word, &value)) {
        parser->at = span_end(word);
        return put_number(parser, value, depth, offset);
    }
    parser->at += is_call && span_equal(word, span_of("c"));
    char c = peek(parser);
    if (c != '\'' && c != '"' && !closer_of(c))
        return refuse_here(parser, "a number");
    parser->at++;
    return closer_of(c) ? parse_items(parser, closer_of(c), depth + 1, offset)
                        : parse_value(parser, depth, offset) && expect(parser, c);
}

const char *list_scan_number(const char *text, const char *end, char mark, double *value) {
    static const char minus[] = "\u2212";
    const char *stop = number_scan(text, end, mark, value), *digits = NULL;
    if (stop || end - text <= (int64_t)strlen(minus) || memcmp(text, minus, strlen(minus)) != 0)
        return stop;
    digits = text + strlen(minus);
    if (*digits == '-' || *digits == '+' || !(stop = number_scan(digits, end, mark, value)))
        return NULL;
    *value = -*value;
    return stop;
}

// `depth` counts the lists around the value.
static bool parse_value(ListParser *parser, int depth, int64_t offset) {
    double value;
    const char *stop = list_scan_number(parser->at, parser->end, parser->mark, &value);
    if (stop) {
        parser->at = stop;
        return put_number(parser, value, depth, offset);
    }
    if (++parser->open_calls > DATA_MAX_NESTING)
        return FAIL(parser->error, "the list is nested more than %d deep", DATA_MAX_NESTING);
    bool ok = parse_enclosed(parser, depth, offset);
    parser->open_calls--;
    return ok;
}

static bool parse_whole(ListParser *parser) {
    for (int64_t i = 0; i < parser->elements; i++)
        parser->values[i] = parser->padding;
    Span word = word_at(parser->at, parser->end);
    bool is_enclosed = span_end(word) < parser->end && closer_of(*span_end(word));
    if (!(is_enclosed ? parse_value(parser, 0, 0) : parse_items(parser, '\0', 1, 0)))
        return false;
    if (parser->at < parser->end)
        return refuse_here(parser, "the end");
    if (parser->has_axes)
        return true;
    return parser->nesting == 1
               ? list_fit_flat(parser->count, parser->tensor, &parser->fit, parser->error)
               : fit_length(parser->count, parser->elements, false, parser->tensor, &parser->fit, parser->error);
}

bool list_parse(Span text, const DlcTensor *tensor, double padding, double *values, ListFit *fit, Error *error) {
    const ListParser start = {text.text, span_end(text), '.', tensor, values, dlc_tensor_elements(tensor),
                              padding,   .error = error};
    ListParser parser = start;
    if (parse_whole(&parser)) {
        *fit = parser.fit;
        return true;
    }
    // Decimal commas give fewer values than separating ones would, so at most one reading has the right count.
    Error ignored;
    parser = start;
    parser.mark = ',';
    parser.error = &ignored;
    return tensor->type == DLC_F32 && parse_whole(&parser) && parser.nesting == 1;
}
