#include "runtime/data/values/list.h"

#include "common/bytes/bounds.h"
#include "common/macros.h"
#include "runtime/data/values/number.h"

enum { CUT_AWAY = -1 };

typedef struct {
    const char *at, *end;
    char mark;
    const DlcTensor *tensor;
    double *values; // NULL while the list is only measured
    RowShape room;  // the layout of `values`
    int64_t filled; // the values before this one are set
    double padding;
    ListFit fit;
    Error *error;
    int open_calls; // brackets, quotes and calls

    // The first number shows how deep the numbers lie. That decides whether the brackets are the tensor's axes, or
    // the numbers simply follow one another.
    int nesting;
    bool has_axes;
    int64_t axes[DLC_MAX_RANK], strides[DLC_MAX_RANK]; // by depth
    RowShape longest;                                  // of the lists along each axis
    int64_t widest;                                    // of any list
    int64_t count;
} ListParser;

static bool can_resize(const DlcTensor *tensor) {
    return tensor->type == DLC_I32 || tensor->type == DLC_BOOL;
}

static bool is_long_axis(const DlcTensor *tensor, int64_t axis) {
    return tensor->dims[axis] != 1 || axis_is_ragged(tensor, axis);
}

static int count_long_axes(const DlcTensor *tensor) {
    int count = 0;
    for (int64_t axis = 0; axis < tensor->rank; axis++)
        count += is_long_axis(tensor, axis);
    return count;
}

static bool fit_length(int64_t count, int64_t wanted, bool may_resize, const DlcTensor *tensor, ListFit *fit,
                       Error *error) {
    fit->cut |= count > wanted;
    fit->padded |= count < wanted;
    return count == wanted || (may_resize && can_resize(tensor)) ||
           FAIL(error, "a list has %jd values, but %s needs %jd", count, describe_rows(tensor).text, wanted);
}

// The ragged axis is as long as the count makes it.
static bool fit_flat_ragged(int64_t count, const DlcTensor *tensor, ListFit *fit, Error *error) {
    if (count > 0 && count_ragged_axes(tensor) > 1)
        return FAIL(error, "a list of %jd values has no nesting to show its sizes in %s", count,
                    describe_rows(tensor).text);
    int64_t outer = 1, inner = 1, ragged = 0;
    for (int64_t axis = 0; axis < tensor->rank; axis++) {
        if (axis_is_ragged(tensor, axis)) {
            fit->shape.dims[ragged = axis] = 0;
            outer *= inner;
            inner = 1;
        } else {
            inner *= tensor->dims[axis];
        }
    }
    if (count == 0)
        return true;
    if (outer * inner == 0 || count % (outer * inner) != 0)
        return FAIL(error, "a list has %jd values, but %s needs a multiple of %jd", count, describe_rows(tensor).text,
                    outer * inner);
    fit->shape.dims[ragged] = MIN(count / (outer * inner), tensor->dims[ragged]);
    fit->stretch = count / outer;
    fit->kept = fit->shape.dims[ragged] * inner;
    fit->cut = fit->kept < fit->stretch;
    return true;
}

// A list that is as long as it may be, until its end shows otherwise.
static ListFit whole_fit(const DlcTensor *tensor) {
    return (ListFit){.shape = row_bounds(tensor), .stretch = INT64_MAX, .kept = dlc_tensor_elements(tensor)};
}

int64_t list_flat_place(const ListFit *fit, int64_t number) {
    return number % fit->stretch < fit->kept ? number / fit->stretch * fit->kept + number % fit->stretch : CUT_AWAY;
}

bool list_fit_flat(int64_t count, const DlcTensor *tensor, ListFit *fit, Error *error) {
    *fit = whole_fit(tensor);
    if (tensor_is_ragged(tensor))
        return fit_flat_ragged(count, tensor, fit, error);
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
        if (depth == tensor->rank || is_long_axis(tensor, axis)) {
            parser->axes[--level] = axis;
            parser->strides[level] = stride;
            stride *= parser->room.dims[axis];
        }
    return true;
}

static void pad_up_to(ListParser *parser, int64_t end) {
    while (parser->filled < end)
        parser->values[parser->filled++] = parser->padding;
}

static bool put_number(ListParser *parser, double value, int depth, int64_t offset) {
    depth = depth > 0 ? depth : 1;
    if (parser->nesting == 0 && !choose_nesting(parser, depth))
        return false;
    if (depth != parser->nesting)
        return FAIL(parser->error, "the list is nested unevenly");
    int64_t number = parser->count++;
    if (!parser->has_axes)
        offset = number < parser->fit.kept ? number : list_flat_place(&parser->fit, number);
    if (offset == CUT_AWAY || !parser->values)
        return true;
    if (offset > parser->filled)
        pad_up_to(parser, offset);
    parser->values[offset] = value;
    parser->filled = offset + 1;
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
    switch (opener) {
    case '[': return ']';
    case '(': return ')';
    case '{': return '}';
    default: return '\0';
    }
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

// Takes in a list of `count` items, once it has ended.
static bool end_list(ListParser *parser, int depth, int64_t offset, int64_t count) {
    const DlcTensor *tensor = parser->tensor;
    bool is_empty_axis = tensor_is_ragged(tensor) && depth > 1; // if no number came first, it may stand for deeper ones
    if (parser->nesting == 0 && !choose_nesting(parser, is_empty_axis ? MAX(depth, (int)tensor->rank) : depth))
        return false;
    if (depth > parser->nesting)
        return FAIL(parser->error, "the list is nested unevenly");
    parser->widest = MAX(parser->widest, count);
    if (!parser->has_axes)
        return true;
    int64_t axis = parser->axes[depth - 1];
    if (!axis_is_ragged(tensor, axis))
        return fit_length(count, tensor->dims[axis], true, tensor, &parser->fit, parser->error);
    if (offset != CUT_AWAY)
        parser->longest.dims[axis] = MAX(parser->longest.dims[axis], count);
    return true;
}

// Where item `index` of the list at `offset` goes in the row, or CUT_AWAY if it lies past the bounds.
static int64_t item_offset(const ListParser *parser, int depth, int64_t offset, int64_t index) {
    bool is_axis = parser->has_axes && depth <= parser->nesting;
    if (!is_axis || offset == CUT_AWAY)
        return offset;
    int64_t bound = parser->room.dims[parser->axes[depth - 1]];
    return index < bound ? offset + index * parser->strides[depth - 1] : CUT_AWAY;
}

// `closer` is 0 for a list without brackets. `depth` counts this list.
static bool parse_items(ListParser *parser, char closer, int depth, int64_t offset) {
    int64_t count = 0;
    skip_spaces(parser);
    for (char usual = '\0'; parser->at < parser->end && (!closer || *parser->at != closer);) {
        if (!parse_value(parser, depth, item_offset(parser, depth, offset, count)))
            return false;
        count++;
        char separator = take_separator(parser);
        if (parser->at == parser->end || (closer && *parser->at == closer))
            break;
        if (!separator || (usual && separator != usual))
            return refuse_here(parser, usual ? "the same separator as before" : "a separator");
        usual = separator;
    }
    return (!closer || expect(parser, closer)) && end_list(parser, depth, offset, count);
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
    parser->at += is_call && span_is(word, "c");
    char c = peek(parser);
    if (c != '\'' && c != '"' && !closer_of(c))
        return refuse_here(parser, "a number");
    parser->at++;
    return closer_of(c) ? parse_items(parser, closer_of(c), depth + 1, offset)
                        : parse_value(parser, depth, offset) && expect(parser, c);
}

static const char *scan_after_typographic_minus(const char *text, const char *end, char mark, double *value) {
    static const char minus[] = "\u2212";
    if (end - text <= (int64_t)strlen(minus) || memcmp(text, minus, strlen(minus)) != 0)
        return NULL;
    const char *digits = text + strlen(minus), *stop = NULL;
    if (*digits == '-' || *digits == '+' || !(stop = number_scan(digits, end, mark, value)))
        return NULL;
    *value = -*value;
    return stop;
}

const char *list_scan_number(const char *text, const char *end, char mark, double *value) {
    const char *stop = number_scan(text, end, mark, value);
    return stop ? stop : scan_after_typographic_minus(text, end, mark, value);
}

// `depth` counts the lists around the value.
static bool parse_value(ListParser *parser, int depth, int64_t offset) {
    double value;
    const char *stop = number_scan(parser->at, parser->end, parser->mark, &value);
    if (stop || (stop = scan_after_typographic_minus(parser->at, parser->end, parser->mark, &value))) {
        parser->at = stop;
        return put_number(parser, value, depth, offset);
    }
    if (++parser->open_calls > DATA_MAX_NESTING)
        return FAIL(parser->error, "the list is nested more than %d deep", DATA_MAX_NESTING);
    bool ok = parse_enclosed(parser, depth, offset);
    parser->open_calls--;
    return ok;
}

// Settles the row's shape, once all of the list has been seen.
static bool fit_whole(ListParser *parser) {
    const DlcTensor *tensor = parser->tensor;
    ListFit *fit = &parser->fit;
    if (parser->has_axes) {
        for (int64_t axis = 0; axis < tensor->rank; axis++)
            fit->shape.dims[axis] = axis_is_ragged(tensor, axis) ? parser->longest.dims[axis] : tensor->dims[axis];
        fit->cut |= row_shape_cut(tensor, &fit->shape, &parser->room);
        return true;
    }
    if (parser->nesting > 1 && !tensor_is_ragged(tensor))
        return fit_length(parser->count, dlc_tensor_elements(tensor), false, tensor, fit, parser->error);
    if (parser->count > parser->widest && parser->nesting > 1)
        return FAIL(parser->error, "the list is nested %d deep, unlike %s", parser->nesting,
                    describe_rows(tensor).text);
    return list_fit_flat(parser->count, tensor, fit, parser->error);
}

static bool parse_whole(ListParser *parser) {
    Span word = word_at(parser->at, parser->end);
    bool is_enclosed = span_end(word) < parser->end && closer_of(*span_end(word));
    if (!(is_enclosed ? parse_value(parser, 0, 0) : parse_items(parser, '\0', 1, 0)))
        return false;
    if (parser->at < parser->end)
        return refuse_here(parser, "the end");
    return fit_whole(parser);
}

// Where a value goes then depends on sizes that only the end of the list shows.
static bool has_inner_ragged_axis(const DlcTensor *tensor) {
    bool is_inner = false;
    for (int64_t axis = 0; axis < tensor->rank; axis++) {
        if (is_inner && axis_is_ragged(tensor, axis))
            return true;
        is_inner |= is_long_axis(tensor, axis);
    }
    return false;
}

static bool parse_row(ListParser *parser) {
    if (has_inner_ragged_axis(parser->tensor)) {
        ListParser measuring = *parser;
        measuring.values = NULL;
        if (!parse_whole(&measuring))
            return false;
        parser->fit = measuring.fit;
        parser->room = measuring.fit.shape;
    }
    if (!parse_whole(parser))
        return false;
    pad_up_to(parser, row_elements(parser->tensor, &parser->fit.shape));
    return true;
}

bool list_parse(Span text, const DlcTensor *tensor, double padding, double *values, ListFit *fit, Error *error) {
    const ListParser start = {.at = text.text,
                              .end = span_end(text),
                              .mark = '.',
                              .tensor = tensor,
                              .values = values,
                              .room = row_bounds(tensor),
                              .padding = padding,
                              .fit = whole_fit(tensor),
                              .error = error};
    ListParser parser = start;
    if (!parse_row(&parser)) {
        // Decimal commas give fewer values than separating ones would, so only a ragged row of one value, such as
        // 1,5, has both readings.
        Error ignored;
        parser = start;
        parser.mark = ',';
        parser.error = &ignored;
        if (tensor->type != DLC_F32 || !parse_row(&parser) || parser.nesting != 1)
            return false;
    }
    *fit = parser.fit;
    fit->has_decimal_commas = parser.mark == ',';
    return true;
}
