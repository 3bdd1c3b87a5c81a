// What the files of the CPU back end share.
#pragma once

#include "codegen/cpu/target.h"
#include "codegen/llvm/module.h"

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>

struct Tables {
    CpuModule *module;
    VEC(LLVMValueRef) handles;
    Map strings;
};

struct CpuModule {
    Arena *arena;
    LLVMContextRef context;
    LLVMModuleRef llvm;
    LLVMTargetMachineRef machine;
    const struct Processor *processor;
    const char *name; // of the processor to tune for
    CpuTarget target;
    PassOptions options;
    Tables tables;
    Map kernels; // the handle of each kernel's description, by the kernel's address
    Map compact_kernels, epilogues;
    int64_t scratch_bytes;
};

// The handle that stands for a function or a global in a table.
const void *table_handle(Tables *tables, LLVMValueRef value);
// A constant global for these structs, with the addresses that their handles stand for.
LLVMValueRef table_global(Tables *tables, const void *structs, size_t size);

// Stores a function's handle in a table's field, whatever the field's pointer type.
#define SET_FUNCTION(module, field, function)                                                                          \
    memcpy((void *)&(field), (const void *)&(const void *){table_handle(&(module)->tables, function)}, sizeof(field))

// Marks a function as compiled for the module's processor.
void cpu_module_adopt(const CpuModule *module, LLVMValueRef function);

// Generate a kernel's code, and give the handle of its description (common/abi/cpu_abi.h).
const void *emit_loops_kernel(CpuModule *module, const Kernel *kernel, const char *name);
const void *emit_contraction_kernel(CpuModule *module, const Kernel *kernel, const char *name);
const void *emit_attention_kernel(CpuModule *module, const Kernel *kernel, const char *name);

// The launch's second kernel, if it can have one. `name` is its first one's.
DlcCompactLaunch describe_compact_launch(CpuModule *module, const Schedule *schedule, const Launch *launch,
                                         const char *name);

// For a call: the runtime's function, and the handle of the description that it takes.
const char *call_function(const Node *node);
const void *describe_call(CpuModule *module, const Node *node);
