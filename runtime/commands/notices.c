#include "runtime/commands/notices.h"

#include "runtime/data/images/image_support.h"
#include "runtime/text/patterns.h"

// cmake/Licenses.cmake makes the texts.
extern const char dlc_common_notices[];

// A weak reference links nothing in, so each of these is NULL unless the file has that part for another reason.
#pragma weak dlc_image_support
#pragma weak dlc_pattern_code
extern const char dlc_glibc_notices[] __attribute__((weak)); // dlc --static asks the linker for it

void print_notices(FILE *out, const char *kind) {
    fprintf(out, "This %s contains parts of the libraries below. Whoever distributes it must pass their notices on.\n",
            kind);
    if (&dlc_image_support)
        fputs("It is based in part on the work of the Independent JPEG Group.\n", out);
    fputs(dlc_common_notices, out);
    if (&dlc_image_support)
        fputs(dlc_image_support.notices, out);
    if (&dlc_pattern_code)
        fputs(dlc_pattern_code.notices, out);
    if (dlc_glibc_notices)
        fputs(dlc_glibc_notices, out);
}
