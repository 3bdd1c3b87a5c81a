// Writes a Hugging Face folder for a program's weights. It works from files to files, a row at a time, so it needs
// neither a device nor room for the model.
#pragma once

#include "common/weights/matching.h"

typedef struct {
    const DlcProgram *program;
    WeightsRequest weights; // one of them is the folder that gives config.json and the tokenizer
    const char *out;
    DlcType type; // DLC_F32 or DLC_BF16
    bool overwrite;
    FILE *messages;
} ExportRequest;

bool export_folder(const ExportRequest *request, Error *error);
