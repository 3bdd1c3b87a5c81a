// Runs commands on a model's weights. It keeps each command's job, with its memory and its threads, for the next call.
#pragma once

#include "runtime/api/model.h"

dlc_context *context_open(dlc_model *model, Error *error); // NULL on failure
void context_close(dlc_context *context);                  // accepts NULL

// Parses the request, runs `eval`, `predict` or `generate`, and sets the request's result.
bool context_run(dlc_context *context, Command command, Request *request);
