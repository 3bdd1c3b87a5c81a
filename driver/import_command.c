#include "driver/import_command.h"

#include "common/base/command_line.h"
#include "common/base/file.h"
#include "frontend/sources/text_files.h"
#include "import/import.h"

#include <string.h>
#include <sys/stat.h>

#define USAGE "usage: dlc import FOLDER|FILE.pt2|FILE.onnx -o MODEL.dl [OPTION]..."

typedef struct {
    ImportRequest request;
    bool help;
} ImportOptions;

static bool ignore_setting(const Option *option, char *key, void *settings, Error *error) {
    ImportRequest *request = &((ImportOptions *)settings)->request;
    return option_set_text(option, key, &request->ignored_settings.items[request->ignored_settings.count++], error);
}

static const Option table[] = {
    {"-o", "FILE", "write the program here", .set = option_set_text, .field = offsetof(ImportOptions, request.output)},
    {"--training-graph", "FILE", "for a .pt2 file: the same model, exported in training mode", .set = option_set_text,
     .field = offsetof(ImportOptions, request.training_graph)},
    {"--task", "TASK", "for a folder: language-model, classification, tagging or embedding", .set = option_set_text,
     .field = offsetof(ImportOptions, request.task)},
    {"--no-tokenizer", NULL, "for a folder: read the tokens' numbers instead of text", .set = option_set_switch,
     .field = offsetof(ImportOptions, request.no_tokenizer)},
    {"--ignore", "KEY", "for a folder: leave out a setting of config.json; may repeat", .set = ignore_setting},
    {"--help", NULL, "print this text", .set = option_set_switch, .field = offsetof(ImportOptions, help)},
    {"-h", NULL, NULL, .set = option_set_switch, .field = offsetof(ImportOptions, help)},
    {0},
};

static void print_help(void) {
    enum { NAME_WIDTH = 23 };
    puts(USAGE "\n\nWrites a program for a Hugging Face folder, an exported PyTorch model or an ONNX file.\n");
    for (const Option *option = table; option->help; option++)
        printf("  %s %-*s%s\n", option->name, NAME_WIDTH - (int)strlen(option->name),
               option->value ? option->value : "", option->help);
}

static bool is_regular_file(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

bool is_import_command(int count, char **words) {
    return count > 1 && strcmp(words[1], "import") == 0 && !is_regular_file(words[1]);
}

static bool take_model(const char *word, void *settings, Error *error) {
    ImportRequest *request = &((ImportOptions *)settings)->request;
    if (request->path)
        return FAIL(error, "dlc imports one model, but was given '%s' and '%s'", request->path, word);
    request->path = word;
    return true;
}

static bool check_request(const ImportRequest *request, Error *error) {
    if (!request->path)
        return FAIL_USAGE(error, "no model was given");
    if (!request->output)
        return FAIL_USAGE(error, "say where the program goes, with -o MODEL.dl");
    return has_suffix(request->output, ".dl") ||
           FAIL_USAGE(error, "the program's name must end in .dl, and %s does not", request->output);
}

// A program that is there already may have been edited.
static bool keep_earlier_program(const char *path, const Text *program, Error *error) {
    Text earlier = {.arena = program->arena};
    if (!is_regular_file(path) ||
        (!text_file_read(path, &earlier) && strcmp(text_string(&earlier), text_string(program)) == 0))
        return true;
    return import_move_aside(program->arena, path, error);
}

static bool import_and_write(Arena *arena, const ImportRequest *request, Error *error) {
    AtomicFile file = {0};
    Text program = {.arena = arena};
    bool ok = atomic_file_open(&file, request->output, error) && import_model(request, &program, error);
    if (ok)
        fputs(text_string(&program), file.stream);
    ok = ok && keep_earlier_program(request->output, &program, error) && atomic_file_commit(&file, error);
    atomic_file_discard(&file);
    return ok;
}

int run_import_command(Arena *arena, int count, char **words) {
    ImportOptions options = {.request.messages = stderr};
    options.request.ignored_settings.items = NEW_ARRAY(arena, const char *, count);
    CommandLine line = {&(OptionTable){table, &options}, 1, "unknown option '%s'", .take_operand = take_model};
    Error error = {0};
    bool ok = command_line_parse(&line, count, words, &error);
    if (ok && options.help)
        print_help();
    else
        ok = ok && check_request(&options.request, &error) && import_and_write(arena, &options.request, &error);
    if (ok)
        return 0;
    report(SEVERITY_ERROR, (Location){0}, "%s", error.message);
    if (error.cause == ERROR_USAGE)
        fputs(USAGE "\n", stderr);
    return error_status(&error);
}
