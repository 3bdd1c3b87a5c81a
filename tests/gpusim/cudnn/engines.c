// Engines that tempt a careless program: each before the last has a fault that only its notes or its workspace tell of.
#include "common/macros.h"
#include "tests/gpusim/cudnn/descriptor.h"

enum { WORKSPACE_BYTES = 4096 };

Engine made_up_engine(const Convolution *convolution, int rank) {
    unsigned tensor_cores = BIT(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
    bool needs_workspace = convolution->result == WEIGHT;
    const Engine engines[MADE_UP_ENGINES] = {
        {0, 0, tensor_cores | BIT(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC), 0},
        {1, 0, tensor_cores | BIT(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS), 0},
        {2, INT64_C(1) << 40, 0, 0},
        {3, needs_workspace ? WORKSPACE_BYTES : 0, tensor_cores, 0},
        {4, needs_workspace ? WORKSPACE_BYTES : 0, 0, 0},
    };
    return engines[rank];
}
