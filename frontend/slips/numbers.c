// Numbers that are exact in the 64 bits of compile time, and become something else beside a tensor.
#include "frontend/slips/findings.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

static void check_integer(Evaluator *ev, int64_t integer) {
    int32_t wrapped = (int32_t)(uint32_t)integer;
    if (wrapped != integer)
        slips_warn(ev, ev->graph->origin.at,
                   "%" PRId64 " does not fit in i32, and wraps to %" PRId32 "; convert the tensor with f32(), "
                   "or write %" PRId32 " if wrapping is meant",
                   integer, wrapped, wrapped);
}

// A series may fade to nothing, and a metric is computed in 64 bits.
static void check_real(Evaluator *ev, double real) {
    if (ev->metric || !isfinite(real) || real == 0)
        return;
    if (isinf((float)real))
        slips_warn(ev, ev->graph->origin.at, "%g is infinite in f32, which ends at %.2g; write `inf` if that is meant",
                   real, FLT_MAX);
    else if (fabs(real) < FLT_MIN && !slips_in_loop(ev))
        slips_warn(ev, ev->graph->origin.at, "%g is 0 in f32; use a number of at least %.2g", real, FLT_MIN);
}

void slips_see_number(Evaluator *ev, Value number, Type type) {
    if (type == TYPE_I32 && number.kind == VALUE_INT)
        check_integer(ev, number.integer);
    else if (type == TYPE_F32 && number.kind == VALUE_FLOAT)
        check_real(ev, number.real);
}
