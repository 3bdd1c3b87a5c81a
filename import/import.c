#include "import/import.h"

#include <sys/stat.h>

bool import_model(const ImportRequest *request, UNUSED Text *program, Error *error) {
    struct stat status;
    if (stat(request->path, &status) != 0)
        return FAIL_ERRNO(error, "cannot read %s", request->path);
    if (request->task && !S_ISDIR(status.st_mode))
        return FAIL_USAGE(error, "--task is for a Hugging Face folder, and %s is a file", request->path);
    return FAIL(error, "%s is not a kind of model that dlc imports", request->path);
}
