#include "runtime/processor/processor.h"

#include <string.h>

#ifdef __x86_64__
#include <cpuid.h>

enum { EAX, EBX, ECX, EDX };
enum { STATE_NONE = 0, STATE_AVX = 0x06, STATE_AVX512 = 0xE6 }; // bits of XCR0

typedef struct {
    const char *name;
    unsigned leaf, word, bit, state;
} Feature;

static const Feature features[] = {
#define FEATURE(...) {__VA_ARGS__},
#include "common/abi/features.def"
};

static unsigned saved_state(void) {
    unsigned eax, ebx, ecx, edx;
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !(ecx & bit_OSXSAVE))
        return 0;
    __asm__ volatile("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
    return eax;
}

static bool is_present(const Feature *feature) {
    unsigned words[4];
    return __get_cpuid_count(feature->leaf, 0, &words[EAX], &words[EBX], &words[ECX], &words[EDX]) &&
           (words[feature->word] >> feature->bit & 1);
}

static bool lists(const char *list, const char *name) {
    size_t length = strlen(name);
    for (const char *at = strstr(list, name); at; at = strstr(at + length, name))
        if ((at == list || at[-1] == ',') && (at[length] == ',' || !at[length]))
            return true;
    return false;
}

static bool can_run(const DlcProgram *code, Error *error) {
    unsigned state = saved_state();
    int missing = 0;
    for (const Feature *feature = features; feature < features + sizeof features / sizeof *features; feature++) {
        if (!lists(code->cpu_features, feature->name) || (!(feature->state & ~state) && is_present(feature)))
            continue;
        if (missing++)
            error_append(error, ", %s", feature->name);
        else
            error_format(error, "this file was compiled for %s, and this processor lacks %s", code->cpu_name,
                         feature->name);
    }
    if (missing)
        error_append(error, ". Compile the model again with --cpu portable, or on this machine");
    return !missing;
}
#else
// The one other target, AArch64, uses no optional extension.
static bool can_run(const DlcProgram *code, Error *error) {
    (void)code;
    (void)error;
    return true;
}
#endif

// Under --cpu portable, dlc_program is for the baseline, and these two leave out the GPU code and the weights.
extern const DlcProgram dlc_program_v3 __attribute__((weak)), dlc_program_v4 __attribute__((weak));

static const DlcProgram *const upgrades[] = {&dlc_program_v3, &dlc_program_v4};
enum { UPGRADE_COUNT = sizeof upgrades / sizeof *upgrades };

bool processor_select(DlcProgram *program, Error *error) {
    *program = dlc_program;
    if (!can_run(program, error))
        return false;
    for (int i = 0; i < UPGRADE_COUNT; i++) {
        const DlcProgram *upgrade = upgrades[i];
        Error ignored;
        if (!upgrade || !can_run(upgrade, &ignored))
            continue;
        program->cpu = upgrade->cpu;
        program->cpu_name = upgrade->cpu_name;
        program->cpu_features = upgrade->cpu_features;
        // The host's share of a GPU run keeps the baseline's kernels.
        if (upgrade->thread_scratch_bytes > program->thread_scratch_bytes)
            program->thread_scratch_bytes = upgrade->thread_scratch_bytes;
    }
    return true;
}

Description processor_targets(void) {
    Description names;
    int length = snprintf(names.text, sizeof names.text, "%s", dlc_program.cpu_name);
    for (int i = 0; i < UPGRADE_COUNT; i++)
        if (upgrades[i])
            length += snprintf(names.text + length, sizeof names.text - length, ", %s", upgrades[i]->cpu_name);
    return names;
}
