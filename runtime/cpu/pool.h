// The thread pool, as the kernels' entry points see it.
#pragma once

#include "common/abi/cpu_abi.h"
#include "runtime/cpu/cpu.h"

// `scratch` is the running thread's own.
typedef void CpuTask(const void *job, int64_t task, void *scratch);

int cpu_thread_count(const CpuDevice *cpu);

// Runs tasks 0 to count - 1, with denormals flushed, and returns when all are done. Any thread may take any task, so
// a task's result must not depend on which does.
void cpu_run_tasks(CpuDevice *cpu, CpuTask *task, const void *job, int64_t count);

// Likewise, for tasks that leave something in the scratch memory for the next. A thread calls `begin` before its first.
typedef void CpuBegin(const void *job, void *scratch);
void cpu_begin_and_run_tasks(CpuDevice *cpu, CpuBegin *begin, CpuTask *task, const void *job, int64_t count);

// Fills in the addresses that a launch's kernel receives, and gives the kernel.
const void *cpu_begin_launch(const DlcFrame *frame, int64_t number, void **arguments);
void cpu_end_launch(DlcFrame *frame, int64_t launch);
