#include "import/import.h"

#include "import/hub/folder.h"

#include <sys/stat.h>

bool import_model(const ImportRequest *request, Text *program, Error *error) {
    struct stat status;
    if (stat(request->path, &status) != 0)
        return FAIL_ERRNO(error, "cannot read %s", request->path);
    if (S_ISDIR(status.st_mode))
        return import_folder(request, program, error);
    if (request->task || request->no_tokenizer || request->ignored_settings.count)
        return FAIL_USAGE(error, "--task, --no-tokenizer and --ignore are for a folder, and %s is a file",
                          request->path);
    return FAIL(error, "%s is not a kind of model that dlc imports", request->path);
}
