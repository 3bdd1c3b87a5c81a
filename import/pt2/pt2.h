// Reads what torch.export.save writes: a zip archive of JSON and raw tensors. Nothing in it is unpickled.
#pragma once

#include "import/graph/foreign.h"

ForeignReader pt2_read;
