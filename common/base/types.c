#include "common/base/types.h"

#include "common/macros.h"

#define USE_DECLARED true
#define USE_INTERNAL false

#define LOWEST_BOOL(highest) 0
#define LOWEST_UNSIGNED(highest) 0
#define LOWEST_SIGNED(highest) (-(double)(highest) - 1)
#define LOWEST_FLOAT(highest) (-(highest))
#define LOWEST_BFLOAT(highest) (-(highest))

// The types of tensors come first, so a DlcType is a position here.
static const TypeFacts FACTS[] = {
#define TYPE(NAME, kind, Bits, widen, narrow, name, use, digits, highest)                                              \
    {#NAME, ELEMENT_##kind, sizeof(Bits), name, #Bits, USE_##use, digits, LOWEST_##kind(highest), highest},
#include "common/abi/types.def"
#define FILE_TYPE(NAME, KIND, Bits, widen) {.dtype = #NAME, .kind = ELEMENT_##KIND, .bytes = sizeof(Bits)},
#define UNREAD_TYPE(NAME, BYTES) {.dtype = #NAME, .kind = ELEMENT_UNREAD, .bytes = (BYTES)},
#include "common/abi/types.def"
};

const TypeFacts *dlc_type_facts(int64_t type) {
    return &FACTS[type];
}

const TypeFacts *dtype_facts(const char *dtype) {
    for (int i = 0; i < COUNT_OF(FACTS); i++)
        if (strcmp(dtype, FACTS[i].dtype) == 0)
            return &FACTS[i];
    return NULL;
}

int64_t dlc_type_bytes(int64_t type) {
    return FACTS[type].bytes;
}

const char *dlc_type_name(int64_t type) {
    return FACTS[type].name;
}

bool dlc_type_is_float(int64_t type) {
    return kind_is_float(FACTS[type].kind);
}

bool dlc_type_holds_all_of(int64_t wide, int64_t narrow) {
    const TypeFacts *outer = &FACTS[wide], *inner = &FACTS[narrow];
    return (dlc_type_is_float(wide) || !dlc_type_is_float(narrow)) && outer->digits >= inner->digits &&
           outer->lowest <= inner->lowest && outer->highest >= inner->highest;
}

double dlc_load(int64_t type, const void *array, int64_t position) {
    switch (type) {
#define TYPE(NAME, kind, Bits, widen, ...)                                                                             \
    case DLC_##NAME: return widen(((const Bits *)array)[position]);
#include "common/abi/types.def"
    }
    return 0;
}

void dlc_store(int64_t type, void *array, int64_t position, double value) {
    switch (type) {
#define TYPE(NAME, kind, Bits, widen, narrow, ...)                                                                     \
    case DLC_##NAME: ((Bits *)array)[position] = narrow(value); break;
#include "common/abi/types.def"
    }
}
