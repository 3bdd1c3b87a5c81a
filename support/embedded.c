#include "support/embedded.h"

#include <string.h>

const EmbeddedFile *embedded_file(const EmbeddedFile *files, const char *name) {
    while (files->name && strcmp(files->name, name) != 0)
        files++;
    return files->name ? files : NULL;
}
