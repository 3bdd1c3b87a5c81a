// An executable always has the locale "C". In a library, the process is its caller's, who may have set one in which
// strtod and printf use a decimal comma. So each thread on which a library reads or writes numbers takes "C" meanwhile.
#pragma once

#include <locale.h>

// Gives the thread's earlier locale, for uselocale. glibc has a constant for "C", so nothing can fail or needs freeing.
static inline locale_t use_c_locale(void) {
    return uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
}
