#include "codegen/llvm/processor.h"

#include "common/macros.h"
#include "support/text.h"

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>
#include <stdbool.h>
#include <string.h>

#define X86 "x86_64-pc-linux-gnu"
#define V1 ",sse,sse2,"
#define V2 V1 "sse3,ssse3,sse4.1,sse4.2,popcnt,cx16,"
#define V3 V2 "avx,avx2,bmi,bmi2,f16c,fma,lzcnt,movbe,"
#define V4 V3 "avx512f,avx512bw,avx512cd,avx512dq,avx512vl,"

enum { BASELINE, LEVEL_2, LEVEL_3, LEVEL_4, AARCH64 };

static const Processor processors[] = {
    [BASELINE] = {"x86-64", X86, "x86-64", V1, 4, 16},
    [LEVEL_2] = {"x86-64-v2", X86, "x86-64-v2", V2, 4, 16},
    [LEVEL_3] = {"x86-64-v3", X86, "x86-64-v3", V3, 8, 16},
    [LEVEL_4] = {"x86-64-v4", X86, "x86-64-v4", V4, 16, 32},
    [AARCH64] = {"aarch64", "aarch64-unknown-linux-gnu", "generic", ",neon,", 4, 32},
};

static const struct {
    const char *name;
    int level;
} models[] = {
    {"nehalem", LEVEL_2},        {"sandybridge", LEVEL_2},   {"ivybridge", LEVEL_2},      {"haswell", LEVEL_3},
    {"broadwell", LEVEL_3},      {"skylake", LEVEL_3},       {"alderlake", LEVEL_3},      {"raptorlake", LEVEL_3},
    {"skylake-avx512", LEVEL_4}, {"cascadelake", LEVEL_4},   {"icelake-server", LEVEL_4}, {"sapphirerapids", LEVEL_4},
    {"emeraldrapids", LEVEL_4},  {"graniterapids", LEVEL_4}, {"znver1", LEVEL_3},         {"znver2", LEVEL_3},
    {"znver3", LEVEL_3},         {"znver4", LEVEL_4},        {"znver5", LEVEL_4},
};

// `offered` is like "+avx,-avx512f,".
static bool offers_all(Arena *arena, const char *offered, const char *features) {
    for (const char *at = features + 1; *at; at += strcspn(at, ",") + 1)
        if (!strstr(offered, arena_format(arena, "+%.*s,", (int)strcspn(at, ","), at)))
            return false;
    return true;
}

static const char *adopt_message(Arena *arena, char *message, const char *suffix) {
    const char *copy = arena_format(arena, "%s%s", message, suffix);
    LLVMDisposeMessage(message);
    return copy;
}

static const Processor *host_processor(Arena *arena, const char **tuning) {
    *tuning = adopt_message(arena, LLVMGetHostCPUName(), "");
    if (strncmp(adopt_message(arena, LLVMGetDefaultTargetTriple(), ""), "aarch64", strlen("aarch64")) == 0)
        return &processors[AARCH64];
    const char *offered = adopt_message(arena, LLVMGetHostCPUFeatures(), ",");
    int level = LEVEL_4;
    while (level > BASELINE && !offers_all(arena, offered, processors[level].features))
        level--;
    return &processors[level];
}

const Processor *processor_find(Arena *arena, const char *name, const char **tuning) {
    if (strcmp(name, "native") == 0)
        return host_processor(arena, tuning);
    *tuning = "generic";
    for (int i = 0; i < COUNT_OF(processors); i++)
        if (strcmp(name, processors[i].name) == 0)
            return &processors[i];
    *tuning = name;
    for (int i = 0; i < COUNT_OF(models); i++)
        if (strcmp(name, models[i].name) == 0)
            return &processors[models[i].level];
    return NULL;
}

bool processor_has_spare_adders(const Processor *processor, const char *tuning) {
    return (processor == &processors[LEVEL_3] && strcmp(tuning, "znver3") == 0) ||
           (processor == &processors[LEVEL_4] && strcmp(tuning, "znver5") == 0);
}

const char *processor_names(Arena *arena) {
    Text text = {.arena = arena};
    text_printf(&text, "native");
    for (int i = 0; i < COUNT_OF(processors); i++)
        text_printf(&text, ", %s", processors[i].name);
    for (int i = 0; i < COUNT_OF(models); i++)
        text_printf(&text, ", %s", models[i].name);
    return text.bytes;
}
