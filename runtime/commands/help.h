// --help and --version, which describe this very program.
#pragma once

#include "runtime/job/arguments.h"

// `name` is the executable's.
void print_help(const DlcProgram *program, const Arguments *arguments, const char *name);
void print_version(const DlcProgram *program);
