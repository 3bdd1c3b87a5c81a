// Placement: gives every node of a program for a GPU its device, and inserts the copies between the two.
//
//   %2 = mul(%0, %1)   on cpu          %2 = mul(%0, %1)    host
//   %3 = relu(%2)                =>    %3 = transfer(%2)   gpu
//                                      %4 = relu(%3)       gpu
//
// Afterwards each node's place is PLACE_HOST or PLACE_GPU, and only a TRANSFER has an operand in the other place.
// A state is read and written in one place in all entries. Other leaves are made again on each side that reads them.
// The METRICS entry stays on the host.
#pragma once

#include "passes/base/compilation.h"

// Replaces the compilation's graphs. Gives the warning below, and prints the "placement" dump.
bool pass_place(Compilation *compilation);
// host_work.c: warns once if much of a step, in the placed graphs, is pinned to the host.
void warn_of_host_work(const Compilation *compilation);
