#include "codegen/cpu/target.h"

#include "ir/call.h"

enum { SORT_SCRATCH_BYTES = 16 }; // for each key: see runtime/cpu/sort.c

const TargetPass cpu_passes[] = {{"sparsity", pass_mark_sparse}, {"prepack", pass_prepack}, {0}};

// codegen/llvm/calls.c names the runtime's function for each.
static bool claims(const Node *node) {
    return node->op == OP_ARGSORT || op_is_decoder(node->op);
}

static Dim call_scratch_bytes(const Node *node) {
    if (node->op == OP_ARGSORT)
        return dim_times(shape_elements(&node->shape), SORT_SCRATCH_BYTES);
    Decoding decoding = call_decoding(node);
    return dim_times(decoding.rows, decoder_scratch_bytes(&decoding.decoder));
}

// Its epilogues are generated code, like any other kernel.
static const char *refuse_epilogue(const Epilogue *epilogue) {
    (void)epilogue;
    return NULL;
}

CpuTarget cpu_target(int lanes, int registers) {
    Target target = {
        .name = "CPU",
        .claims = claims,
        .call_scratch_bytes = call_scratch_bytes,
        .refuse_epilogue = refuse_epilogue,
        .convolution_method = choose_winograd,
        .passes = cpu_passes,
        .converts_operands = true,
        .widens_scatters = true,
        .transposes_alone = true,
    };
    return (CpuTarget){target, lanes, registers, .panel_width = registers / 8 * lanes};
}
