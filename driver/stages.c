#include "driver/stages.h"

#include "codegen/cpu/target.h"
#include "codegen/cuda/cuda.h"
#include "common/macros.h"

#include <string.h>

typedef struct {
    const char *name;
    DumpKind kind;
} DumpStage;

static const DumpStage before_passes[] = {{"syntax", DUMP_SYNTAX}};
static const DumpStage after_passes[] = {
    {"llvm", DUMP_LLVM}, {"asm", DUMP_ASSEMBLY}, {"cuda", DUMP_GPU}, {"ptx", DUMP_GPU}, {"registers", DUMP_GPU}};

static DumpStage stage_at(int number) {
    if (number < COUNT_OF(before_passes))
        return before_passes[number];
    number -= COUNT_OF(before_passes);
    for (int pass = 0; pipeline_stage(cpu_passes, pass); pass++, number--)
        if (number == 0)
            return (DumpStage){pipeline_stage(cpu_passes, pass),
                               pipeline_stage_needs_gpu(pipeline_stage(cpu_passes, pass)) ? DUMP_GPU : DUMP_PASS};
    for (const TargetPass *pass = gpu_passes; pass->stage; pass++, number--)
        if (number == 0)
            return (DumpStage){pass->stage, DUMP_GPU};
    return number < COUNT_OF(after_passes) ? after_passes[number] : (DumpStage){0};
}

const char *stage_name(int number) {
    return stage_at(number).name;
}

DumpKind stage_kind(const char *name) {
    for (int number = 0; name && stage_name(number); number++)
        if (!strcmp(name, stage_name(number)))
            return stage_at(number).kind;
    return DUMP_NONE;
}
