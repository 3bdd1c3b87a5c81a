// NVRTC marks its PTX with the newest version that it knows, and any driver older than itself refuses that.
#pragma once

// Rewrites the `.version` of PTX for compute_`architecture`, in place, to the lowest that has all that the code uses.
void lower_ptx_version(char *ptx, int architecture);
