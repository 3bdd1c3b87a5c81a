#include "import/shared/request.h"

#include "common/base/file.h"

bool import_move_aside(Arena *arena, const char *path, Error *error) {
    const char *backup = path;
    for (int number = 1; file_exists(backup); number++)
        backup = arena_format(arena, "%s.~%d~", path, number);
    if (!move_file(path, backup, error))
        return false;
    note(stderr, "the earlier %s is kept as %s", path, backup);
    return true;
}
