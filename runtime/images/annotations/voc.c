// Pascal VOC's XML. Only these elements are read; an object's <part>s have names and boxes too, which are not objects.
//
//   <annotation> <size> <width> <height> </size>
//                <object> <name> <difficult> <bndbox> <xmin> <ymin> <xmax> <ymax> </bndbox> </object> ...
#include "common/macros.h"
#include "runtime/data/values/number.h"
#include "runtime/images/annotations/annotations.h"

#include <expat.h>
#include <strings.h>

typedef enum { TOP, ANNOTATION, SIZE, OBJECT, BNDBOX, XMIN, YMIN, XMAX, YMAX, WIDTH, HEIGHT, NAME, DIFFICULT } Element;

enum { FIRST_WITH_TEXT = XMIN, CHUNK_BYTES = 16 << 10, DECLARATION_BYTES = 128 };

static const struct {
    const char *name;
    Element parent;
} elements[] = {
    [ANNOTATION] = {"annotation", TOP},  [SIZE] = {"size", ANNOTATION},     [WIDTH] = {"width", SIZE},
    [HEIGHT] = {"height", SIZE},         [OBJECT] = {"object", ANNOTATION}, [NAME] = {"name", OBJECT},
    [DIFFICULT] = {"difficult", OBJECT}, [BNDBOX] = {"bndbox", OBJECT},     [XMIN] = {"xmin", BNDBOX},
    [YMIN] = {"ymin", BNDBOX},           [XMAX] = {"xmax", BNDBOX},         [YMAX] = {"ymax", BNDBOX},
};

typedef struct {
    XML_Parser parser;
    Annotations *annotations;
    Element open;          // the innermost of those that are read
    int64_t ignored_depth; // of others within it
    unsigned seen;         // a mask of elements, in this object or size
    Object *object;
    double numbers[COUNT_OF(elements)];
    char text[DATA_MAX_TEXT_BYTES];
    int64_t text_length;
    bool has_failed;
    Error *error;
} VocReader;

static int64_t line_of(const VocReader *reader) {
    return (int64_t)XML_GetCurrentLineNumber(reader->parser);
}

static void stop(VocReader *reader) {
    reader->has_failed = true;
    error_format_prefix(reader->error, "line %jd: ", line_of(reader));
    XML_StopParser(reader->parser, XML_FALSE);
}

static bool enter(VocReader *reader, const char *name) {
    Element element = ANNOTATION;
    while (element < COUNT_OF(elements) &&
           (elements[element].parent != reader->open || strcmp(elements[element].name, name) != 0))
        element++;
    if (element == COUNT_OF(elements) && reader->open == TOP)
        return FAIL(reader->error, "it holds %s, not Pascal VOC's <annotation>", describe_span(span_of(name)).text);
    if ((element != OBJECT || reader->ignored_depth > 0) && strcmp(name, "object") == 0)
        return FAIL(reader->error, "an <object> belongs directly in <annotation>");
    if (element != OBJECT && reader->open == ANNOTATION && reader->ignored_depth == 0 &&
        span_is_one_of(span_of(name), (const char *const[]){"object", "bndbox", NULL}))
        return FAIL(reader->error, "<%s> is not read here; each box needs an <object> around it, in lower case", name);
    if (element == COUNT_OF(elements) || reader->ignored_depth > 0)
        return ++reader->ignored_depth <= DATA_MAX_NESTING || FAIL(reader->error, "the elements are nested too deeply");
    if (element == OBJECT || element == SIZE)
        reader->seen = 0;
    if (HAS_BIT(reader->seen, element))
        return FAIL(reader->error, "there is a second <%s>", name);
    reader->seen |= BIT(element);
    reader->open = element;
    reader->text_length = 0;
    return element != OBJECT || (reader->object = objects_add(&reader->annotations->objects, reader->error));
}

// Some tools leave <difficult> or the size empty.
static bool take_text(VocReader *reader, Element element) {
    Span text = span_trim((Span){reader->text, reader->text_length});
    double *number = &reader->numbers[element];
    *number = 0;
    if (text.length == 0)
        return element == DIFFICULT || element == WIDTH || element == HEIGHT ||
               FAIL(reader->error, "<%s> is empty", elements[element].name);
    if (element == NAME)
        return (reader->object->name = allocate_text(reader->error, "%.*s", (int)text.length, text.text)) != NULL;
    bool is_number = number_scan(text.text, span_end(text), '.', number) == span_end(text);
    if (element != DIFFICULT)
        return is_number ||
               FAIL(reader->error, "<%s> is %s, not a number", elements[element].name, describe_span(text).text);
    if (!(is_number || number_from_word(text, number)) || (*number != 0 && *number != 1))
        return FAIL(reader->error, "<difficult> is %s, not 0 or 1", describe_span(text).text);
    reader->object->is_difficult = *number != 0;
    return true;
}

// Pixels count from 1, and a box includes its last. So its edges are at xmin - 1 and at xmax.
static bool finish_object(VocReader *reader) {
    static const Element needed[] = {NAME, BNDBOX, XMIN, YMIN, XMAX, YMAX};
    for (int i = 0; i < COUNT_OF(needed); i++)
        if (!HAS_BIT(reader->seen, needed[i]))
            return FAIL(reader->error, "the object has no <%s>", elements[needed[i]].name);
    Annotations *annotations = reader->annotations;
    if (annotations->image.width == 0)
        return true;
    bool is_odd[ODDITY_COUNT] = {[ODD_FRACTIONS] = look_like_fractions(&reader->numbers[XMIN], 4)};
    for (int axis = 0; axis < 2; axis++) {
        double first = reader->numbers[XMIN + axis], last = reader->numbers[XMAX + axis];
        double size = (double)(axis ? annotations->image.height : annotations->image.width);
        if (first > last || first > size || last <= 0)
            return FAIL(reader->error, "the box runs from %s %g to %s %g, which is %s", elements[XMIN + axis].name,
                        first, elements[XMAX + axis].name, last, first > last ? "backwards" : "outside the image");
        is_odd[ODD_FLAT] |= first == last;
        is_odd[ODD_CUT] |= first < 0 || last > size;
        is_odd[ODD_FROM_ZERO] |= first == 0;
        reader->object->box[axis] = MAX(first - 1, 0) / size;
        reader->object->box[axis + 2] = MIN(last, size) / size;
    }
    object_corners_from_box(reader->object);
    for (OddityKind kind = 0; kind < ODDITY_COUNT; kind++)
        if (is_odd[kind])
            oddity_count(annotations, kind, line_of(reader));
    return true;
}

static bool leave(VocReader *reader) {
    if (reader->ignored_depth > 0) {
        reader->ignored_depth--;
        return true;
    }
    Element element = reader->open;
    reader->open = elements[element].parent;
    if (element == OBJECT || element == SIZE)
        return element == OBJECT ? finish_object(reader)
                                 : check_stated_size(reader->annotations, reader->numbers[WIDTH],
                                                     reader->numbers[HEIGHT], "<size>", reader->error);
    return (int)element < FIRST_WITH_TEXT || take_text(reader, element);
}

static bool add_text(VocReader *reader, const char *text, int length) {
    if ((int)reader->open < FIRST_WITH_TEXT || reader->ignored_depth > 0)
        return true;
    if (length > DATA_MAX_TEXT_BYTES - reader->text_length)
        return FAIL(reader->error, "<%s> is longer than %d bytes", elements[reader->open].name, DATA_MAX_TEXT_BYTES);
    memcpy(reader->text + reader->text_length, text, length);
    reader->text_length += length;
    return true;
}

// expat may call back a few more times after it is told to stop.
static void on_start(void *reader, const char *name, UNUSED const char **attributes) {
    if (!((VocReader *)reader)->has_failed && !enter(reader, name))
        stop(reader);
}

static void on_end(void *reader, UNUSED const char *name) {
    if (!((VocReader *)reader)->has_failed && !leave(reader))
        stop(reader);
}

static void on_text(void *reader, const char *text, int length) {
    if (!((VocReader *)reader)->has_failed && !add_text(reader, text, length))
        stop(reader);
}

// Expat calls a byte that is not UTF-8 an invalid token.
static bool refuse_syntax(const VocReader *reader, Extent file) {
    char character[4];
    int64_t at = XML_GetCurrentByteIndex(reader->parser);
    Span found = {character, at < 0 ? 0 : MIN(file.size - at, (int64_t)sizeof character)};
    if (found.length > 0 && extent_read(file, at, character, found.length, reader->error) &&
        span_utf8_length(found) == 0)
        return FAIL(reader->error,
                    "line %jd: it is not UTF-8 text; name the file's encoding, as in --encoding windows-1252",
                    line_of(reader));
    return FAIL(reader->error, "line %jd: it is not valid XML (%s)", line_of(reader),
                XML_ErrorString(XML_GetErrorCode(reader->parser)));
}

static bool parse_file(VocReader *reader, Extent file) {
    char chunk[CHUNK_BYTES];
    for (int64_t done = 0; done == 0 || done < file.size; done += CHUNK_BYTES) {
        int64_t count = MIN(CHUNK_BYTES, file.size - done);
        if (!extent_read(file, done, chunk, count, reader->error))
            return false;
        if (XML_Parse(reader->parser, chunk, (int)count, done + count == file.size) != XML_STATUS_OK)
            return !reader->has_failed && refuse_syntax(reader, file);
    }
    return true;
}

static void on_declaration(void *declared, UNUSED const char *version, const char *encoding, UNUSED int standalone) {
    Description *name = declared;
    if (encoding)
        snprintf(name->text, sizeof name->text, "%s", encoding);
}

// Gives the encoding of <?xml ... encoding="GBK"?>, or leaves it empty. What is wrong with the file shows later.
static bool read_declaration(Extent file, Description *encoding, Error *error) {
    char start[DECLARATION_BYTES];
    int64_t count = MIN(file.size, DECLARATION_BYTES);
    if (!extent_read(file, 0, start, count, error))
        return false;
    XML_Parser parser = XML_ParserCreate(NULL);
    if (!parser)
        return FAIL_OUT_OF_MEMORY(error);
    XML_SetUserData(parser, encoding);
    XML_SetXmlDeclHandler(parser, on_declaration);
    XML_Parse(parser, start, (int)count, XML_FALSE);
    XML_ParserFree(parser);
    return true;
}

// Unicode's forms need no name, and .NET declares UTF-16 in files that it saves as UTF-8.
static bool decode_file(Extent *file, const FileOptions *given, Error *error) {
    Description declared = {0};
    if (!given->encoding && !read_declaration(*file, &declared, error))
        return false;
    if (!*declared.text || strncasecmp(declared.text, "utf", 3) == 0)
        return text_to_utf8(file, given, error);
    FileOptions options = *given;
    options.encoding = declared.text;
    return text_to_utf8(file, &options, error);
}

bool voc_read(Extent file, Annotations *annotations, Error *error) {
    if (!decode_file(&file, &annotations->options->files, error))
        return false;
    VocReader reader = {XML_ParserCreate("UTF-8"), annotations, .error = error};
    if (reader.parser) {
        XML_SetUserData(reader.parser, &reader);
        XML_SetElementHandler(reader.parser, on_start, on_end);
        XML_SetCharacterDataHandler(reader.parser, on_text);
    }
    bool ok = reader.parser ? parse_file(&reader, file) : FAIL_OUT_OF_MEMORY(error);
    XML_ParserFree(reader.parser);
    store_release(file.store);
    return ok;
}
