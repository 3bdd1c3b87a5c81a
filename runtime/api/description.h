// The program, as the interface describes it.
#pragma once

#include "common/abi/dlc_api.h"

// It is made once, and lasts as long as the library. NULL if there was too little memory.
const dlc_description *describe_library(void);
