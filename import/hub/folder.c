#include "import/hub/folder.h"

#include "common/base/file.h"
#include "common/macros.h"
#include "common/weights/hub.h"
#include "common/weights/weight_files.h"
#include "import/hub/settings.h"
#include "import/hub/tasks.h"
#include "import/shared/spelling.h"
#include "support/path.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_TOKENS_BY_DEFAULT = 1024 }; // memory is planned for the bound, so a long context is the user's choice

static const char *const task_names[HUB_TASK_COUNT] = {"language-model", "classification", "tagging", "embedding"};

static bool find_architecture(Folder *folder, Error *error) {
    const json_t *type = json_object_get(folder->config, "model_type");
    for (const Architecture *each = architectures; json_is_string(type) && each->model_type; each++)
        if (strcmp(json_string_value(type), each->model_type) == 0) {
            folder->architecture = each;
            return true;
        }
    error_format(error, "%s: model_type is %s, and dlc has the architectures", folder_file(folder, "config.json"),
                 describe_json(folder->arena, type));
    for (const Architecture *each = architectures; each->model_type; each++) {
        if (each != architectures)
            error_append(error, each[1].model_type ? "," : " and");
        error_append(error, " %s", each->model_type);
    }
    error_append(error, "\n  Another model can be saved by torch.export, and imported from its .pt2 file.");
    return false;
}

// HUB_TASK_COUNT if the class has some other head.
static HubTask task_of_class(const char *class_name) {
    static const struct {
        const char *ending;
        HubTask task;
    } endings[] = {
        {"LM", HUB_LANGUAGE_MODEL},
        {"LMHeadModel", HUB_LANGUAGE_MODEL},
        {"ForPreTraining", HUB_LANGUAGE_MODEL},
        {"ForConditionalGeneration", HUB_LANGUAGE_MODEL},
        {"ForSequenceClassification", HUB_CLASSIFICATION},
        {"ForTokenClassification", HUB_TAGGING},
        {"DoubleHeadsModel", HUB_TASK_COUNT},
        {"Model", HUB_EMBEDDING},
    };
    for (int i = 0; i < COUNT_OF(endings); i++)
        if (has_suffix(class_name, endings[i].ending))
            return endings[i].task;
    return HUB_TASK_COUNT;
}

// That of the folder's own head. A folder of sentence-transformers names its backbone's class, whatever that was for.
static HubTask own_task(const Folder *folder, const char *class_name) {
    bool is_classifier = class_name && strstr(class_name, "Classification");
    if (file_exists(folder_file(folder, "modules.json")) && !is_classifier)
        return HUB_EMBEDDING;
    return class_name ? task_of_class(class_name) : HUB_LANGUAGE_MODEL;
}

// HUB_TASK_COUNT if there is none such.
static HubTask task_named(const char *name) {
    HubTask task = 0;
    while (task < HUB_TASK_COUNT && strcmp(name, task_names[task]) != 0)
        task++;
    return task;
}

static bool choose_task(Folder *folder, const char *chosen, Error *error) {
    const json_t *class_name = json_array_get(json_object_get(folder->config, "architectures"), 0);
    HubTask own = own_task(folder, json_string_value(class_name));
    folder->task = chosen ? task_named(chosen) : own;
    folder->is_own_task = folder->task == own;
    if (folder->task == HUB_TASK_COUNT && chosen)
        return FAIL_USAGE(error, "--task takes language-model, classification, tagging or embedding, not '%s'", chosen);
    if (folder->task == HUB_TASK_COUNT)
        return FAIL(error, "%s holds a %s, whose head dlc does not have; --task puts another on its backbone",
                    folder->path, describe_json(folder->arena, class_name));
    return folder->architecture->family->wirings[folder->task].class_name ||
           FAIL(error, "%s is not supported for %s", task_names[folder->task], folder->architecture->name);
}

// The path from one real folder to another, ending in a slash unless it is empty.
static const char *path_between(Arena *arena, const char *from, const char *to) {
    from = arena_format(arena, "%s/", from[1] ? from : "");
    to = arena_format(arena, "%s/", to[1] ? to : "");
    size_t shared = 0;
    for (size_t i = 0; from[i] && from[i] == to[i]; i++)
        shared = from[i] == '/' ? i + 1 : shared;
    Text path = {.arena = arena};
    for (const char *at = from + shared; *at; at++)
        text_printf(&path, "%s", *at == '/' ? "../" : "");
    return arena_format(arena, "%s%s", text_string(&path), to + shared);
}

// The real path of the folder that holds the path's last part, or NULL.
static const char *real_parent(Arena *arena, const char *path) {
    char real[PATH_MAX];
    return realpath(path_sibling(arena, path, "."), real) ? arena_format(arena, "%s", real) : NULL;
}

// A program's relative paths start from its own folder. If the model's folder is a link, the path goes through it.
static const char *seen_from_program(const Folder *folder, const char *program, const char *name) {
    const char *from = real_parent(folder->arena, program), *to = real_parent(folder->arena, folder->path);
    if (*folder->path == '/' || !strchr(program, '/') || !from || !to)
        return folder_file(folder, name);
    return arena_format(folder->arena, "%s%s/%s", path_between(folder->arena, from, to), path_name(folder->path), name);
}

static bool find_tokenizer(Folder *folder, const ImportRequest *request, Error *error) {
    static const char *const names[] = {"tokenizer.json", "vocab.txt", "vocab.json"};
    for (int i = 0; i < COUNT_OF(names) && !request->no_tokenizer; i++)
        if (file_exists(folder_file(folder, names[i]))) {
            const char *path = seen_from_program(folder, request->output, names[i]);
            folder->tokenizer = spell_string(folder->arena, path);
            return folder->tokenizer ||
                   FAIL(error, "a program cannot name %s, since a string holds no quotes or control characters", path);
        }
    if (!request->no_tokenizer)
        note(request->messages,
             "%s has no tokenizer.json, so the program reads the tokens' numbers, from the column ids", folder->path);
    return true;
}

static const char *title_of(const Folder *folder) {
    char real[PATH_MAX];
    const char *name = path_name(folder->path);
    if (*name == '.' && realpath(folder->path, real))
        name = path_name(real);
    return spell_comment(folder->arena, name);
}

static bool fill_positions(Folder *folder, Error *error) {
    const Architecture *architecture = folder->architecture;
    const char *key = architecture->family->positions_key;
    int64_t positions = setting_number(folder->config, key, architecture->positions);
    if (architecture->skips_positions)
        positions -= setting_number(folder->config, "pad_token_id", 1) + INT64_C(1);
    if (positions < 2)
        return FAIL(error, "%s: %s leaves no room for two tokens", folder_file(folder, "config.json"), key);
    folder->tokens = (int)MIN(positions, MOST_TOKENS_BY_DEFAULT);
    return true;
}

// The program does not depend on the weights, so a folder without them can still be trained from nothing.
static void warn_of_unreadable_weights(const Folder *folder) {
    WeightFiles files;
    Error problem;
    WeightsRequest request = {.sources = &(WeightSource){.path = folder->path}, .count = 1};
    if (!weight_files_open(&files, &request, &problem))
        note(folder->messages, "warning: --weights will not take this folder: %s", problem.message);
    weight_files_close(&files);
}

static bool write_program(Folder *folder, const ImportRequest *request, Text *program, Error *error) {
    if (!json_is_object(folder->config))
        return FAIL(error, "%s is not a JSON object", folder_file(folder, "config.json"));
    if (!find_architecture(folder, error))
        return false;
    const char *config = settings_call(folder->arena, request, folder->architecture, folder->config, error);
    if (!config)
        return FAIL_WITHIN(error, "cannot import %s:", folder_file(folder, "config.json"));
    if (!choose_task(folder, request->task, error) || !fill_positions(folder, error) ||
        !find_tokenizer(folder, request, error))
        return false;
    holes_fill(&folder->holes, "title", title_of(folder));
    holes_fill(&folder->holes, "config", config);
    return task_write(folder, program, error);
}

bool import_folder(const ImportRequest *request, Text *program, Error *error) {
    Arena *arena = program->arena;
    int length = (int)strlen(request->path);
    while (length > 1 && request->path[length - 1] == '/')
        length--;
    Folder folder = {arena, arena_format(arena, "%.*s", length, request->path), .holes.arena = arena,
                     .messages = request->messages};
    if (!file_exists(folder_file(&folder, "config.json")))
        return FAIL(error, "%s has no config.json, so it is not the folder of a Hugging Face model%s", folder.path,
                    file_exists(folder_file(&folder, "adapter_config.json"))
                        ? ". It holds PEFT's adapters: import their base model, and give both to --weights"
                        : "");
    folder.config = hub_read_json(folder_file(&folder, "config.json"), error);
    bool ok = folder.config && write_program(&folder, request, program, error);
    if (ok)
        warn_of_unreadable_weights(&folder);
    json_decref(folder.config);
    return ok;
}
