#include "ir/model.h"

#include "ir/build.h"

#include <string.h>

Node *model_read_state(const Model *model, Graph *graph, int state) {
    const Declaration *tensor = &model->states.items[state].tensor;
    return graph_leaf(graph, OP_STATE, tensor->type, tensor->shape, state);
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
