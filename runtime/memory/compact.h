// Finds the states that a plan's entries let the host hold in their compact form: see common/abi/storage.h.
#pragma once

#include "common/abi/abi.h"

#include <stdbool.h>

// What a state's place can hold. They go from the least compact to the most, and the least that any use allows decides.
typedef enum {
    RESERVED_FOR_PLAIN,
    RESERVED_FOR_EITHER,  // it has room for floats, and is compact while the weights that it was given allow that
    RESERVED_FOR_COMPACT, // it has room for nothing more, and gets no first value
} Reservation;

// Sets a Reservation for each state. `promised` tells, by state, which will be given values that suit their compact
// form; it may be NULL. `wanted` is a mask of the entries that will run.
void choose_reservations(const DlcProgram *program, unsigned wanted, const bool *promised, uint8_t *reservations);
