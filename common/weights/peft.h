// Adapters that PEFT saved: a folder with PEFT_WEIGHTS, whose names start with PEFT_PREFIX, and adapter_config.json.
#pragma once

#include "common/weights/matching.h"

#define PEFT_WEIGHTS "adapter_model.safetensors"
#define PEFT_PREFIX "base_model.model."

// Fails unless the file's adapters are plain LoRA, with the scale that the program gives them.
bool peft_check(const DlcProgram *program, const WeightFile *file, const Match *matches, Error *error);
