#include "codegen/cpu/target.h"

#include "common/abi/cpu_attention.h"
#include "ir/attention.h"
#include "ir/call.h"

enum { SORT_SCRATCH_BYTES = 16 }; // for each key: see runtime/cpu/sort.c

const TargetPass cpu_passes[] = {{"flattening", pass_flatten_in_order}, {"prepack", pass_prepack}, {0}};

static bool is_small_head(const Node *x) {
    Dim size = x->shape.dims[x->shape.rank - 1];
    return dim_is_static(size) && dim_constant(size) <= ATTENTION_LARGEST_HEAD;
}

// codegen/llvm/calls.c names the runtime's function for each call.
static bool claims(const Node *node) {
    if (op_is_attention(node->op))
        return is_small_head(node->operands[0]) &&
               (node->op == OP_ATTENTION_DELTA || is_small_head(node->operands[ATTENTION_VALUE]));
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
        .held_bytes = held_panel_bytes,
        .convolution_method = choose_winograd,
        .passes = cpu_passes,
        .converts_operands = true,
        .blocks_logits = true,
        .skips_zero_rows = true,
        .is_thrifty = true,
        .joins_attention_gradients = true,
        .folds_channel_scales = true,
        .widens_scatters = true,
        .transposes_alone = true,
    };
    return (CpuTarget){target, lanes, registers, .panel_width = registers / 8 * lanes};
}
