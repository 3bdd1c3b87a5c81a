#include "runtime/api/element_types.h"

ElementType api_type_element(int32_t number_type) {
    static const char *const DTYPES[] = {
        [DLC_TYPE_BOOL] = "BOOL", [DLC_TYPE_U8] = "U8",   [DLC_TYPE_U16] = "U16",   [DLC_TYPE_U32] = "U32",
        [DLC_TYPE_U64] = "U64",   [DLC_TYPE_I8] = "I8",   [DLC_TYPE_I16] = "I16",   [DLC_TYPE_I32] = "I32",
        [DLC_TYPE_I64] = "I64",   [DLC_TYPE_F16] = "F16", [DLC_TYPE_BF16] = "BF16", [DLC_TYPE_F32] = "F32",
        [DLC_TYPE_F64] = "F64"};
    const TypeFacts *facts = dtype_facts(DTYPES[number_type]);
    return (ElementType){facts->kind, facts->bytes, false};
}

int64_t api_type_bytes(int32_t type) {
    switch (type) {
    case DLC_TYPE_TIME: return sizeof(int64_t);
    case DLC_TYPE_TEXT:
    case DLC_TYPE_JSON: return sizeof(char *);
    case DLC_TYPE_ARRAY: return sizeof(dlc_array);
    case DLC_TYPE_BYTES: return 1;
    default: return api_type_is_number(type) ? api_type_element(type).bytes : 0;
    }
}

int32_t api_type_of(int64_t dlc_type) {
    int32_t type = DLC_TYPE_BOOL;
    while (type < DLC_TYPE_F64 && !element_is_native(api_type_element(type), dlc_type))
        type++;
    return type;
}
