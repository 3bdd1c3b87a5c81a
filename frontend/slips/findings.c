#include "frontend/slips/findings.h"

#include <stdarg.h>

Slips *slips_create(Arena *arena) {
    Slips *slips = NEW(arena, Slips);
    slips->arena = arena;
    return slips;
}

void slips_warn(Evaluator *ev, Location at, const char *format, ...) {
    void **warned = map_slot(ev->slips->arena, &ev->slips->warned, &at, sizeof at);
    if (*warned || ev->is_rehearsal)
        return;
    *warned = ev->slips;
    va_list arguments;
    va_start(arguments, format);
    vreport(SEVERITY_WARNING, at, format, arguments);
    va_end(arguments);
}

unsigned slips_ancestry(Evaluator *ev, const Node *node) {
    Slips *slips = ev->slips;
    while (slips->ancestries.count <= node->id) {
        const Node *next = ev->graph->nodes.items[slips->ancestries.count];
        unsigned char ancestry = (next->op == OP_INPUT ? FROM_INPUTS : 0) | (next->op == OP_STATE ? FROM_WEIGHTS : 0);
        for (int i = 0; i < next->operand_count; i++)
            ancestry |= slips->ancestries.items[next->operands[i]->id];
        vec_push(slips->arena, &slips->ancestries, ancestry);
    }
    return slips->ancestries.items[node->id];
}

const Node *slips_unjoined(const Node *node) {
    return node->op == OP_JOIN ? node->operands[0] : node;
}

bool slips_in_loop(const Evaluator *ev) {
    for (const Frame *frame = ev->frame; frame; frame = frame->outer)
        if (!frame->callee)
            return true;
    return false;
}

void slips_end_run(Evaluator *ev) {
    slips_report_crossings(ev);
    ev->slips->crossings.count = 0;
    ev->slips->ancestries.count = 0;
}

void slips_finish(Evaluator *training) {
    slips_report_rebindings(training);
    slips_report_stray_settings(training);
}
