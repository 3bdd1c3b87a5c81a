#include "import/graph/constants.h"

#include "import/shared/spelling.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_LISTED = 4096 };

Type type_standing_for(const TypeFacts *foreign) {
    if (kind_is_float(foreign->kind))
        return TYPE_F32;
    if (foreign->kind == ELEMENT_BOOL)
        return TYPE_BOOL;
    return strcmp(foreign->dtype, "U8") == 0 ? TYPE_U8 : TYPE_I32;
}

Shape constant_shape(const Stored *tensor) {
    Shape shape = {.rank = tensor->rank};
    for (int axis = 0; axis < tensor->rank; axis++)
        shape.dims[axis] = dim_of(tensor->dims[axis]);
    return shape;
}

bool constant_is_small(const Stored *tensor) {
    return tensor->count <= MAX_LISTED;
}

static Value element_value(Arena *arena, const Stored *tensor, int64_t index) {
    if (tensor->type->kind == ELEMENT_BOOL)
        return value_bool(stored_integer(tensor, index));
    if (!kind_is_float(tensor->type->kind))
        return value_int(stored_integer(tensor, index));
    return value_float(shortest_double(arena, (float)stored_real(tensor, index)));
}

Value constant_value(Evaluator *ev, const Stored *tensor) {
    if (!tensor->rank)
        return element_value(ev->arena, tensor, 0);
    Value *items = value_items(ev, tensor->count);
    for (int64_t i = 0; i < tensor->count; i++)
        items[i] = element_value(ev->arena, tensor, i);
    return value_list(ev, items, (int)tensor->count);
}

bool constant_fits_32_bits(const Stored *tensor, int64_t *misfit) {
    const int64_t least_extreme = INT64_C(1) << 62;
    for (int64_t i = 0; !kind_is_float(tensor->type->kind) && i < tensor->count; i++) {
        *misfit = stored_integer(tensor, i);
        bool is_extreme = *misfit > least_extreme || *misfit < -least_extreme;
        if (!is_extreme && (*misfit > INT32_MAX || *misfit < INT32_MIN))
            return false;
    }
    return true;
}

static const char *element_text(Arena *arena, const Stored *tensor, int64_t index) {
    if (kind_is_float(tensor->type->kind))
        return spell_float(arena, (float)stored_real(tensor, index));
    int64_t integer = stored_integer(tensor, index);
    if (tensor->type->kind == ELEMENT_BOOL)
        return integer ? "true" : "false";
    return arena_format(arena, "%" PRId64, MAX(MIN(integer, INT32_MAX), INT32_MIN));
}

static const char *shape_listed(Arena *arena, const Stored *tensor) {
    Text text = {.arena = arena};
    for (int axis = 0; axis < tensor->rank; axis++)
        text_printf(&text, "%s%" PRId64, axis ? ", " : "", tensor->dims[axis]);
    return arena_format(arena, "[%s]", text_string(&text));
}

// Whether each matrix has one value on and below its diagonal `offset`, and another above, as a causal mask does.
static bool is_triangular(const Stored *tensor, int offset) {
    int64_t columns = tensor->rank >= 2 ? tensor->dims[tensor->rank - 1] : 0;
    int64_t rows = columns ? tensor->dims[tensor->rank - 2] : 0;
    if (rows < 2 || columns < 2)
        return false;
    double below = stored_real(tensor, columns), above = stored_real(tensor, 1);
    for (int64_t i = 0; i < tensor->count; i++)
        if (stored_real(tensor, i) != (i % columns - i / columns % rows <= offset ? below : above))
            return false;
    return true;
}

static const char *listed_definition(Arena *arena, const Stored *tensor) {
    Text text = {.arena = arena};
    for (int64_t i = 0; i < tensor->count; i++)
        text_printf(&text, "%s%s", i ? ", " : "", element_text(arena, tensor, i));
    const char *vector = arena_format(arena, "tensor([%s])", text.bytes);
    return tensor->rank == 1 ? vector : arena_format(arena, "%s.reshape(%s)", vector, shape_listed(arena, tensor));
}

const char *constant_definition(Arena *arena, const Stored *tensor, int64_t most) {
    bool is_uniform = true, counts = !kind_is_float(tensor->type->kind) && tensor->type->kind != ELEMENT_BOOL;
    for (int64_t i = 0; i < tensor->count && (is_uniform || counts); i++) {
        is_uniform &= i == 0 || stored_real(tensor, i) == stored_real(tensor, 0);
        counts &= stored_real(tensor, i) == (double)i;
    }
    const char *shape = shape_listed(arena, tensor);
    if (is_uniform)
        return tensor->rank ? arena_format(arena, "full(%s, %s)", shape, element_text(arena, tensor, 0))
                            : arena_format(arena, "tensor(%s)", element_text(arena, tensor, 0));
    if (counts)
        return tensor->rank == 1 ? arena_format(arena, "arange(%" PRId64 ")", tensor->count)
                                 : arena_format(arena, "arange(%" PRId64 ").reshape(%s)", tensor->count, shape);
    for (int offset = 0; offset >= -1; offset--)
        if (is_triangular(tensor, offset))
            return arena_format(arena, "where(tril(full(%s, true), %d), %s, %s)", shape, offset,
                                element_text(arena, tensor, tensor->dims[tensor->rank - 1]),
                                element_text(arena, tensor, 1));
    return tensor->count <= most ? listed_definition(arena, tensor) : NULL;
}
