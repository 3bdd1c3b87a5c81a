#include "runtime/commands/fit/rates.h"

#include <stdlib.h>

static bool open_rates(Rates *rates, Error *error) {
    const Session *session = &rates->view;
    const DlcProgram *program = session->program;
    if (!(rates->values = allocate(program->rate_count, sizeof(double), error)))
        return false;
    for (int64_t i = 0; i < program->rate_count; i++)
        rates->values[i] = program->rates[i].value;
    return dlc_main_entry(&program->cpu, DLC_TASK_RATES) == DLC_NO_ENTRY ||
           gathering_open(&rates->gathering, session, DLC_TASK_RATES, session->workload.batch_size, &session->sizes,
                          error);
}

bool rates_update(Rates *rates, const Session *session, Error *error) {
    Gathering *gathering = &rates->gathering;
    rates->view = *session;
    rates->view.step--;
    if (!rates->values && !open_rates(rates, error))
        return false;
    if (!gathering->entry)
        return true;
    gathering->rows_added = gathering->rows;
    if (!gathering_run(gathering, error))
        return false;
    const DlcEntry *entry = gathering->entry;
    for (const DlcResult *result = entry->results; result < entry->results + entry->result_count; result++)
        rates->values[result->index] = *(const float *)gathering->addresses[result->buffer];
    return true;
}

void rates_close(Rates *rates) {
    gathering_close(&rates->gathering);
    free(rates->values);
}
