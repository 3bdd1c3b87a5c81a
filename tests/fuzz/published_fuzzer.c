// Each line of the input names a tensor of a published folder, which is matched with a small classifier's weights.
#include "common/macros.h"
#include "common/weights/matching.h"
#include "tests/fuzz/fuzzer.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_TENSORS = 64 };

#define WEIGHT(name) {{name, DLC_F32, .rank = 1, .dims = {2}}, DLC_STATE_WEIGHT, .owner = -1, .trained = true}

static const DlcState states[] = {
    WEIGHT("net.embeddings.weight"),       WEIGHT("net.layer.0.norm.weight"), WEIGHT("net.layer.0.norm.bias"),
    WEIGHT("net.layer.0.norm.steer.bias"), WEIGHT("net.pooler.dense.bias"),   WEIGHT("classifier.bias"),
};

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    char *text = strndup((const char *)bytes, size), *rest = text;
    WeightSource source = {.path = "input"};
    StoredTensor tensors[MOST_TENSORS];
    static const float zeros[3];
    WeightFile file = {
        &source, (char *)source.path, {.tensors = tensors, .memory = (const char *)zeros}, .is_published = true};
    for (char *name; file.contents.count < MOST_TENSORS && (name = strsep(&rest, "\n"));) {
        int64_t count = *name == '3' ? 3 : 2; // a leading 3 gives it another size
        tensors[file.contents.count++] =
            (StoredTensor){name + (count == 3), "F32", 1, {count}, count, .bytes = count * (int64_t)sizeof(float)};
    }
    Error error = {0};
    Match matches[COUNT_OF(states)];
    DlcProgram program = {.states = states, .state_count = COUNT_OF(states)};
    WeightsRequest request = {&source, 1, .for_training = true};
    bool ok = match_weights(&program, &request, &(WeightFiles){&file, .count = 1}, matches, NULL, &error);
    if (ok && !matches[1].file) // the backbone is never new
        abort();
    puts(ok ? "read" : "refused");
    free(text);
    return FUZZ_DONE;
}
