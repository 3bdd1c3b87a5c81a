// Uses every function of the header that this release wrote for programs/mlp, and prints a loss and a probability.
#include "mlp.h"

#include <stdio.h>

int main(void) {
    static uint8_t image[28 * 28] = {200, 100};
    int32_t label = 3;
    float probs[10];
    double loss;
    mlp_model *model;
    mlp_inputs inputs = {image, &label};
    int failed = mlp_create(&model, &(mlp_options){.device = "cpu", .batch_size = 1, .seed = 1, .threads = 1}) ||
                 mlp_load(model, "run/last.safetensors") || mlp_set_flag(model, "lr", 0.1) ||
                 mlp_train_step(model, 1, &inputs, &loss) || mlp_predict(model, 1, &inputs, &(mlp_outputs){probs}) ||
                 mlp_save(model, "saved.safetensors");
    if (failed)
        fprintf(stderr, "%s\n", mlp_error(model));
    else
        printf("%.7g %.7g\n", loss, probs[label]);
    mlp_destroy(model);
    return failed;
}
