// `curves`: lays runs side by side on one page. It reads only their logs, so they may be any model's, and still going.
#include <stdlib.h>

#include "common/base/file.h"
#include "runtime/commands/commands.h"
#include "runtime/run/curves_page.h"
#include "runtime/run/log.h"

// A run is named by its folder, or by its log.
static bool read_run(const Arguments *arguments, Curves *run, Error *error) {
    struct stat status;
    bool is_folder = stat(run->name, &status) == 0 && S_ISDIR(status.st_mode);
    char *path = allocate_text(error, "%s%s", run->name, is_folder ? "/log.jsonl" : "");
    bool ok = path &&
              (!file_set_find_path(&arguments->data_options.files.replaced, path) ||
               FAIL(error, "will not write %s, which is a log that is being read", arguments->out)) &&
              log_read_curves(path, run, error);
    free(path);
    return ok;
}

bool command_curves(const Arguments *arguments, Error *error) {
    int count = arguments->runs.count;
    Curves *runs = allocate(count, sizeof *runs, error);
    if (!runs)
        return false;
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        runs[i].name = arguments->runs.items[i];
        ok = read_run(arguments, &runs[i], error);
    }
    CurvesPage page = {.title = count == 1 ? runs[0].name : "Runs side by side", .runs = runs, .run_count = count};
    ok = ok && curves_page_write(&page, arguments->out, error);
    if (ok)
        note(stderr, "wrote the curves of %d run%s to %s", count, count == 1 ? "" : "s", arguments->out);
    for (int i = 0; i < count; i++)
        curves_free(&runs[i]);
    free(runs);
    return ok;
}
