#include "runtime/images/annotations/coco_parser.h"

#include "common/macros.h"
#include "runtime/data/values/number.h"

#include <xxhash.h>
#include <yajl/yajl_parse.h>

enum { CHUNK_BYTES = 64 << 10 };

// How many objects and arrays are open.
enum { IN_FILE = 1, IN_LIST, IN_MEMBER, IN_FIELD };

typedef enum { ID, NAME, WIDTH, HEIGHT, IMAGE_ID, CATEGORY_ID, BOX, CROWD, OTHER_FIELD } Field;

static const char *const LIST_NAMES[] = {"images", "annotations", "categories"};

static const struct {
    const char *key;
    CocoList list;
    Field field;
    bool is_needed;
} FIELDS[] = {
    {"id", COCO_IMAGES, ID, true},
    {"file_name", COCO_IMAGES, NAME, true},
    {"width", COCO_IMAGES, WIDTH, false},
    {"height", COCO_IMAGES, HEIGHT, false},
    {"image_id", COCO_ANNOTATIONS, IMAGE_ID, true},
    {"category_id", COCO_ANNOTATIONS, CATEGORY_ID, true},
    {"bbox", COCO_ANNOTATIONS, BOX, true},
    {"iscrowd", COCO_ANNOTATIONS, CROWD, false},
    {"ignore", COCO_ANNOTATIONS, CROWD, false},
    {"id", COCO_CATEGORIES, ID, true},
    {"name", COCO_CATEGORIES, NAME, true},
};

typedef struct {
    CocoVisit *visit;
    Error *error;
    int depth;
    bool is_in_wanted_list;
    int64_t number; // of the member in its list
    CocoMember member;
    Field field; // whose value comes next
    const char *key;
    unsigned given; // a mask of the member's fields
    int box_numbers;
    char name[DATA_MAX_TEXT_BYTES];
} Parser;

static bool is_in_member(const Parser *parser, int depth) {
    return parser->is_in_wanted_list && parser->depth == depth;
}

static bool blame_member(const Parser *parser) {
    return FAIL_WITHIN(parser->error, "%s[%jd]: ", LIST_NAMES[parser->member.list], parser->number);
}

// ---- Values. Tools write numbers as texts too. ----

// 7, "7" and 7.0 are one id.
static uint64_t id_of(Span text) {
    uint64_t id = 0;
    int64_t at = 0;
    for (; at < text.length && ascii_is_digit(text.text[at]) && id < UINT64_MAX / 10 - 1; at++)
        id = 10 * id + (uint64_t)(text.text[at] - '0');
    Span rest = {text.text + at, text.length - at};
    bool is_plain = at > 0 && (*text.text != '0' || at == 1) && (rest.length == 0 || span_is(rest, ".0"));
    return is_plain ? id : XXH64(text.text, text.length, 0) | 1ULL << 63;
}

static bool read_number(const Parser *parser, Span text, double *number) {
    return (text.length > 0 && number_scan(text.text, span_end(text), '.', number) == span_end(text)) ||
           FAIL(parser->error, "\"%s\" has %s, which is not a number", parser->key, describe_span(text).text);
}

static bool refuse_box(const Parser *parser) {
    return FAIL(parser->error, "\"bbox\" is not the four numbers [left, top, width, height]");
}

static bool take_field(Parser *parser, Span text) {
    CocoMember *member = &parser->member;
    parser->given |= BIT(parser->field);
    double flag = 0;
    switch (parser->field) {
    case ID: member->id = id_of(text); return true;
    case IMAGE_ID: member->annotation.image = id_of(text); return true;
    case CATEGORY_ID: member->annotation.category = id_of(text); return true;
    case WIDTH: return read_number(parser, text, &member->width);
    case HEIGHT: return read_number(parser, text, &member->height);
    case BOX: return refuse_box(parser);
    case CROWD:
        if (!number_from_word(text, &flag) && !read_number(parser, text, &flag))
            return false;
        member->annotation.is_crowd |= flag != 0;
        return true;
    case NAME:
        text = member->list == COCO_CATEGORIES ? span_trim(text) : text;
        if (text.length == 0 || text.length > DATA_MAX_TEXT_BYTES || memchr(text.text, '\0', text.length))
            return FAIL(parser->error, "\"%s\" is %s, which is no name", parser->key, describe_span(text).text);
        member->name = (Span){memcpy(parser->name, text.text, text.length), text.length};
        return true;
    case OTHER_FIELD: break;
    }
    return true;
}

static bool take_box_number(Parser *parser, Span text) {
    double *box = parser->member.annotation.box;
    return parser->box_numbers < 4 ? read_number(parser, text, &box[parser->box_numbers++]) : refuse_box(parser);
}

static bool take_value(Parser *parser, Span text) {
    if (is_in_member(parser, IN_MEMBER))
        return take_field(parser, text) || blame_member(parser);
    if (is_in_member(parser, IN_FIELD) && parser->field == BOX)
        return take_box_number(parser, text) || blame_member(parser);
    if (is_in_member(parser, IN_LIST)) {
        error_format(parser->error, "%s is not an object", describe_span(text).text);
        return blame_member(parser);
    }
    return true;
}

static int on_number(void *parser, const char *text, size_t length) {
    return take_value(parser, (Span){text, (int64_t)length});
}

static int on_string(void *parser, const unsigned char *text, size_t length) {
    return take_value(parser, (Span){(const char *)text, (int64_t)length});
}

static int on_boolean(void *parser, int value) {
    return take_value(parser, span_of(value ? "true" : "false"));
}

// A field that is null is one that was not given.
static int on_null(void *parser) {
    return is_in_member(parser, IN_MEMBER) || take_value(parser, span_of("null"));
}

// ---- Structure. ----

static bool begin_list(Parser *parser, Span key) {
    CocoList list = 0;
    while (list < COCO_LIST_COUNT && !span_is(key, LIST_NAMES[list]))
        list++;
    bool is_repeated = list < COCO_LIST_COUNT && HAS_BIT(parser->visit->found_lists, list);
    parser->visit->found_lists |= BIT(list);
    parser->is_in_wanted_list = HAS_BIT(parser->visit->wanted_lists, list);
    parser->member.list = list;
    parser->number = 0;
    return !is_repeated || FAIL(parser->error, "there is a second \"%s\"", LIST_NAMES[list]);
}

static int on_key(void *context, const unsigned char *text, size_t length) {
    Parser *parser = context;
    Span key = {(const char *)text, (int64_t)length};
    CocoVisit *visit = parser->visit;
    if (visit->only_probes && visit->has_file_names && coco_has_other_lists(visit))
        return false;
    if (parser->depth == IN_MEMBER && parser->member.list == COCO_IMAGES)
        visit->has_file_names |= span_is(key, "file_name");
    if (parser->depth == IN_FILE)
        return begin_list(parser, key);
    if (!is_in_member(parser, IN_MEMBER))
        return true;
    parser->field = OTHER_FIELD;
    for (int i = 0; i < COUNT_OF(FIELDS); i++) {
        if (FIELDS[i].list == parser->member.list && span_is(key, FIELDS[i].key)) {
            parser->field = FIELDS[i].field;
            parser->key = FIELDS[i].key;
        }
    }
    return true;
}

static int on_open(void *context) {
    Parser *parser = context;
    if (++parser->depth > DATA_MAX_NESTING)
        return FAIL(parser->error, "the values are nested too deeply");
    if (is_in_member(parser, IN_MEMBER)) {
        parser->member = (CocoMember){.list = parser->member.list};
        parser->field = OTHER_FIELD;
        parser->given = 0;
        parser->box_numbers = 0;
    }
    return true;
}

static bool finish_member(Parser *parser) {
    if (parser->box_numbers > 0 && parser->box_numbers < 4)
        return refuse_box(parser);
    parser->given |= parser->box_numbers > 0 ? BIT(BOX) : 0;
    for (int i = 0; i < COUNT_OF(FIELDS); i++)
        if (FIELDS[i].list == parser->member.list && FIELDS[i].is_needed && !HAS_BIT(parser->given, FIELDS[i].field))
            return FAIL(parser->error, "it has no \"%s\"", FIELDS[i].key);
    return parser->visit->take(parser->visit->context, &parser->member, parser->error);
}

static int on_close(void *context) {
    Parser *parser = context;
    if (is_in_member(parser, IN_MEMBER)) {
        if (!finish_member(parser))
            return blame_member(parser);
        parser->number++;
    }
    parser->visit->has_ended = --parser->depth == 0;
    return true;
}

static int on_open_array(void *context) {
    Parser *parser = context;
    return parser->depth > 0 ? on_open(parser) : FAIL(parser->error, "it is a list, not an object");
}

// ---- The file. ----

static bool refuse_syntax(yajl_handle handle, int64_t line, int64_t offset, Error *error) {
    unsigned char *cause = yajl_get_error(handle, 0, NULL, 0);
    Span text = span_trim(span_of(cause ? (const char *)cause : ""));
    error_format(error, "line %jd, byte %jd: it is not valid JSON (%.*s)", line, offset, (int)text.length, text.text);
    if (cause && strstr((const char *)cause, "UTF8"))
        error_append(error, "; name the file's encoding, as in --encoding windows-1252");
    yajl_free_error(handle, cause);
    return false;
}

static bool parse_chunks(yajl_handle handle, Extent file, Error *error) {
    unsigned char chunk[CHUNK_BYTES];
    yajl_status status = yajl_status_ok;
    int64_t done = 0, line = 1;
    while (status == yajl_status_ok && done < file.size) {
        int64_t count = MIN(CHUNK_BYTES, file.size - done);
        if (!extent_read(file, done, chunk, count, error))
            return false;
        status = yajl_parse(handle, chunk, count);
        count = status == yajl_status_ok ? count : MIN((int64_t)yajl_get_bytes_consumed(handle), count);
        for (const unsigned char *at = chunk; (at = memchr(at, '\n', chunk + count - at)); at++)
            line++;
        done += count;
    }
    if (status == yajl_status_ok)
        status = yajl_complete_parse(handle);
    return status == yajl_status_ok || (status == yajl_status_error && refuse_syntax(handle, line, done, error));
}

bool coco_parse(Extent file, const FileOptions *options, CocoVisit *visit, Error *error) {
    static const yajl_callbacks CALLBACKS = {.yajl_null = on_null,
                                             .yajl_boolean = on_boolean,
                                             .yajl_number = on_number,
                                             .yajl_string = on_string,
                                             .yajl_start_map = on_open,
                                             .yajl_map_key = on_key,
                                             .yajl_end_map = on_close,
                                             .yajl_start_array = on_open_array,
                                             .yajl_end_array = on_close};
    if (!text_to_utf8(&file, options, error))
        return false;
    Parser parser = {.visit = visit, .error = error, .member.list = COCO_LIST_COUNT};
    yajl_handle handle = yajl_alloc(&CALLBACKS, NULL, &parser);
    bool ok = handle ? parse_chunks(handle, file, error) : FAIL_OUT_OF_MEMORY(error);
    if (handle)
        yajl_free(handle);
    store_release(file.store);
    return ok;
}
