// Derives the step that generates, and its caches, from the model that trains.
//
//   k = key(x); y = attention(query(x), k, ...)
//     =>  cache[past:seen] = key(x_new); y_new = attention(query(x_new), cache[:seen], ...)
//
// The last position of the logits is asked for, and that request is pushed back through the graph. Most ops ask their
// operands for the same positions. One that needs earlier positions too gets them from a cache, which is right because
// they cannot change: where a later token could change them, the program is refused.
#include "common/macros.h"
#include "passes/generation/passes.h"
#include "passes/generation/step.h"

// A longer prompt is read in parts, so that it needs no more memory.
enum { MOST_NEW_TOKENS = 256, FORCED_NEW_TOKENS = 3 };

bool pass_derive_generation(Model *model, const PassOptions *options) {
    const Graph *graph = entries_graph(&model->entries, DLC_TASK_GENERATE);
    if (!graph)
        return true;
    Generation *generation = &model->generation;
    int64_t most_new = options->force_fast_paths ? FORCED_NEW_TOKENS : MOST_NEW_TOKENS;
    generation->seen = size_declare_tokens(model->sizes, DLC_SEEN_TOKENS, generation->most_tokens);
    generation->new = size_declare_tokens(model->sizes, DLC_NEW_TOKENS, MIN(most_new, generation->most_tokens));
    Arena *scratch = arena_create();
    const PositionFacts *facts = find_positions(scratch, model, graph);
    const Requests *requests = find_requests(scratch, model, graph, facts);
    if (requests) {
        GenerationGraphs graphs = build_generation(model, graph, requests);
        entries_set_graph(&model->entries, DLC_TASK_GENERATE, graphs.step);
        entries_set_graph(&model->entries, DLC_TASK_BEGIN_GENERATION, graphs.start);
    }
    arena_destroy(scratch);
    return requests != NULL;
}
