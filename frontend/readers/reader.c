#include "frontend/readers/reader_members.h"

#include "frontend/tokenizer/wordpiece.h"

#include <string.h>
#include <xxhash.h>

enum { MIN_TOKENS = 3 }; // [CLS] and two [SEP]
static const double MIN_CROP = 0.01;

void reader_add_columns(Evaluator *ev, DlcReader *reader, Value names) {
    const List *added = value_as_list(ev, names);
    const char **columns = NEW_ARRAY(ev->model->arena, const char *, reader->column_count + added->count);
    for (int64_t i = 0; i < reader->column_count; i++)
        columns[i] = reader->columns[i];
    for (int i = 0; i < added->count; i++)
        columns[reader->column_count++] = eval_intern(ev, added->items[i].string);
    reader->columns = columns;
}

static DlcTokenPart wordpiece_part(const char *name) {
    if (strcmp(name, "ids") == 0)
        return DLC_TOKEN_IDS;
    return strcmp(name, "segments") == 0 ? DLC_TOKEN_SEGMENTS : DLC_TOKEN_MASK;
}

// Inputs with equal settings share one, which is compiled the first time.
static const DlcTokenizer *find_wordpiece(Evaluator *ev, const WordpieceSettings *settings) {
    Arena *arena = ev->sources->names.arena;
    uint64_t vocabulary_hash = XXH3_64bits(settings->vocabulary, strlen(settings->vocabulary));
    const char *key = arena_format(arena, "wordpiece %jx %d %d %s", vocabulary_hash, settings->lowercase,
                                   settings->strip_accents, settings->added_tokens ? settings->added_tokens : "");
    void **tokenizer = map_slot_text(arena, &ev->sources->tokenizers, key);
    Error error;
    if (!*tokenizer && !(*tokenizer = wordpiece_compile(arena, settings, &error)))
        eval_fail(ev, "%s", error.message);
    return *tokenizer;
}

static DlcReader describe_wordpiece(Evaluator *ev, const Instance *instance, const Declaration *input) {
    if (input->type != TYPE_I32 || input->shape.rank != 2 || dim_at(input->shape.dims[1], 1) < MIN_TOKENS)
        eval_fail(ev, "wordpiece gives i32[batch, tokens], with at least %d tokens, not %s%s", MIN_TOKENS,
                  type_name(input->type), shape_text(ev->arena, &input->shape));

    Value added = instance_member(ev, instance, "_added");
    WordpieceSettings settings = {.vocabulary = instance_member(ev, instance, "_text").string,
                                  .added_tokens = added.kind == VALUE_NONE ? NULL : added.string,
                                  .lowercase = instance_member(ev, instance, "do_lower_case").integer,
                                  .strip_accents = instance_member(ev, instance, "strip_accents").integer};
    DlcReader reader = {.vocabulary = settings.vocabulary,
                        .part = wordpiece_part(instance_member(ev, instance, "part").string)};
    reader.pad_token = reader.part == DLC_TOKEN_IDS ? instance_member(ev, instance, "pad_token_id").integer : 0;
    reader_add_columns(ev, &reader, instance_member(ev, instance, "text"));
    reader_add_columns(ev, &reader, instance_member(ev, instance, "text_pair"));
    reader.tokens = wordpiece_tokenizing(find_wordpiece(ev, &settings), reader.column_count);
    return reader;
}

static DlcReader describe_image_column(Evaluator *ev, const Instance *instance) {
    Value crop = instance_member(ev, instance, "center_crop");
    double fraction = crop.kind == VALUE_NONE ? 0 : expect_number(ev, (Argument){crop, "center_crop"});
    if (crop.kind != VALUE_NONE && !(fraction >= MIN_CROP && fraction <= 1))
        expect_failed(ev, (Argument){crop, "center_crop"}, "none, or a fraction from 0.01 to 1");
    DlcReader reader = {.center_crop = fraction};
    reader_add_columns(ev, &reader, instance_member(ev, instance, "column"));
    return reader;
}

static DlcReader describe_image(Evaluator *ev, const Instance *instance, const Declaration *input) {
    const Shape *shape = &input->shape;
    bool has_channels = shape->rank == 4 && (dim_is(shape->dims[1], 1) || dim_is(shape->dims[1], 3));
    if (input->type != TYPE_U8 || !(has_channels || shape->rank == 3))
        eval_fail(ev, "image gives u8[batch, 3, height, width], or grey with 1 channel or none, not %s%s",
                  type_name(input->type), shape_text(ev->arena, shape));
    return describe_image_column(ev, instance);
}

static DlcReader describe_label_image(Evaluator *ev, const Instance *instance, const Declaration *input) {
    if ((input->type != TYPE_I32 && input->type != TYPE_U8) || input->shape.rank != 3)
        eval_fail(ev, "label_image gives i32[batch, height, width], or the same of u8, not %s%s",
                  type_name(input->type), shape_text(ev->arena, &input->shape));
    return describe_image_column(ev, instance);
}

static const struct {
    const char *layer;
    DlcReaderKind kind;
    Describe *describe;
} readers[] = {
#define READER(KIND, name) {#name, DLC_READER_##KIND, describe_##name},
#include "common/abi/readers.def"
};

DlcReader reader_describe(Evaluator *ev, Value reader, const Declaration *input) {
    if (reader.kind == VALUE_NONE)
        return (DlcReader){.kind = DLC_READER_NONE};
    const Instance *instance = reader.kind == VALUE_INSTANCE ? reader.instance : NULL;
    for (int i = 0; instance && instance->members->in_library && i < COUNT_OF(readers); i++) {
        if (strcmp(instance->layer->text, readers[i].layer) != 0)
            continue;
        DlcReader described = readers[i].describe(ev, instance, input);
        described.kind = readers[i].kind;
        return described;
    }
    expect_failed(ev, (Argument){reader, "what follows an input"}, "a reader, such as wordpiece(...), or none");
}

bool reader_equal(const DlcReader *a, const DlcReader *b) {
    DlcReader rest = *b;
    rest.columns = a->columns;
    rest.has_class_weights = a->has_class_weights; // which is set after the declaration
    rest.class_weights = a->class_weights;
    if (memcmp((const char *)a, (const char *)&rest, sizeof rest) != 0)
        return false;
    for (int64_t i = 0; i < a->column_count; i++)
        if (a->columns[i] != b->columns[i])
            return false;
    return true;
}
