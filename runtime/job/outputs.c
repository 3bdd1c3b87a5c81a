#include "runtime/job/outputs.h"

#include "common/macros.h"
#include "runtime/data/writers/predictions.h"
#include "runtime/images/drawing/row_images.h"
#include "runtime/run/folder.h"

static bool list_run(const char *path, FileSet *files, Error *error) {
    RunFolder folder;
    bool ok = folder_name(&folder, path, error) && folder_list_files(&folder, files, error);
    folder_close(&folder);
    return ok;
}

static bool list_predictions(const Arguments *arguments, FileSet *files, Error *error) {
    const DataOptions *options = &arguments->data_options;
    const char *path = predictions_are_piped(arguments->out) ? "/dev/stdout" : arguments->out;
    return (!path || file_set_add(files, path, error)) &&
           (!options->draw || file_set_add_matching(files, setting_folder(options->draw), "+([0-9])-*.png", error));
}

bool list_replaced_files(const Arguments *arguments, FileSet *files, Error *error) {
    if ((arguments->command == COMMAND_FIT && !list_run(arguments->out, files, error)) ||
        (HAS_BIT(FOR_PREDICT | FOR_GENERATE, arguments->command) && !list_predictions(arguments, files, error)) ||
        (arguments->command == COMMAND_CURVES && !file_set_add(files, arguments->out, error)))
        return false;
    const char *executable = file_set_find_path(files, "/proc/self/exe");
    return !executable || FAIL(error, "will not write %s, which is this executable", executable);
}
