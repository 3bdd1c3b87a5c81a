// The weights that give each input's numbers their meaning, as a table does for ids: see DlcInputLink.
#pragma once

#include "frontend/evaluator/evaluator.h"

// Lists them in the model, once its entries are built.
void input_links_find(Evaluator *training);
