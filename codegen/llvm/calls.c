// The runtime's function for each op that the CPU claims, with the table that it reads.
#include "codegen/llvm/internal.h"
#include "common/abi/cpu_abi.h"
#include "ir/call.h"

const char *call_function(const Node *node) {
    return node->op == OP_ARGSORT ? "dlc_cpu_sort" : "dlc_cpu_decode";
}

const void *describe_call(CpuModule *module, const Node *node) {
    if (node->op == OP_ARGSORT) {
        Sort sort = call_sort(node);
        CpuSortKernel table = {dim_describe(sort.rows), dim_describe(sort.length), node->operands[0]->type,
                               sort.descending};
        return table_add(&module->tables, &table, sizeof table);
    }
    ENSURE(op_is_decoder(node->op));
    Decoding decoding = call_decoding(node);
    CpuDecoderKernel table = {decoding.decoder, dim_describe(decoding.rows), decoding.operand_bytes,
                              decoding.result_bytes};
    return table_add(&module->tables, &table, sizeof table);
}
