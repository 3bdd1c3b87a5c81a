#include "import/import.h"

#include "common/base/file.h"
#include "import/graph/graph_import.h"
#include "import/hub/folder.h"
#include "import/onnx/onnx.h"
#include "import/pt2/pt2.h"

#include <sys/stat.h>

bool import_model(const ImportRequest *request, Text *program, Error *error) {
    struct stat status;
    if (stat(request->path, &status) != 0)
        return FAIL_ERRNO(error, "cannot read %s", request->path);
    if (request->training_graph && !has_suffix(request->path, ".pt2"))
        return FAIL_USAGE(error, "--training-graph is for a .pt2 file, and %s is none", request->path);
    if (S_ISDIR(status.st_mode))
        return import_folder(request, program, error);
    if (request->task || request->no_tokenizer || request->ignored_settings.count)
        return FAIL_USAGE(error, "--task, --no-tokenizer and --ignore are for a folder, and %s is a file",
                          request->path);
    if (has_suffix(request->path, ".pt2"))
        return import_graph(request, pt2_read, program, error);
    if (has_suffix(request->path, ".onnx"))
        return import_graph(request, onnx_read, program, error);
    return FAIL(error, "%s is not a kind of model that dlc imports: a folder, a .pt2 file or an .onnx file",
                request->path);
}
