// NumPy's format: a magic string, a version, and a header that is a Python dictionary, such as
// {'descr': '<f4', 'fortran_order': False, 'shape': (60000, 784), }
#include "common/bytes/bytes.h"
#include "common/macros.h"
#include "runtime/data/formats/arrays/arrays.h"

#include <stdlib.h>

static const char MAGIC[] = "\x93NUMPY";
enum { MAGIC_BYTES = sizeof MAGIC - 1, VERSION_BYTES = 2 };

static bool is_npy(FileHead head) {
    return head.count >= MAGIC_BYTES && memcmp(head.bytes, MAGIC, MAGIC_BYTES) == 0;
}

static void skip_spaces(Span *rest) {
    while (rest->length > 0 && ascii_is_space(*rest->text))
        *rest = span_from(*rest, 1);
}

// Takes a token off the text, if it comes next.
static bool take_token(Span *rest, const char *token) {
    skip_spaces(rest);
    bool is_next = span_starts_with(*rest, span_of(token));
    if (is_next)
        *rest = span_from(*rest, (int64_t)strlen(token));
    return is_next;
}

static bool take_string(Span *rest, Span *string) {
    if (!take_token(rest, "'") && !take_token(rest, "\""))
        return false;
    const char quote = rest->text[-1], *close = memchr(rest->text, quote, rest->length);
    if (!close)
        return false;
    *string = span_between(rest->text, close);
    *rest = span_between(close + 1, span_end(*rest));
    return true;
}

static bool take_count(Span *rest, int64_t *count) {
    skip_spaces(rest);
    const char *at = rest->text;
    for (*count = 0; at < span_end(*rest) && ascii_is_digit(*at); at++)
        if (__builtin_mul_overflow(*count, 10, count) || __builtin_add_overflow(*count, *at - '0', count))
            return false;
    bool found = at > rest->text;
    *rest = span_between(at, span_end(*rest));
    take_token(rest, "L"); // as Python 2 wrote it
    return found;
}

static bool take_shape(Span *rest, Array *array) {
    if (!take_token(rest, "("))
        return false;
    for (array->rank = 0; !take_token(rest, ")"); array->rank++) {
        if (array->rank == ARRAY_MAX_RANK || !take_count(rest, &array->dims[array->rank]))
            return false;
        take_token(rest, ",");
    }
    return true;
}

static bool parse_type(Span descr, ElementType *type, Error *error) {
    static const struct {
        const char *letter;
        ElementKind kind;
        unsigned sizes; // each is a power of two; 0 for text of any length
    } kinds[] = {{"i", ELEMENT_SIGNED, 1 | 2 | 4 | 8},
                 {"u", ELEMENT_UNSIGNED, 1 | 2 | 4 | 8},
                 {"f", ELEMENT_FLOAT, 2 | 4 | 8 | 16},
                 {"b", ELEMENT_BOOL, 1},
                 {"S", ELEMENT_BYTES, 0},
                 {"U", ELEMENT_UTF32, 0}};
    Span rest = descr;
    type->big_endian = take_token(&rest, ">");
    if (!type->big_endian && !take_token(&rest, "<") && !take_token(&rest, "|"))
        take_token(&rest, "=");
    if (take_token(&rest, "O"))
        return FAIL(error, "it holds pickled Python objects, which are never loaded; save numbers or strings instead");
    for (int i = 0; i < COUNT_OF(kinds); i++) {
        int64_t size = 0;
        if (!take_token(&rest, kinds[i].letter))
            continue;
        if (!take_count(&rest, &size) || rest.length > 0 || size < 1 || size > DATA_MAX_HEADER_BYTES)
            break;
        bool is_power_of_two = (size & (size - 1)) == 0;
        if (kinds[i].sizes && !(is_power_of_two && (size & kinds[i].sizes)))
            break;
        type->kind = kinds[i].kind;
        type->bytes = (int)(type->kind == ELEMENT_UTF32 ? 4 * size : size);
        return true;
    }
    return FAIL(error, "its type %s is not a real number, a bool or text", describe_span(descr).text);
}

static bool parse_header(Span rest, Array *array, Error *error) {
    Span key, descr = {0};
    bool ok = take_token(&rest, "{"), has_order = false, has_shape = false;
    while (ok && !take_token(&rest, "}")) {
        ok = take_string(&rest, &key) && take_token(&rest, ":");
        if (ok && span_is(key, "descr")) {
            if (take_token(&rest, "["))
                return FAIL(error, "it is a structured array; save each field as an array of an .npz file");
            ok = take_string(&rest, &descr);
        } else if (ok && span_is(key, "fortran_order")) {
            array->fortran_order = take_token(&rest, "True");
            ok = has_order = array->fortran_order || take_token(&rest, "False");
        } else {
            ok = has_shape = ok && span_is(key, "shape") && take_shape(&rest, array);
        }
        take_token(&rest, ",");
    }
    if (!ok || !descr.text || !has_order || !has_shape)
        return FAIL(error, "its NPY header is damaged at %s", describe_span(rest).text);
    return parse_type(descr, &array->element, error);
}

bool npy_read_header(Extent file, Array *array, Error *error) {
    uint8_t start[MAGIC_BYTES + VERSION_BYTES + 4];
    if (file.size < (int64_t)sizeof start || !extent_read(file, 0, start, sizeof start, error) ||
        !is_npy((FileHead){start, sizeof start}))
        return FAIL(error, "it does not start as an NPY file does");
    int version = start[MAGIC_BYTES], length_bytes = version == 1 ? 2 : 4;
    if (version < 1 || version > 3)
        return FAIL(error, "it is in version %d of the NPY format; 1 to 3 are known", version);
    int64_t offset = MAGIC_BYTES + VERSION_BYTES + length_bytes;
    int64_t length = (int64_t)load_little(start + MAGIC_BYTES + VERSION_BYTES, length_bytes);
    if (length > DATA_MAX_HEADER_BYTES)
        return FAIL(error, "its NPY header has %jd bytes, over the limit of %d", length, DATA_MAX_HEADER_BYTES);
    char *header = allocate(length, 1, error);
    bool ok = header && extent_read(file, offset, header, length, error) &&
              parse_header((Span){header, length}, array, error);
    free(header);
    array->data = (Extent){file.store, file.offset + offset + length, file.size - offset - length};
    return ok && array_check_size(array, error);
}

static bool npy_load(Source *source, Error *error) {
    Array array = {0};
    return npy_read_header(source->bytes, &array, error) && array_load_alone(source, &array, error);
}

const Format npy_format = {{".npy"}, is_npy, npy_load};
