// Running files: the library's, the program's own, and those that it imports.
//
// `import "gpt.dl" as teacher(width = 256)` runs the file as the body of an instance. Its names are members, and its
// weights, constants and flags get the prefix `teacher.`. Inputs and sizes describe the data, so all files share them.
#pragma once

#include "frontend/evaluator/evaluator.h"

// Runs a file's statements, unless this run already has, under the scope's prefix.
void imports_run_file(Evaluator *ev, Scope *scope, const Syntax *block);

void imports_run(Evaluator *ev, Scope *scope, const Syntax *import);

// Whether the statement says how to score, train or generate, in a file imported with `as`. The importer decides that.
bool imports_skip(const Scope *scope, const Syntax *statement);

// The interned name, with the scope's prefix.
const char *imports_full_name(Evaluator *ev, const Scope *scope, const char *name);

// The value that a `const` or a `flag` declares, or the one that the import gives it instead.
Value imports_declared_value(Evaluator *ev, Scope *scope, const Syntax *declaration);
