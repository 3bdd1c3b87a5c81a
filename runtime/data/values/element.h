// The kinds of number that files hold, and their checked conversion to a program's types.
// All go through double, which holds every value of those types exactly.
#pragma once

#include "common/base/error.h"
#include "common/base/types.h"

#include <math.h>

typedef struct {
    ElementKind kind;
    int bytes;
    bool big_endian;
} ElementType;

ElementType element_type_of(int64_t dlc_type);

static inline bool element_is_text(ElementType type) {
    return type.kind == ELEMENT_BYTES || type.kind == ELEMENT_UTF32;
}

// Whether the bytes are already those of the program's type.
bool element_is_native(ElementType type, int64_t dlc_type);

// Whether every value converts, so that none needs checking.
bool element_always_converts(ElementType type, int64_t dlc_type);

// `bytes` need not be aligned.
void elements_decode(ElementType type, const void *bytes, int64_t count, double *values);

// Converts values until one does not fit, and gives the number converted.
int64_t elements_encode(const double *values, int64_t count, int64_t dlc_type, void *target);

// Says why a value does not fit the type, and gives false.
bool element_refuse(double value, int64_t dlc_type, Error *error);
