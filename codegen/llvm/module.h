// One LLVM module for one processor: CPU kernels, host code and tables go in, and an object file comes out.
#pragma once

#include "codegen/llvm/tables.h"
#include "passes/pipeline.h"

typedef struct CpuModule CpuModule;

// `cpu` is "native", one of LLVM's x86-64 processor names such as "x86-64-v3" or "znver4", or "aarch64".
// `lanes` overrides the processor's vector width, for tests, unless it is 0. NULL after reporting an unknown processor.
CpuModule *cpu_module_create(Arena *arena, const char *cpu, int lanes, const PassOptions *options);
void cpu_module_destroy(CpuModule *module);

const Target *cpu_module_target(const CpuModule *module);
const char *cpu_module_cpu_name(const CpuModule *module);
const char *cpu_module_triple(const CpuModule *module);
// Whether generated code may use this feature, by LLVM's name for it: "avx2", "fma", "avx512f".
bool cpu_module_has_feature(const CpuModule *module, const char *feature);

Tables *cpu_module_tables(CpuModule *module);
// What each thread needs for the kernels described so far.
int64_t cpu_module_scratch_bytes(const CpuModule *module);
// Like table_add, but the linker sees the table under this name.
void cpu_module_export(CpuModule *module, const char *symbol, const void *structs, size_t size);

typedef enum { CPU_OUTPUT_OBJECT, CPU_OUTPUT_ASSEMBLY, CPU_OUTPUT_IR } CpuOutput;

// Optimises the module and appends it to `out`. Call it once.
void cpu_module_emit(CpuModule *module, CpuOutput output, Text *out);
