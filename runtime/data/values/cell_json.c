#include "runtime/data/values/cell_json.h"

static json_t *fail(json_t *unfinished) {
    json_decref(unfinished);
    return NULL;
}

static json_t *make_string(Span text, Error *error) {
    json_t *string = json_stringn(text.length ? text.text : "", text.length);
    if (!string)
        error_format(error, "%s is not UTF-8", describe_span(text).text);
    return string;
}

static json_t *parse(Span text, Error *error) {
    json_error_t fault;
    json_t *value = json_loadb(text.text, text.length, JSON_DECODE_ANY | JSON_ALLOW_NUL, &fault);
    if (!value)
        error_format(error, "%s is not valid JSON: %s%s", describe_span(text).text, fault.text,
                     memchr(text.text, '\'', text.length) && fault.position < 8
                         ? "; Python prints lists with other quotes, so save them with json.dumps"
                         : "");
    return value;
}

static json_t *make_number(const Cell *cell, int64_t index) {
    double number = 0;
    elements_decode(cell_element(cell), cell->span.text + index * cell->element_bytes, 1, &number);
    return number > -0x1p53 && number < 0x1p53 && number == (double)(int64_t)number ? json_integer((json_int_t)number)
                                                                                    : json_real(number);
}

static json_t *convert(const Cell *cell, Error *error);

static json_t *convert_list(const Cell *cell, Error *error) {
    json_t *list = json_array();
    bool has_numbers = cell->kind == CELL_NUMBERS;
    int64_t count = has_numbers ? cell->span.length / cell->element_bytes : cell->list.count;
    for (int64_t i = 0; i < count; i++) {
        json_t *item = has_numbers ? make_number(cell, i) : convert(&cell->list.items[i], error);
        if (!item && has_numbers)
            error_format(error, "it has a number that is not finite");
        if (json_array_append_new(list, item) != 0)
            return fail(list);
    }
    return list;
}

static json_t *convert_struct(const NamedCells *fields, Error *error) {
    json_t *object = json_object();
    for (int64_t i = 0; i < fields->count; i++)
        if (!cell_is_missing(&fields->cells[i]) &&
            json_object_setn_new_nocheck(object, fields->names[i].text, fields->names[i].length,
                                         convert(&fields->cells[i], error)) != 0)
            return fail(object);
    return object;
}

static json_t *convert(const Cell *cell, Error *error) {
    if (cell_is_missing(cell))
        return json_null();
    if (cell->kind == CELL_STRUCT)
        return convert_struct(cell->fields, error);
    if (cell->kind == CELL_LIST || (cell->kind == CELL_NUMBERS && cell->span.length != cell->element_bytes))
        return convert_list(cell, error);
    if (cell->kind == CELL_NUMBERS) {
        json_t *number = make_number(cell, 0);
        return number ? number : json_null();
    }
    Description room;
    Span text;
    return cell_spell(cell, &room, &text, error) ? make_string(text, error) : NULL;
}

json_t *cell_to_json(const Cell *cell, Error *error) {
    if (!cell_check_present(cell, error))
        return NULL;
    return cell_has_text(cell) ? parse(cell->span, error) : convert(cell, error);
}

static json_t *split_at_spaces(Span text, Error *error) {
    json_t *list = json_array();
    for (const char *at = text.text, *end = at; at < span_end(text); at = ++end) {
        while (end < span_end(text) && !ascii_is_space(*end))
            end++;
        if (end > at && json_array_append_new(list, make_string(span_between(at, end), error)) != 0)
            return fail(list);
    }
    return list;
}

json_t *cell_to_json_list(const Cell *cell, Error *error) {
    if (cell->kind == CELL_NUMBERS)
        return convert_list(cell, error);
    Span text = cell_has_text(cell) ? span_trim(cell->span) : (Span){0};
    bool has_brackets = text.length >= 2 && *text.text == '[' && span_end(text)[-1] == ']' && text.text[1] != ' ';
    if (cell_has_text(cell) && cell->kind != CELL_JSON && !has_brackets)
        return split_at_spaces(text, error);
    json_t *list = cell_to_json(cell, error);
    if (!list || json_is_array(list))
        return list;
    error_format(error, "it is not a list");
    return fail(list);
}
