// Finds the states that a plan's entries let the host hold in their compact form: see common/abi/storage.h.
#pragma once

#include "common/abi/abi.h"

#include <stdbool.h>

typedef enum {
    ROOM_PLAIN,
    ROOM_EITHER,  // it has room for floats, and is compact while the weights that it was given allow that
    ROOM_COMPACT, // it has room for nothing more, and gets no first value
} StateRoom;

// Sets a StateRoom for each state. `promised` tells, by state, which will be given values that suit their compact form;
// it may be NULL. `wanted` is a mask of the entries that will run.
void choose_state_rooms(const DlcProgram *program, unsigned wanted, const bool *promised, uint8_t *rooms);
