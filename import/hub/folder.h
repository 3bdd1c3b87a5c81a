// Writes a program for a Hugging Face folder: one of programs/, over one of the architectures that dlc carries.
#pragma once

#include "import/shared/request.h"

Importer import_folder;
