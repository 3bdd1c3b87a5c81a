// The passes follow a target's description: what it claims becomes a call, and it decides on epilogues.
#include "codegen/cpu/target.h"
#include "frontend/frontend.h"
#include "tests/unit/check.h"

#include <string.h>

static const char PROGRAM[] = "input x: f32[batch, 4, 6, 6]\n"
                              "conv = Conv2d(4, 8, 3)\n"
                              "hidden = Linear(128, 16)\n"
                              "head = Linear(16, 10)\n"
                              "output y = softmax(head(relu(hidden(flatten(conv(x), 1)))), -1)\n";

enum { SCRATCH_BYTES = 1234 };

static bool claims_softmax_and_conv(const Node *node) {
    return node->op == OP_SOFTMAX || node->op == OP_CONV;
}

static Dim some_scratch(const Node *node) {
    return dim_of(node->op == OP_CONV ? SCRATCH_BYTES : 0);
}

static const char *refuse_all(const Epilogue *epilogue) {
    (void)epilogue;
    return "not here";
}

static const Schedule *prediction(Model *model, const Target *target) {
    Compilation *compilation = pipeline_lower(model, target, &(PassOptions){.optimize = true});
    CHECK(compilation);
    FOR_EACH (entry, compilation->entries.list)
        if (entry->task == DLC_TASK_PREDICT)
            return entry->schedule;
    return NULL;
}

static const Launch *find_call(const Schedule *schedule, Op op) {
    FOR_EACH (launch, schedule->launches)
        if (launch->kernel->kind == KERNEL_CALL && launch->kernel->call->op == op)
            return launch;
    return NULL;
}

static int count_epilogues(const Schedule *schedule) {
    int count = 0;
    FOR_EACH (launch, schedule->launches)
        count += launch->kernel->kind == KERNEL_CONTRACTION && launch->nodes.count > 1;
    return count;
}

static void test_claims(Model *model, CpuTarget cpu) {
    cpu.target.claims = claims_softmax_and_conv;
    cpu.target.call_scratch_bytes = some_scratch;
    const Schedule *schedule = prediction(model, &cpu.target);
    const Launch *softmax = find_call(schedule, OP_SOFTMAX), *conv = find_call(schedule, OP_CONV);
    CHECK(softmax && softmax->nodes.count == 1 && softmax->kernel->arguments.count == 2);
    CHECK(conv && conv->nodes.count == 1 && conv->kernel->arguments.count == 4);
    CHECK(dim_is(schedule->buffers.items[conv->bindings[3].buffer].bytes, SCRATCH_BYTES));

    Text text = {.arena = model->arena};
    kernel_print(&text, conv->kernel);
    CHECK(strstr(text_string(&text),
                 "p2 = conv of p0: f32[batch, 4, 6, 6], p1: f32[8, 4, 3, 3], to f32[batch, 8, 4, 4]"));
}

// Another target's claims on the same model leave no trace.
static void test_no_claims(Model *model, CpuTarget cpu) {
    const Schedule *schedule = prediction(model, &cpu.target);
    CHECK(!find_call(schedule, OP_SOFTMAX) && !find_call(schedule, OP_CONV));
}

static void test_epilogues(Model *model, CpuTarget cpu) {
    CHECK(count_epilogues(prediction(model, &cpu.target)) > 0);
    cpu.target.refuse_epilogue = refuse_all;
    CHECK(count_epilogues(prediction(model, &cpu.target)) == 0);
}

int main(void) {
    Arena *arena = arena_create();
    Model *model = frontend_load_text(arena, "model.dl", PROGRAM, strlen(PROGRAM), &(FrontendOptions){0});
    CHECK(model && pipeline_prepare(model, &(PassOptions){.optimize = true}));
    CpuTarget cpu = cpu_target(8, 16);
    test_claims(model, cpu);
    test_no_claims(model, cpu);
    test_claims(model, cpu);
    test_epilogues(model, cpu);
    arena_destroy(arena);
    return 0;
}
