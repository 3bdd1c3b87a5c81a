#include "runtime/commands/notices.h"

#include <stdio.h>

#include "runtime/data/images/image_support.h"
#include "runtime/text/patterns.h"

// cmake/Licenses.cmake makes the texts.
extern const char dlc_common_notices[];

// A weak reference links nothing in, so each of these is NULL unless the executable has that part for another reason.
#pragma weak dlc_image_support
#pragma weak dlc_pattern_code
extern const char dlc_glibc_notices[] __attribute__((weak)); // dlc --static asks the linker for it

void print_notices(void) {
    puts("This executable contains parts of the libraries below. Whoever distributes it must pass their notices on.");
    if (&dlc_image_support)
        puts("It is based in part on the work of the Independent JPEG Group.");
    fputs(dlc_common_notices, stdout);
    if (&dlc_image_support)
        fputs(dlc_image_support.notices, stdout);
    if (&dlc_pattern_code)
        fputs(dlc_pattern_code.notices, stdout);
    if (dlc_glibc_notices)
        fputs(dlc_glibc_notices, stdout);
}
