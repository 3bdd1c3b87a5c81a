// A picture of one entry's temporary buffers: launches run from left to right, and addresses from the bottom up.
#pragma once

#include "ir/model.h"
#include "ir/schedule.h"

// "forward", "backward" or "update": the word for a part of the step, and its class in the style sheet.
const char *part_class(Part part);

// Appends an HTML figure, for the model's default batch size. The offsets are those that the runtime will choose.
void memory_chart(Text *page, const Model *model, const Schedule *schedule);
