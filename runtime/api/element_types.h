// The interface's types of element, in the runtime's terms.
#pragma once

#include "common/abi/dlc_api.h"
#include "runtime/data/values/element.h"

static inline bool api_type_is_number(int32_t type) {
    return type >= DLC_TYPE_BOOL && type <= DLC_TYPE_F64;
}

ElementType api_type_element(int32_t number_type);

// 0 for a number that is no type.
int64_t api_type_bytes(int32_t type);

int32_t api_type_of(int64_t dlc_type);
