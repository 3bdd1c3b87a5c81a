#include "import/graph/foreign.h"

#include "common/bytes/bytes.h"
#include "common/bytes/span.h"
#include "import/shared/spelling.h"
#include "support/diagnostic.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_SHOWN_BYTES = 200 };

// A tensor may repeat its elements, through strides of 0, to fill this many. More would only fill the disk.
enum { MAX_REPEATED_ELEMENTS = 1 << 24 };

bool foreign_read(ForeignGraph *graph, Arena *arena, const char *path, ForeignReader *read, Error *error) {
    jmp_buf on_error;
    *graph = (ForeignGraph){.arena = arena, .path = path, .error = error, .on_error = &on_error};
    if (setjmp(on_error))
        return false;
    read(graph);
    graph->on_error = NULL;
    return true;
}

void foreign_close(ForeignGraph *graph) {
    FOR_EACH (file, graph->files)
        munmap((void *)file->start, file->size);
    graph->files.count = 0;
}

void foreign_fail(ForeignGraph *graph, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_vformat(graph->error, format, arguments);
    va_end(arguments);
    error_format_prefix(graph->error, "%s: ", graph->path);
    longjmp(*graph->on_error, 1);
}

const char *foreign_shown(const ForeignGraph *graph, const char *text) {
    return spell_comment(graph->arena, arena_format(graph->arena, "%.*s", MAX_SHOWN_BYTES, text));
}

// Leaves the start NULL, and sets `why`, if it fails.
static MappedFile map_file(int descriptor, const char **why) {
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status) != 0) {
        *why = strerror(errno);
        return (MappedFile){0};
    }
    if (!S_ISREG(status.st_mode) || status.st_size == 0) {
        *why = S_ISREG(status.st_mode) ? "it is empty" : "it is no regular file";
        return (MappedFile){0};
    }
    void *start = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    *why = strerror(errno);
    return (MappedFile){start == MAP_FAILED ? NULL : start, status.st_size};
}

MappedFile foreign_map(ForeignGraph *graph, const char *path) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    const char *why = NULL;
    MappedFile file = map_file(descriptor, &why);
    if (descriptor >= 0)
        close(descriptor);
    if (!file.start && path == graph->path)
        foreign_fail(graph, "%s", why);
    if (!file.start)
        foreign_fail(graph, "cannot read %s: %s", foreign_shown(graph, path), why);
    vec_push(graph->arena, &graph->files, file);
    return file;
}

ForeignValue *foreign_add_value(ForeignGraph *graph, const char *name) {
    ForeignValue *value = NEW(graph->arena, ForeignValue);
    *value = (ForeignValue){.name = arena_format(graph->arena, "%s", name), .number = graph->values.count, .rank = -1};
    vec_push(graph->arena, &graph->values, value);
    return value;
}

Operation *foreign_add_operation(ForeignGraph *graph, const char *name) {
    Operation *operation = NEW(graph->arena, Operation);
    operation->name = foreign_shown(graph, name);
    vec_push(graph->arena, &graph->operations, operation);
    return operation;
}

int64_t foreign_example_rows(const ForeignGraph *graph) {
    int64_t rows = graph->inputs.items[0]->axes[0].size;
    FOR_EACH (input, graph->inputs)
        if ((*input)->rank < 1 || (*input)->axes[0].symbol || (*input)->axes[0].size != rows)
            return 0;
    return rows > 0 ? rows : 0;
}

// ---- Stored tensors ----

void foreign_check_stored(ForeignGraph *graph, Stored *tensor, bool has_strides, int64_t size, const char *name) {
    int64_t last = 0, held = size / tensor->type->bytes;
    bool is_sound = size >= 0;
    tensor->count = 1;
    for (int axis = tensor->rank - 1; axis >= 0 && is_sound; axis--) {
        int64_t dim = tensor->dims[axis], reach = 0;
        if (!has_strides)
            tensor->strides[axis] = tensor->count;
        is_sound = dim >= 0 && dim <= INT32_MAX && tensor->strides[axis] >= 0 &&
                   !__builtin_mul_overflow(tensor->count, dim, &tensor->count) &&
                   !__builtin_mul_overflow(tensor->strides[axis], dim - 1, &reach) &&
                   !__builtin_add_overflow(last, reach, &last);
    }
    if (!is_sound || (tensor->count && last >= held) || (tensor->count > held && tensor->count > MAX_REPEATED_ELEMENTS))
        foreign_fail(graph, "it is damaged: the shape of %s does not fit its %lld bytes", foreign_shown(graph, name),
                     (long long)size);
}

int64_t stored_position(const Stored *tensor, int64_t index) {
    int64_t position = 0;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        position += index % tensor->dims[axis] * tensor->strides[axis];
        index /= tensor->dims[axis];
    }
    return position * tensor->type->bytes;
}

static uint64_t stored_bits(const Stored *tensor, int64_t index) {
    return load_little(tensor->bytes + stored_position(tensor, index), tensor->type->bytes);
}

int64_t stored_integer(const Stored *tensor, int64_t index) {
    uint64_t bits = stored_bits(tensor, index);
    int spare_bits = 64 - 8 * tensor->type->bytes;
    switch (tensor->type->kind) {
    case ELEMENT_SIGNED: return (int64_t)(bits << spare_bits) >> spare_bits;
    case ELEMENT_BOOL: return bits != 0;
    case ELEMENT_UNSIGNED: return bits > INT64_MAX ? INT64_MAX : (int64_t)bits;
    case ELEMENT_FLOAT:
    case ELEMENT_BFLOAT:
    case ELEMENT_BYTES:
    case ELEMENT_UTF32:
    case ELEMENT_UNREAD: break;
    }
    INTERNAL_ERROR("%s holds no integers", tensor->type->dtype);
}

double stored_real(const Stored *tensor, int64_t index) {
    if (!kind_is_float(tensor->type->kind))
        return (double)stored_integer(tensor, index);
    union {
        uint64_t bits;
        double wide;
        float narrow;
    } number = {stored_bits(tensor, index)};
    if (tensor->type->kind == ELEMENT_BFLOAT)
        return float_from_bfloat(number.bits);
    switch (tensor->type->bytes) {
    case sizeof(uint16_t): return float_from_half(number.bits);
    case sizeof(float): return number.narrow;
    case sizeof(double): return number.wide;
    default: INTERNAL_ERROR("%s has no conversion", tensor->type->dtype);
    }
}

// ---- Stack traces ----

// The variable that a line such as `x = f(x)` or `x += y` sets, or NULL.
static const char *assigned_name(Arena *arena, Span line) {
    const char *at = line.text, *end = span_end(line);
    while (at < end && (ascii_is_letter(*at) || ascii_is_digit(*at) || *at == '_'))
        at++;
    const char *name = arena_format(arena, "%.*s", (int)(at - line.text), line.text);
    while (at < end && strchr(" +-*/", *at))
        at++;
    bool assigns = end - at > 1 && at[0] == '=' && at[1] != '=';
    return assigns && spells_a_name(name) ? name : NULL;
}

void foreign_read_trace(ForeignGraph *graph, Operation *operation, const char *trace) {
    Span rest = span_of(trace), line;
    bool follows_place = false;
    while (span_next_item(&rest, '\n', &line) && operation->lines.count < FOREIGN_MAX_DEPTH) {
        line = span_trim(line);
        bool is_place = line.length > 5 && memcmp(line.text, "File ", 5) == 0;
        if (is_place)
            vec_push(graph->arena, &operation->lines, (ForeignLine){.place = foreign_text(graph, line)});
        else if (follows_place)
            operation->lines.items[operation->lines.count - 1].assigned = assigned_name(graph->arena, line);
        follows_place = is_place;
    }
}

const char *foreign_text(const ForeignGraph *graph, Span text) {
    return arena_string(graph->arena, text.text, text.length);
}

const char *foreign_class_name(const ForeignGraph *graph, Span qualified) {
    const char *dot = memrchr(qualified.text, '.', qualified.length);
    return foreign_text(graph, span_trim(span_between(dot ? dot + 1 : qualified.text, span_end(qualified))));
}
