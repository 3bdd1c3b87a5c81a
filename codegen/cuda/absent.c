// The CUDA back end of a dlc that was built without the toolkit.
#include "codegen/cuda/cuda.h"

const TargetPass gpu_passes[] = {{0}};

const char *cuda_why_absent(void) {
    return "dlc was built without the CUDA 13 toolkit";
}

CudaBuild *cuda_begin(Model *model, const Target *host, const char *architectures, const PassOptions *options) {
    (void)host, (void)model, (void)architectures, (void)options;
    report(SEVERITY_ERROR, (Location){0}, "cannot generate GPU code: %s", cuda_why_absent());
    return NULL;
}

const struct DlcCudaProgram *cuda_finish(CudaBuild *build, Tables *tables) {
    (void)build, (void)tables;
    INTERNAL_ERROR("no CUDA build can have begun");
}

void cuda_abandon(CudaBuild *build) {
    (void)build;
}
