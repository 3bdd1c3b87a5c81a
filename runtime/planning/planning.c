#include "runtime/planning/planning.h"

#include "runtime/planning/shortage.h"
#include "runtime/planning/sizing.h"

bool session_plan(Session *session, Workload workload, Error *error) {
    session->workload = workload;
    plan_free(&session->plan);
    if (!plan_workload(session, &workload, &session->plan, error) ||
        !agree_on_plan(session, &workload, &session->plan, error))
        return false;
    session->rows = session->plan.request.rows;
    session->is_split = session->rows < unsplit_rows(session, &workload);
    return check_fits(session, &workload, &session->plan, error);
}
