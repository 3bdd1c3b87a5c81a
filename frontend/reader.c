#include "frontend/reader.h"

#include <string.h>

enum { MIN_TOKENS = 3 }; // [CLS] and two [SEP]
static const double MIN_CROP = 0.01;

static Value member(Evaluator *ev, const Instance *reader, const char *name) {
    return scope_find(reader->members, eval_intern(ev, name))->value;
}

static const char *column_name(Evaluator *ev, const Instance *reader, const char *name) {
    Value column = member(ev, reader, name);
    return column.kind == VALUE_NONE ? NULL : eval_intern(ev, column.string);
}

static DlcReader describe_wordpiece(Evaluator *ev, const Instance *instance, const Declaration *input) {
    if (input->type != TYPE_I32 || input->shape.rank != 2 || dim_at(input->shape.dims[1], 1) < MIN_TOKENS)
        eval_fail(ev, "wordpiece gives i32[batch, tokens], with at least %d tokens, not %s%s", MIN_TOKENS,
                  type_name(input->type), shape_text(ev->arena, &input->shape));
    const char *part = member(ev, instance, "part").string;
    Value added = member(ev, instance, "_added");
    return (DlcReader){.kind = DLC_READER_WORDPIECE,
                       .columns = {column_name(ev, instance, "text"), column_name(ev, instance, "text_pair")},
                       .vocabulary = member(ev, instance, "_text").string,
                       .added_tokens = added.kind == VALUE_NONE ? NULL : added.string,
                       .lowercase = member(ev, instance, "do_lower_case").integer,
                       .strip_accents = member(ev, instance, "strip_accents").integer,
                       .part = strcmp(part, "ids") == 0        ? DLC_TOKEN_IDS
                               : strcmp(part, "segments") == 0 ? DLC_TOKEN_SEGMENTS
                                                               : DLC_TOKEN_MASK};
}

static DlcReader describe_image(Evaluator *ev, const Instance *instance, const Declaration *input) {
    const Shape *shape = &input->shape;
    int64_t channels = shape->rank == 4 ? dim_multiple(shape->dims[1]) : shape->rank == 3;
    if (input->type != TYPE_U8 || (channels != 1 && channels != 3) ||
        (shape->rank == 4 && dim_is_ragged(shape->dims[1])))
        eval_fail(ev, "image gives u8[batch, 3, height, width], or grey with 1 channel or none, not %s%s",
                  type_name(input->type), shape_text(ev->arena, shape));
    Value crop = member(ev, instance, "center_crop");
    double fraction = crop.kind == VALUE_NONE ? 0 : expect_number(ev, (Argument){crop, "center_crop"});
    if (crop.kind != VALUE_NONE && !(fraction >= MIN_CROP && fraction <= 1))
        expect_failed(ev, (Argument){crop, "center_crop"}, "none, or a fraction from 0.01 to 1");
    return (DlcReader){
        .kind = DLC_READER_IMAGE, .columns = {column_name(ev, instance, "column")}, .center_crop = fraction};
}

DlcReader reader_describe(Evaluator *ev, Value reader, const Declaration *input) {
    if (reader.kind == VALUE_NONE)
        return (DlcReader){.kind = DLC_READER_NONE};
    const Instance *instance = reader.kind == VALUE_INSTANCE ? reader.instance : NULL;
    if (instance && instance->members->in_library && strcmp(instance->layer->text, "image") == 0)
        return describe_image(ev, instance, input);
    if (!instance || !instance->members->in_library || strcmp(instance->layer->text, "wordpiece") != 0)
        expect_failed(ev, (Argument){reader, "what follows an input"}, "a reader, such as wordpiece(...), or none");
    return describe_wordpiece(ev, instance, input);
}

bool reader_equal(const DlcReader *a, const DlcReader *b) {
    return memcmp((const char *)a, (const char *)b, sizeof *a) == 0;
}
