// What common/abi/types.def says of each type of element, and single values of the types that tensors have.
#pragma once

#include "common/abi/abi.h"
#include "common/base/conversions.h"

#include <float.h>
#include <stdbool.h>

typedef enum {
    ELEMENT_SIGNED,
    ELEMENT_UNSIGNED,
    ELEMENT_BOOL,
    ELEMENT_FLOAT,  // IEEE's, or with 16 bytes this machine's long double
    ELEMENT_BFLOAT, // the upper half of a float
    ELEMENT_BYTES,  // text, padded with NULs
    ELEMENT_UTF32,  // likewise
    ELEMENT_UNREAD,
} ElementKind;

static inline bool kind_is_float(ElementKind kind) {
    return kind == ELEMENT_FLOAT || kind == ELEMENT_BFLOAT;
}

typedef struct {
    char dtype[8]; // "F32"
    ElementKind kind;
    int bytes;
    // The rest is set only for the types of tensors.
    char name[8];    // "f32"
    char c_name[12]; // "float"
    bool is_declared;
    int digits;
    double lowest, highest; // finite
} TypeFacts;

const TypeFacts *dlc_type_facts(int64_t type);

// By its name in safetensors. NULL if there is none such.
const TypeFacts *dtype_facts(const char *dtype);

int64_t dlc_type_bytes(int64_t type);
const char *dlc_type_name(int64_t type);
bool dlc_type_is_float(int64_t type);

// Whether each value of `narrow` is exactly one of `wide`.
bool dlc_type_holds_all_of(int64_t wide, int64_t narrow);

double dlc_load(int64_t type, const void *array, int64_t position);

// A float is rounded. Any other value must be one of the type's.
void dlc_store(int64_t type, void *array, int64_t position, double value);
