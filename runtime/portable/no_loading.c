// `dlc --static` links these in place of glibc's, which would load code that was built for the machine's own glibc.
#include "common/base/error.h"

#include <errno.h>
#include <iconv.h>

void *__wrap_dlopen(UNUSED const char *path, UNUSED int flags) {
    return NULL;
}

iconv_t __wrap_iconv_open(UNUSED const char *to, UNUSED const char *from) {
    errno = ENOSYS;
    return (iconv_t)-1;
}
