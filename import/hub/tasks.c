#include "import/hub/tasks.h"

#include "common/base/file.h"
#include "common/macros.h"
#include "common/weights/hub.h"
#include "common/weights/weight_files.h"
#include "import/hub/settings.h"
#include "import/shared/spelling.h"

#include <string.h>

// What a task makes of its wiring.
typedef struct {
    const char *program; // of programs/
    const char *layers, *result;
    const char *backbone; // what LoRA freezes
} Draft;

// Sets `json` to a new reference, or to NULL if the folder has no such file.
static bool read_if_there(const Folder *folder, const char *name, json_t **json, Error *error) {
    const char *path = folder_file(folder, name);
    *json = NULL;
    return !file_exists(path) || (*json = hub_read_json(path, error));
}

static void fill_number(Folder *folder, const char *hole, int number) {
    holes_fill(&folder->holes, hole, arena_format(folder->arena, "%d", number));
}

// ---- Language models ----

static bool fill_end_tokens(Folder *folder, const json_t *source, const char *file_name, Error *error) {
    const json_t *given = json_object_get(source, "eos_token_id");
    size_t count = json_is_array(given) ? json_array_size(given) : given && !json_is_null(given);
    Text list = {.arena = folder->arena};
    holes_fill(&folder->holes, "end_token", "none");
    for (size_t i = 0; i < count; i++) {
        const json_t *token = json_is_array(given) ? json_array_get(given, i) : given;
        if (!is_whole_number(token, 0))
            return FAIL(error, "%s: eos_token_id is %s, which is not a token or a list of them",
                        folder_file(folder, file_name), describe_json(folder->arena, given));
        int id = (int)json_number_value(token);
        if (id >= setting_number(folder->config, "vocab_size", INT32_MAX)) // the model can never give it
            continue;
        if (!list.length)
            fill_number(folder, "end_token", id);
        text_printf(&list, "%s%d", list.length ? ", " : "", id);
    }
    holes_fill(&folder->holes, "stop", list.length ? arena_format(folder->arena, "[%s]", list.bytes) : NULL);
    return true;
}

// They are defaults for the options of transformers' generate(), and no part of the model.
static void note_sampling_settings(const Folder *folder, json_t *generation) {
    Text keys = {.arena = folder->arena};
    for (void *at = json_object_iter(generation); at; at = json_object_iter_next(generation, at)) {
        const char *key = json_object_iter_key(at);
        bool is_neutral = *key == '_' || has_suffix(key, "_version") || strcmp(key, "use_cache") == 0 ||
                          (has_suffix(key, "_token_id") && !has_prefix(key, "forced")) ||
                          json_is_null(json_object_iter_value(at)) || json_is_false(json_object_iter_value(at));
        if (!is_neutral)
            text_printf(&keys, "%s%s", keys.length ? ", " : "", spell_comment(folder->arena, key));
    }
    if (keys.length)
        note(folder->messages, "`generate` follows its own flags, and not these of generation_config.json: %s",
             keys.bytes);
}

static bool fill_special_tokens(Folder *folder, Error *error) {
    json_t *generation;
    if (!read_if_there(folder, "generation_config.json", &generation, error))
        return false;
    note_sampling_settings(folder, generation);
    int start = setting_number(folder->config, "decoder_start_token_id", 0);
    fill_number(folder, "start_token", setting_number(generation, "decoder_start_token_id", start));
    bool ok = json_object_get(generation, "eos_token_id")
                  ? fill_end_tokens(folder, generation, "generation_config.json", error)
                  : fill_end_tokens(folder, folder->config, "config.json", error);
    json_decref(generation);
    return ok;
}

// Gives `otherwise` if the weights cannot be read, which is for --weights to report.
static bool has_tensor(const Folder *folder, const char *name, bool otherwise) {
    WeightFiles files;
    Error ignored;
    WeightsRequest request = {.sources = &(WeightSource){.path = folder->path}, .count = 1};
    bool is_open = weight_files_open(&files, &request, &ignored), has = false;
    for (int64_t i = 0; is_open && i < files.count; i++)
        has |= json_object_get(files.items[i].contents.header, name) != NULL;
    weight_files_close(&files);
    return is_open ? has : otherwise;
}

static bool setting_truth(const Folder *folder, const char *key, bool otherwise) {
    const json_t *value = json_object_get(folder->config, key);
    return json_is_boolean(value) ? json_is_true(value) : otherwise;
}

static bool draft_language_model(Folder *folder, Draft *draft, Error *error) {
    const Family *family = folder->architecture->family;
    bool is_tied = setting_truth(folder, "tie_word_embeddings", family->ties_by_default);
    draft->program = family->language_program;
    // The first T5 scales its states for a tied head. Later ones do not, and only their weights tell whether it is
    // tied.
    if (strcmp(draft->program, "text_to_text") == 0) {
        draft->backbone = arena_format(folder->arena, "%s, decoder", draft->backbone);
        if (!setting_truth(folder, "scale_decoder_outputs", is_tied)) {
            draft->result = "lm_head(states)";
            is_tied = !has_tensor(folder, "lm_head.weight", true);
        }
    }
    if (family->tied_head)
        draft->layers =
            arena_format(folder->arena, "%s\n%s", draft->layers, is_tied ? family->tied_head : family->own_head);
    if (family->tied_head && !is_tied)
        draft->backbone = arena_format(folder->arena, "%s, lm_head", draft->backbone);
    return fill_special_tokens(folder, error);
}

// ---- Classes and tags ----

// Those of the folder's head, as a new reference. NULL if it has no head for the task.
static json_t *own_class_names(const Folder *folder) {
    return folder->is_own_task ? hub_class_names(folder->config) : NULL;
}

static bool count_classes(const Folder *folder, int *count, Error *error) {
    const json_t *numbered = json_object_get(folder->config, "id2label");
    json_t *names = own_class_names(folder);
    *count = 2;
    if (names)
        *count = (int)json_array_size(names);
    else if (folder->is_own_task)
        *count = MAX(setting_number(folder->config, "num_labels", 2), 1);
    bool is_damaged = folder->is_own_task && !names && numbered && !json_is_null(numbered);
    json_decref(names);
    return !is_damaged || FAIL(error, "%s: id2label must name the classes from 0 on, without gaps, but it is %s",
                               folder_file(folder, "config.json"), describe_json(folder->arena, numbered));
}

static bool draft_classification(Folder *folder, Draft *draft, Error *error) {
    static const char *const kinds[][2] = {{"single_label_classification", "single_label"},
                                           {"multi_label_classification", "multi_label"},
                                           {"regression", "regression"}};
    int classes;
    if (!count_classes(folder, &classes, error))
        return false;
    const json_t *given = folder->is_own_task ? json_object_get(folder->config, "problem_type") : NULL;
    const char *problem = json_is_string(given) ? json_string_value(given) : kinds[classes == 1 ? 2 : 0][0];
    int kind = 0;
    while (kind < COUNT_OF(kinds) && strcmp(problem, kinds[kind][0]) != 0)
        kind++;
    if (kind == COUNT_OF(kinds))
        return FAIL(error, "%s: problem_type is %s, which is not supported", folder_file(folder, "config.json"),
                    describe_json(folder->arena, given));
    bool has_segments = folder->architecture->family->has_segments;
    draft->program = "classification";
    fill_number(folder, "classes", classes);
    holes_fill(&folder->holes, "score_type", classes == 1 ? "f32[batch]" : "f32[batch, classes]");
    holes_switch(&folder->holes, kinds[kind][1], true);
    holes_switch(&folder->holes, folder->tokenizer ? "read_segments" : "no_segments", has_segments);
    return true;
}

// A new head starts with the tags of CoNLL-2003.
static bool draft_tagging(Folder *folder, Draft *draft, Error *error) {
    enum { LINE_WIDTH = 100, MOST_UNNAMED = 10000 };
    int count;
    if (!count_classes(folder, &count, error))
        return false;
    json_t *names = folder->is_own_task ? own_class_names(folder)
                                        : json_pack("[sssssssss]", "O", "B-PER", "I-PER", "B-ORG", "I-ORG", "B-LOC",
                                                    "I-LOC", "B-MISC", "I-MISC");
    count = names ? (int)json_array_size(names) : MIN(count, MOST_UNNAMED);
    Text list = {.arena = folder->arena};
    bool ok = true, has_entities = true;
    for (int i = 0, line_start = 0; ok && i < count; i++) {
        const json_t *given = json_array_get(names, i);
        const char *name = given ? json_string_value(given) : arena_format(folder->arena, "LABEL_%d", i);
        const char *string = spell_string(folder->arena, name);
        ok = string || FAIL(error, "%s: a program cannot name the tag %s", folder_file(folder, "config.json"),
                            describe_json(folder->arena, given));
        bool wraps = ok && list.length - line_start + strlen(string) > LINE_WIDTH;
        line_start = wraps ? (int)list.length : line_start;
        const char *separator = wraps ? ",\n              " : ", ";
        text_printf(&list, "%s%s", i ? separator : "", ok ? string : "");
        has_entities &= strcmp(name, "O") == 0 || (*name && strchr("BIES", *name) && name[1] == '-');
    }
    json_decref(names);
    draft->program = "tagging";
    holes_fill(&folder->holes, "tags", arena_format(folder->arena, "[%s]", text_string(&list)));
    holes_fill(&folder->holes, "entities", has_entities ? "true" : "false");
    return ok;
}

// ---- Embeddings, as sentence-transformers describes them ----

static const char *pooling_named(const char *mode) {
    static const char *const modes[][3] = {{"mean", "mean_tokens", "mean_token"},
                                           {"cls", "cls_token", "first_token"},
                                           {"max", "max_tokens", "max_token"},
                                           {"lasttoken", "lasttoken", "last_token"}};
    for (int i = 0; i < COUNT_OF(modes); i++)
        if (strcmp(mode, modes[i][0]) == 0 || strcmp(mode, modes[i][1]) == 0)
            return modes[i][2];
    return NULL;
}

// The file has either "pooling_mode": "mean", or a truth value for each of "pooling_mode_mean_tokens" and the like.
static bool read_pooling(Folder *folder, const char *subfolder, Error *error) {
    const char *path = folder_file(folder, arena_format(folder->arena, "%s/config.json", subfolder));
    json_t *config = hub_read_json(path, error), *value;
    if (!config)
        return false;
    const char *key, *pooling = NULL;
    int modes = 0;
    json_object_foreach(config, key, value) {
        bool is_named = strcmp(key, "pooling_mode") == 0 && json_is_string(value);
        if (is_named || (has_prefix(key, "pooling_mode_") && json_is_true(value))) {
            pooling = pooling_named(is_named ? json_string_value(value) : key + strlen("pooling_mode_"));
            modes++;
        }
    }
    json_decref(config);
    holes_fill(&folder->holes, "pooling", pooling);
    return (pooling && modes == 1) ||
           FAIL(error, "%s: the pooling must be just one of mean, cls, max and lasttoken", path);
}

static bool read_module(Folder *folder, const json_t *module, Error *error) {
    const char *type = json_string_value(json_object_get(module, "type"));
    const char *subfolder = json_string_value(json_object_get(module, "path"));
    if (type && subfolder && has_suffix(type, ".Pooling"))
        return read_pooling(folder, subfolder, error);
    if (type && has_suffix(type, ".Normalize"))
        holes_switch(&folder->holes, "normalize", true);
    return (type && (has_suffix(type, ".Normalize") || has_suffix(type, ".Transformer"))) ||
           FAIL(error, "%s: the module %s is not supported", folder_file(folder, "modules.json"),
                describe_json(folder->arena, type ? json_object_get(module, "type") : module));
}

static bool draft_embedding(Folder *folder, Draft *draft, Error *error) {
    json_t *modules = NULL, *limits = NULL;
    draft->program = "embedding";
    holes_fill(&folder->holes, "pooling", "mean_token");
    bool ok = read_if_there(folder, "modules.json", &modules, error) &&
              read_if_there(folder, "sentence_bert_config.json", &limits, error);
    for (size_t i = 0; ok && i < json_array_size(modules); i++)
        ok = read_module(folder, json_array_get(modules, i), error);
    if (setting_number(limits, "max_seq_length", 0) > 1)
        folder->tokens = MIN(folder->tokens, setting_number(limits, "max_seq_length", 0));
    if (ok && json_is_true(json_object_get(limits, "do_lower_case")))
        ok = FAIL(error, "%s: do_lower_case is not supported", folder_file(folder, "sentence_bert_config.json"));
    json_decref(modules);
    json_decref(limits);
    return ok;
}

static const char *with_prefix(const Folder *folder, const char *layers) {
    Text text = {.arena = folder->arena};
    for (const char *at = layers; *at; at++)
        if (*at == '@')
            text_printf(&text, "%s", folder->architecture->prefix);
        else
            text_append(&text, at, 1);
    return text_string(&text);
}

bool task_write(Folder *folder, Text *program, Error *error) {
    static bool (*const drafters[HUB_TASK_COUNT])(Folder *, Draft *, Error *) = {
        draft_language_model, draft_classification, draft_tagging, draft_embedding};
    const Architecture *architecture = folder->architecture;
    const Wiring *wiring = &architecture->family->wirings[folder->task];
    Draft draft = {.layers = wiring->layers, .result = wiring->result, .backbone = architecture->family->backbone};
    if (!drafters[folder->task](folder, &draft, error))
        return false;
    Holes *holes = &folder->holes;
    holes_fill(holes, "tokenizer", folder->tokenizer);
    fill_number(folder, "tokens", folder->tokens);
    holes_fill(holes, "source", architecture->source);
    holes_fill(holes, "layers", with_prefix(folder, draft.layers));
    holes_fill(holes, "backbone",
               strchr(draft.backbone, ',') ? arena_format(folder->arena, "[%s]", draft.backbone) : draft.backbone);
    holes_fill(holes, "lora_targets", architecture->family->lora_targets);
    holes_fill(holes, "class", arena_format(folder->arena, "%s%s", architecture->name, wiring->class_name));
    holes_fill(holes, "result", draft.result);
    holes_fill(holes, "model", template_expand(holes, "model"));
    text_printf(program, "%s\n", template_expand(holes, draft.program));
    return true;
}
