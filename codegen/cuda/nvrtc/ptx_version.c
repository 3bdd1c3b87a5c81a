#include "codegen/cuda/nvrtc/ptx_version.h"

#include "common/macros.h"

#include <stdio.h>
#include <string.h>

enum { AMPERE = 80, PTX_OF_TURING = 63, PTX_OF_AMPERE = 70 };

// What those two generations can do that came into PTX after them. The tests have NVIDIA's assembler confirm the
// result.
static const struct {
    const char *spelling;
    int version;
} later_features[] = {
    {"ldmatrix", 65}, {".m16n8k8.", 65}, {"tanh.approx", 70}, {".L1::", 74},
    {".L2::", 74},    {"movmatrix", 78}, {"::cta", 78},
};

// This hint, from version 8.3, only tells the assembler that part of a load is unused.
static void blank_byte_masks(char *ptx) {
    for (char *hint = ptx; (hint = strstr(hint, ".pragma \"used_bytes_mask"));)
        memset(hint, ' ', strcspn(hint, "\n"));
}

void lower_ptx_version(char *ptx, int architecture) {
    blank_byte_masks(ptx);
    int version = architecture >= AMPERE ? PTX_OF_AMPERE : PTX_OF_TURING;
    for (int i = 0; i < COUNT_OF(later_features); i++)
        if (strstr(ptx, later_features[i].spelling))
            version = MAX(version, later_features[i].version);
    char *line = strstr(ptx, "\n.version ") + 1, text[32];
    memset(line, ' ', strcspn(line, "\n"));
    memcpy(line, text, snprintf(text, sizeof text, ".version %d.%d", version / 10, version % 10));
}
