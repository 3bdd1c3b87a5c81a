// One call of a module as the parameters and the statements of a function.
#pragma once

#include "import/graph/draft.h"

typedef struct {
    Program *program;
    const NameSet *taken; // what its variables may not be called
    const char *indent;   // of the line that starts the function
    Map *parameter_names; // which all modules of a class share, so that their drafts agree
} BodySetting;

// From the bracket after the function's name to its closing brace.
Draft body_write(const BodySetting *setting, const Call *call);
