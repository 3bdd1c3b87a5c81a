#include "runtime/session/partials.h"

#include <math.h>

#include "common/macros.h"

static int64_t combine_integers(DlcGathering how, int64_t total, int64_t value) {
    if (how == DLC_GATHER_SUM)
        return (int64_t)((uint64_t)total + (uint64_t)value);
    return how == DLC_GATHER_MAX ? MAX(total, value) : MIN(total, value);
}

static double combine_reals(DlcGathering how, double total, double value) {
    if (how == DLC_GATHER_SUM || how == DLC_GATHER_MEAN || isnan(total) || isnan(value))
        return total + value;
    return how == DLC_GATHER_MAX ? MAX(total, value) : MIN(total, value);
}

void combine_partial(const DlcPartial *partial, int64_t count, const void *value, double weight, bool is_first,
                     void *total) {
    for (int64_t i = 0; i < count; i++) {
        if (partial->tensor.type == DLC_I64) {
            int64_t *sum = (int64_t *)total + i, next = ((const int64_t *)value)[i];
            *sum = is_first ? next : combine_integers(partial->gathering, *sum, next);
        } else {
            double *sum = (double *)total + i, next = weight * ((const double *)value)[i];
            *sum = is_first ? next : combine_reals(partial->gathering, *sum, next);
        }
    }
}
