#include "runtime/export/parts.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/file.h"
#include "common/macros.h"

typedef enum { FOR_ANY_MODEL, FOR_GENERATOR, FOR_BARE_MODEL } Audience;

// What goes with the weights, if the origin has it.
static const struct {
    const char *name;
    Audience audience;
} companions[] = {
    {"tokenizer.json", FOR_ANY_MODEL},
    {"tokenizer_config.json", FOR_ANY_MODEL},
    {"special_tokens_map.json", FOR_ANY_MODEL},
    {"added_tokens.json", FOR_ANY_MODEL},
    {"vocab.txt", FOR_ANY_MODEL},
    {"vocab.json", FOR_ANY_MODEL},
    {"merges.txt", FOR_ANY_MODEL},
    {"spiece.model", FOR_ANY_MODEL},
    {"tokenizer.model", FOR_ANY_MODEL},
    {"sentencepiece.bpe.model", FOR_ANY_MODEL},
    {"chat_template.jinja", FOR_ANY_MODEL},
    {"LICENSE", FOR_ANY_MODEL},
    {"generation_config.json", FOR_GENERATOR},
    {"modules.json", FOR_BARE_MODEL},
    {"sentence_bert_config.json", FOR_BARE_MODEL},
    {"config_sentence_transformers.json", FOR_BARE_MODEL},
    {"1_Pooling/config.json", FOR_BARE_MODEL},
};

bool exports_bare_model(const Exporter *exporter) {
    const char *name = exporter->class_name;
    return !name || (has_suffix(name, "Model") && !has_suffix(name, "HeadModel"));
}

static bool has_config(const WeightFile *file) {
    Error ignored;
    char *path = file->source->memory ? NULL : path_beside(file->path, "config.json", &ignored);
    bool has = path && file_exists(path);
    free(path);
    return has;
}

static bool find_origin(Exporter *exporter, Error *error) {
    for (const WeightFile *file = exporter->files.items; file < exporter->files.items + exporter->files.count; file++) {
        if (file->source->table)
            return FAIL_USAGE(error, "export takes whole sets of weights, not --weights NAME=FILE");
        if (file->is_published && has_config(file))
            exporter->origin = file;
    }
    return exporter->origin ||
           FAIL(error, "export takes config.json and the tokenizer from the folder that training started from, so "
                       "give that too: --weights FOLDER --weights FILE");
}

static bool match_origin(Exporter *exporter, Error *error) {
    WeightFiles own = {0};
    for (WeightFile *file = exporter->files.items; file < exporter->files.items + exporter->files.count; file++)
        if (file->source == exporter->origin->source && own.count++ == 0)
            own.items = file;
    WeightsRequest request = {exporter->origin->source, 1, .partial = true};
    if (match_weights(exporter->program, &request, &own, exporter->in_origin, NULL, error))
        return true;
    if (error->cause != ERROR_OUT_OF_MEMORY)
        error_format(error, "%s is not the folder of this model: none of its weights match", request.sources->path);
    return false;
}

static bool refuse_entry(void *context, UNUSED const char *path, Error *error) {
    return FAIL(error, "%s is not empty; name another folder, or add --overwrite", (const char *)context);
}

static bool is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static bool prepare_folder(const Exporter *exporter, Error *error) {
    const ExportRequest *request = exporter->request;
    for (const WeightFile *file = exporter->files.items; file < exporter->files.items + exporter->files.count; file++) {
        char *folder = path_beside(file->path, ".", error);
        bool is_input = folder && !file->source->memory && is_same_file(folder, request->out);
        free(folder);
        if (is_input)
            return FAIL(error, "will not write into %s, which holds the input %s", request->out, file->path);
    }
    return (request->overwrite || visit_matching(request->out, "[!.]*", refuse_entry, (void *)request->out, error)) &&
           make_folders(request->out, error);
}

// A link in the place of the file is replaced, not followed: a folder of Hugging Face's cache holds nothing else.
static char *clear_place(const Exporter *exporter, const char *name, Error *error) {
    const char *out = exporter->request->out;
    char *path = allocate_text(error, "%s%s%s", out, has_suffix(out, "/") ? "" : "/", name);
    struct stat status;
    if (path && lstat(path, &status) == 0 && S_ISLNK(status.st_mode) && !remove_file(path, error)) {
        free(path);
        return NULL;
    }
    return path;
}

static bool copy_file(const char *from, const char *to, Error *error) {
    FILE *source = fopen(from, "re");
    if (!source)
        return FAIL_ERRNO(error, "cannot open %s", from);
    AtomicFile copy = {0};
    char *folder = path_beside(to, ".", error);
    bool ok = folder && make_folders(folder, error) && atomic_file_open(&copy, to, error) &&
              (copy_stream(source, copy.stream) || FAIL_ERRNO(error, "cannot copy %s to %s", from, to)) &&
              atomic_file_commit(&copy, error);
    atomic_file_discard(&copy);
    free(folder);
    fclose(source);
    return ok;
}

// With --overwrite, what an earlier model left under these names would pass for this one's.
static bool copy_companions(const Exporter *exporter, Error *error) {
    bool suits[] = {[FOR_ANY_MODEL] = true,
                    [FOR_GENERATOR] = !exporter->class_name || exporter->program->generation.vocabulary,
                    [FOR_BARE_MODEL] = exports_bare_model(exporter)};
    bool ok = true;
    for (int i = 0; ok && i < COUNT_OF(companions); i++) {
        char *from = path_beside(exporter->origin->path, companions[i].name, error);
        char *to = clear_place(exporter, companions[i].name, error);
        bool is_wanted = from && suits[companions[i].audience] && file_exists(from);
        ok = from && to && (is_wanted ? copy_file(from, to, error) : remove_file(to, error));
        free(from);
        free(to);
    }
    return ok;
}

// config.json comes last, so a folder that has it is whole.
static bool write_folder(const Exporter *exporter, Error *error) {
    char *tensors = clear_place(exporter, "model.safetensors", error);
    char *config = clear_place(exporter, "config.json", error);
    bool ok = tensors && config && export_tensors(exporter, tensors, error) && copy_companions(exporter, error) &&
              export_config(exporter, config, error);
    free(tensors);
    free(config);
    return ok;
}

bool export_folder(const ExportRequest *request, Error *error) {
    const DlcProgram *program = request->program;
    Exporter exporter = {request, program, .matches = allocate(program->state_count, sizeof(Match), error),
                         .in_origin = allocate(program->state_count, sizeof(Match), error),
                         .declared = program->export_config ? json_loads(program->export_config, 0, NULL) : NULL};
    exporter.class_name = json_string_value(json_array_get(json_object_get(exporter.declared, "architectures"), 0));
    bool ok = exporter.matches && exporter.in_origin && weight_files_open(&exporter.files, &request->weights, error) &&
              find_origin(&exporter, error) &&
              match_weights(program, &request->weights, &exporter.files, exporter.matches, request->messages, error) &&
              match_origin(&exporter, error) && prepare_folder(&exporter, error) && write_folder(&exporter, error);
    weight_files_close(&exporter.files);
    json_decref(exporter.declared);
    free(exporter.matches);
    free(exporter.in_origin);
    return ok;
}
