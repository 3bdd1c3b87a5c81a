// Keeps a command from writing over its own inputs. The files that it would replace are listed before anything is read,
// and whatever opens an input refuses those: a folder or a table may lead to inputs that the command line does not
// name.
#pragma once

#include "common/bytes/file_set.h"
#include "runtime/job/arguments.h"

bool list_replaced_files(const Arguments *arguments, FileSet *files, Error *error);
