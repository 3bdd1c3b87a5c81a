#include "codegen/llvm/internal.h"
#include "codegen/llvm/processor.h"
#include "common/macros.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Support.h>
#include <llvm-c/Target.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <pthread.h>
#include <string.h>

// Kernels arrive vectorised, so they need only tidying. LLVM's -O2 takes three times as long, and they run no faster.
static const char *const TIDYING =
    "function(sroa,early-cse,instcombine<no-verify-fixpoint>,loop-mssa(licm),simplifycfg)";

static void start_llvm(void) {
    // Indices are emitted so that their outer parts move out of loops, so strength reduction would only take time.
    // The scheduler would load all of a tile's operands first, and spill its accumulators to make room.
    static const char *const options[] = {"dlc", "-disable-lsr", "-enable-misched=false"};
    LLVMParseCommandLineOptions(COUNT_OF(options), options, NULL);
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeX86AsmParser();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
}

CpuModule *cpu_module_create(Arena *arena, const char *cpu, int lanes, const PassOptions *options) {
    const char *tuning;
    const Processor *processor = processor_find(arena, cpu, &tuning);
    if (!processor) {
        report(SEVERITY_ERROR, (Location){0}, "unknown processor '%s'; --cpu takes portable, %s", cpu,
               processor_names(arena));
        return NULL;
    }
    static pthread_once_t started = PTHREAD_ONCE_INIT;
    pthread_once(&started, start_llvm);
    CpuModule *module = NEW(arena, CpuModule);
    *module = (CpuModule){.arena = arena,
                          .context = LLVMContextCreate(),
                          .processor = processor,
                          .name = tuning,
                          .target = cpu_target(lanes ? lanes : processor->lanes, processor->registers),
                          .options = *options,
                          .tables.module = module};
    module->target.has_spare_adders =
        processor_has_spare_adders(processor, tuning) && module->target.lanes == processor->lanes;
    module->llvm = LLVMModuleCreateWithNameInContext("model", module->context);
    LLVMTargetRef target;
    char *error = NULL;
    if (LLVMGetTargetFromTriple(processor->triple, &target, &error))
        INTERNAL_ERROR("%s", error);
    module->machine = LLVMCreateTargetMachine(target, processor->triple, processor->llvm_cpu, "", LLVMCodeGenLevelLess,
                                              LLVMRelocPIC, LLVMCodeModelDefault);
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(module->machine);
    LLVMSetModuleDataLayout(module->llvm, layout);
    LLVMDisposeTargetData(layout);
    LLVMSetTarget(module->llvm, processor->triple);
    return module;
}

void cpu_module_destroy(CpuModule *module) {
    LLVMDisposeTargetMachine(module->machine);
    LLVMDisposeModule(module->llvm);
    LLVMContextDispose(module->context);
}

const Target *cpu_module_target(const CpuModule *module) {
    return &module->target.target;
}

const char *cpu_module_cpu_name(const CpuModule *module) {
    return module->processor->name;
}

const char *cpu_module_triple(const CpuModule *module) {
    return module->processor->triple;
}

bool cpu_module_has_feature(const CpuModule *module, const char *feature) {
    return strstr(module->processor->features, arena_format(module->arena, ",%s,", feature)) != NULL;
}

Tables *cpu_module_tables(CpuModule *module) {
    return &module->tables;
}

int64_t cpu_module_scratch_bytes(const CpuModule *module) {
    return module->scratch_bytes;
}

void cpu_module_export(CpuModule *module, const char *symbol, const void *structs, size_t size) {
    LLVMValueRef global = table_global(&module->tables, structs, size);
    LLVMSetValueName2(global, symbol, strlen(symbol));
    LLVMSetLinkage(global, LLVMExternalLinkage);
    LLVMSetVisibility(global, LLVMHiddenVisibility);
}

void cpu_module_adopt(const CpuModule *module, LLVMValueRef function) {
    LLVMAddTargetDependentFunctionAttr(function, "tune-cpu", module->name);
    LLVMAddTargetDependentFunctionAttr(function, "prefer-vector-width", "512");
    LLVMAddTargetDependentFunctionAttr(function, "min-legal-vector-width", "512");
    unsigned no_unwind = LLVMGetEnumAttributeKindForName("nounwind", strlen("nounwind"));
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                            LLVMCreateEnumAttribute(module->context, no_unwind, 0));
}

static void optimize(CpuModule *module) {
    char *flaw = NULL;
    if (LLVMVerifyModule(module->llvm, LLVMReturnStatusAction, &flaw))
        INTERNAL_ERROR("invalid LLVM IR: %s", flaw);
    LLVMDisposeMessage(flaw);
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef error =
        LLVMRunPasses(module->llvm, module->options.optimize ? TIDYING : "function(sroa)", module->machine, options);
    LLVMDisposePassBuilderOptions(options);
    if (error)
        INTERNAL_ERROR("%s", LLVMGetErrorMessage(error));
}

void cpu_module_emit(CpuModule *module, CpuOutput output, Text *out) {
    optimize(module);
    if (output == CPU_OUTPUT_IR) {
        char *text = LLVMPrintModuleToString(module->llvm);
        text_append(out, text, strlen(text));
        LLVMDisposeMessage(text);
        return;
    }
    char *error = NULL;
    LLVMMemoryBufferRef buffer;
    LLVMCodeGenFileType type = output == CPU_OUTPUT_OBJECT ? LLVMObjectFile : LLVMAssemblyFile;
    if (LLVMTargetMachineEmitToMemoryBuffer(module->machine, module->llvm, type, &error, &buffer))
        INTERNAL_ERROR("%s", error);
    text_append(out, LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
    LLVMDisposeMemoryBuffer(buffer);
}
