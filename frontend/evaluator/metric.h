// `metric` statements, whose expressions see all rows at once.
#pragma once

#include "frontend/evaluator/evaluator.h"

void metric_declare(Evaluator *ev, Scope *scope, const Syntax *statement);

// A value of the scope `bound_in`, as the running code sees it: inside a metric, tensors made before it are joined.
Value metric_view(Evaluator *ev, const Scope *bound_in, Value value);
