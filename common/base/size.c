#include "common/base/size.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

bool parse_size(const char *text, int64_t *bytes) {
    static const char UNITS[] = "KMGT";
    char *end;
    double amount = strtod(text, &end);
    if (end != text + strspn(text, "0123456789."))
        return false;
    const char *unit = *end ? strchr(UNITS, toupper((unsigned char)*end)) : NULL;
    if (unit) {
        amount *= (double)(INT64_C(1) << (10 * (unit - UNITS + 1)));
        end += strcasecmp(end + 1, "iB") == 0 ? 2 : 1;
    }
    if ((*end && strcasecmp(end, "B") != 0) || !(amount >= 1 && amount < 0x1p60))
        return false;
    *bytes = (int64_t)amount;
    return true;
}
