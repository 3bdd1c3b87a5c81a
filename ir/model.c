#include "ir/model.h"

#include <string.h>

const char *phase_name(DlcPhaseId phase) {
    static const char *const names[DLC_PHASE_COUNT] = {
        [DLC_PHASE_INIT] = "init",
        [DLC_PHASE_TRAIN] = "train",
        [DLC_PHASE_EVAL] = "eval",
        [DLC_PHASE_VALIDATE] = "validate",
        [DLC_PHASE_PREDICT] = "predict",
        [DLC_PHASE_METRICS] = "metrics",
        [DLC_PHASE_TOTAL] = "total",
        [DLC_PHASE_ACCUMULATE] = "accumulate",
        [DLC_PHASE_UPDATE] = "update",
        [DLC_PHASE_SPARSE_ACCUMULATE] = "sparse accumulate",
        [DLC_PHASE_SPARSE_UPDATE] = "sparse update",
        [DLC_PHASE_SHARD] = "shard",
    };
    return names[phase];
}

bool phase_trains(DlcPhaseId phase) {
    return phase == DLC_PHASE_TRAIN || (phase >= DLC_PHASE_TOTAL && phase <= DLC_PHASE_SHARD);
}

static bool same_text(const char *a, const char *b) {
    return a == b || (a && b && strcmp(a, b) == 0);
}

int model_add_site(Model *model, Site site) {
    FOR_EACH (known, model->sites)
        if (known->at.file == site.at.file && known->at.line == site.at.line && known->kind == site.kind &&
            same_text(known->before, site.before) && same_text(known->after, site.after))
            return (int)(known - model->sites.items);
    vec_push(model->arena, &model->sites, site);
    return model->sites.count - 1;
}
