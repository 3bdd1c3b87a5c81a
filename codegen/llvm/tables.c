#include "codegen/llvm/internal.h"

#include <string.h>

// A handle is this plus a number. No size or offset is so large, and as a double it is a NaN that nothing produces.
static const uint64_t HANDLE_TAG = UINT64_C(0x7FF5D1C0) << 32;

const void *table_handle(Tables *tables, LLVMValueRef value) {
    vec_push(tables->module->arena, &tables->handles, value);
    uint64_t word = HANDLE_TAG + (uint64_t)tables->handles.count - 1;
    const void *handle;
    memcpy((void *)&handle, &word, sizeof word);
    return handle;
}

static LLVMValueRef add_constant(const Tables *tables, LLVMValueRef value, unsigned alignment) {
    LLVMValueRef global = LLVMAddGlobal(tables->module->llvm, LLVMTypeOf(value), "");
    LLVMSetInitializer(global, value);
    LLVMSetGlobalConstant(global, true);
    LLVMSetLinkage(global, LLVMPrivateLinkage);
    LLVMSetAlignment(global, alignment);
    return global;
}

static LLVMValueRef raw_bytes(const Tables *tables, const void *bytes, size_t size) {
    return LLVMConstStringInContext2(tables->module->context, bytes, size, true);
}

const char *table_string(Tables *tables, const char *text) {
    if (!text)
        return NULL;
    void **slot = map_slot(tables->module->arena, &tables->strings, text, strlen(text) + 1);
    if (!*slot)
        *slot = (void *)table_handle(tables, add_constant(tables, raw_bytes(tables, text, strlen(text) + 1), 1));
    return *slot;
}

const void *table_symbol(Tables *tables, const char *name) {
    LLVMValueRef symbol = LLVMGetNamedGlobal(tables->module->llvm, name);
    if (!symbol)
        symbol = LLVMAddGlobal(tables->module->llvm, LLVMInt8TypeInContext(tables->module->context), name);
    return table_handle(tables, symbol);
}

const void *table_bytes(Tables *tables, const void *bytes, size_t size) {
    return table_handle(tables, add_constant(tables, raw_bytes(tables, bytes, size), DLC_ALIGNMENT));
}

LLVMValueRef table_global(Tables *tables, const void *structs, size_t size) {
    ENSURE(size % sizeof(uint64_t) == 0);
    Arena *arena = tables->module->arena;
    const char *bytes = structs;
    VEC(LLVMValueRef) pieces = {0}; // runs of plain bytes, with addresses between them
    size_t run_start = 0;
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, bytes + at, sizeof word);
        if (word - HANDLE_TAG >= (uint64_t)tables->handles.count)
            continue;
        if (at > run_start)
            vec_push(arena, &pieces, raw_bytes(tables, bytes + run_start, at - run_start));
        vec_push(arena, &pieces, tables->handles.items[word - HANDLE_TAG]);
        run_start = at + sizeof word;
    }
    if (size > run_start)
        vec_push(arena, &pieces, raw_bytes(tables, bytes + run_start, size - run_start));
    return add_constant(tables,
                        LLVMConstStructInContext(tables->module->context, pieces.items, (unsigned)pieces.count, true),
                        sizeof(uint64_t));
}

const void *table_add(Tables *tables, const void *structs, size_t size) {
    return size ? table_handle(tables, table_global(tables, structs, size)) : NULL;
}
