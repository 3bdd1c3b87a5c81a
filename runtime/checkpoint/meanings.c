// Training that starts from only some of the weights may be on a new task. So an input keeps its meaning only as far as
// the weights that are linked to it were loaded: the table that looks it up, or the head that it is compared with.
#include "runtime/checkpoint/meanings.h"

#include <jansson.h>
#include <string.h>

#include "common/weights/format.h"

typedef struct {
    int tables, loaded_tables; // and other weights that the input passes through
    int heads, loaded_heads;
} Links;

// One file's part in a load.
typedef struct {
    Session *session;
    const WeightFile *file;
    const Match *matches;
    bool skips_weights; // it is for training, and some weight comes from no file
    json_t *labels, *columns, *classes, *readers;
} Inheritance;

static Links count_links(const Inheritance *inheritance, int64_t input) {
    const DlcProgram *program = inheritance->session->program;
    Links links = {0};
    for (int64_t i = 0; i < program->input_link_count; i++) {
        const DlcInputLink *link = &program->input_links[i];
        const WeightFile *file = inheritance->matches[link->state].file;
        if (link->input != input)
            continue;
        bool is_loaded = file && file->source == inheritance->file->source;
        if (link->is_head) {
            links.heads++;
            links.loaded_heads += is_loaded;
        } else {
            links.tables++;
            links.loaded_tables += is_loaded;
        }
    }
    return links;
}

static bool keeps_meaning(const Inheritance *inheritance, Links links) {
    if (links.heads)
        return links.loaded_heads == links.heads;
    return links.tables ? links.loaded_tables > 0 : !inheritance->skips_weights;
}

static bool take_labels(const Inheritance *inheritance, const char *input, Links links, Error *error) {
    LabelMaps *maps = inheritance->session->labels;
    const json_t *names = json_object_get(inheritance->labels, input);
    const char *path = inheritance->file->path;
    bool is_kept = keeps_meaning(inheritance, links), is_looked_up = links.tables && !links.heads;
    if (names && !inheritance->skips_weights)
        return label_maps_inherit(maps, input, names, LABELS_BINDING, path, error);
    if (names && is_kept)
        return label_maps_inherit(maps, input, names, is_looked_up ? LABELS_OPEN : LABELS_SUGGESTED, path, error);
    if (names)
        note(inheritance->session->options.messages,
             "the labels of %s are numbered afresh, since the weights that they stood for were not loaded", input);
    if (!is_kept || (!links.tables && !links.heads && !inheritance->classes))
        return true;
    return label_maps_inherit(maps, input, is_looked_up ? NULL : inheritance->classes, LABELS_SUGGESTED, path, error);
}

static bool take_inputs(const Inheritance *inheritance, Error *error) {
    const DlcProgram *program = inheritance->session->program;
    for (int64_t i = 0; i < program->input_count; i++) {
        const char *input = program->inputs[i].name;
        Links links = count_links(inheritance, i);
        json_t *columns = json_object_get(inheritance->columns, input);
        json_t *learned = json_object_get(json_object_get(inheritance->readers, "inputs"), input);
        bool is_kept = !inheritance->skips_weights || keeps_meaning(inheritance, links);
        if (columns && is_kept)
            json_object_set(label_maps_columns(inheritance->session->labels), input, columns);
        if (learned && is_kept)
            json_object_set(label_maps_learned(inheritance->session->labels), input, learned);
        else if (learned)
            note(inheritance->session->options.messages,
                 "the reader of %s learns afresh, since the weights that took its values were not loaded", input);
        if (!take_labels(inheritance, input, links, error))
            return false;
    }
    return true;
}

static bool read_object(const WeightFile *file, const char *key, json_t **object, Error *error) {
    const char *text = safetensors_metadata(&file->contents, key);
    *object = text ? json_loads(text, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, NULL) : NULL;
    return !text || json_is_object(*object) || FAIL(error, "%s is damaged: its %s cannot be read", file->path, key);
}

static bool read_readers(const WeightFile *file, json_t **readers, Error *error) {
    if (!read_object(file, KEY_READERS, readers, error))
        return false;
    json_int_t version = json_integer_value(json_object_get(*readers, "version"));
    return !*readers || version == READERS_VERSION ||
           FAIL(error,
                "%s has version %lld of %s, and this executable reads version %d; compile the model with a newer dlc",
                file->path, version, KEY_READERS, READERS_VERSION);
}

static bool take_file(Inheritance inheritance, bool is_resumed, Error *error) {
    const WeightFile *file = inheritance.file;
    const char *labels = safetensors_metadata(&file->contents, KEY_LABELS);
    inheritance.classes = is_resumed ? NULL : weight_file_classes(file, inheritance.session->options.messages);
    // The first step also takes the maps of inputs that this program lacks, which --decode may name.
    bool ok = (!labels || inheritance.skips_weights ||
               label_maps_load(inheritance.session->labels, labels, file->path, error)) &&
              read_object(file, KEY_LABELS, &inheritance.labels, error) &&
              read_object(file, KEY_COLUMNS, &inheritance.columns, error) &&
              read_readers(file, &inheritance.readers, error) && take_inputs(&inheritance, error);
    if (ok && inheritance.classes && !inheritance.skips_weights)
        ok = label_maps_inherit(inheritance.session->labels, ANY_OUTPUT, inheritance.classes, LABELS_SUGGESTED,
                                file->path, error);
    json_decref(inheritance.labels);
    json_decref(inheritance.columns);
    json_decref(inheritance.classes);
    json_decref(inheritance.readers);
    return ok;
}

bool meanings_take(Session *session, const WeightsRequest *request, const WeightFiles *files, const Match *matches,
                   Error *error) {
    const DlcProgram *program = session->program;
    Inheritance inheritance = {.session = session, .matches = matches};
    for (int64_t i = 0; request->for_training && i < program->state_count; i++)
        inheritance.skips_weights |= program->states[i].role == DLC_STATE_WEIGHT && !matches[i].file &&
                                     !matches[i].is_kept && !matches[i].is_idle;
    json_object_clear(label_maps_learned(session->labels)); // what earlier weights brought
    for (int64_t i = 0; i < files->count; i++) {
        inheritance.file = &files->items[i];
        if (!take_file(inheritance, request->resuming, error))
            return false;
    }
    return true;
}
