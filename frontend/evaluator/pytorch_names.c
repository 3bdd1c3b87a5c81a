#include "frontend/evaluator/pytorch_names.h"

#include "frontend/evaluator/evaluator.h"

#include <string.h>

static const struct {
    const char *names, *hint;
} hints[] = {
    // Python and modules
    {"torch nn F optim functional", "the library's names need no prefix: write `Linear` and `relu`"},
    {"self super Module",
     "a layer is written `layer Name(arguments) { ... }`, and its members are the names bound there"},
    {"Parameter", "a weight is declared `param name: f32[shape] = first_value`"},
    {"register_buffer", "a buffer is declared `buffer name: f32[shape] = first_value`"},
    {"ModuleList ParameterList", "write a plain list: `[Block() for _ in range(depth)]`"},
    {"ModuleDict ParameterDict OrderedDict", "write a layer, whose members have the names"},
    {"print", "`dlc --summary` shows the layers' shapes, and an `output` a tensor's values"},
    {"math np", "the library's names need no prefix: write `sqrt(2)` and `pi`"},
    // Tensors
    {"size", "sizes are in the list `x.shape`"},
    {"dim ndimension", "the number of axes is `x.ndim`"},
    {"numel nelement", "write `prod(x.shape)`"},
    {"t mT", "`x.T` swaps the last two axes"},
    {"values indices",
     "max() and min() give the values alone, argmax() and argmin() the indices, and sort() and topk() a list of both"},
    {"long short int32 int64 LongTensor", "`i32()` converts to integers"},
    {"half double bfloat16 float16 float32 float64 FloatTensor autocast",
     "`f32()` converts to floats, and `dlc --precision` chooses how products compute"},
    {"to type type_as dtype", "`f32()`, `i32()` and `bool()` convert, and the executable chooses the device"},
    {"cuda cpu device", "the executable chooses the device, and `on cpu { ... }` pins a part"},
    {"item tolist numpy", "a tensor has no value at compile time; make it an `output` or a `metric`"},
    {"Tensor as_tensor from_numpy new_tensor", "write `tensor()`"},
    {"empty empty_like new_zeros new_ones new_full new_empty", "write `zeros()`, `ones()` or `full()`"},
    {"nonzero argwhere masked_select masked_scatter unique unique_consecutive bincount",
     "its result's size depends on the data; keep the shape, and choose with `where()`"},
    {"clip clamp_min clamp_max", "write `clamp()`"},
    {"concat concatenate hstack vstack dstack", "write `cat()`"},
    {"swapaxes swapdims", "write `transpose()`"},
    {"moveaxis", "write `movedim()`"},
    {"reshape_as", "write `view_as()`"},
    {"broadcast_to", "write `expand()`"},
    {"take_along_dim", "write `gather()`"},
    {"select take embedding", "write a subscript, such as `x[:, 2]` or `table[ids]`"},
    {"index_put index_fill index_copy copy_ fill_ zero_", "assign to a subscript: `x[places] = value`"},
    {"mm mv dot addmm baddbmm tensordot", "write `a @ b` or `einsum()`"},
    {"add sub mul div true_divide floor_divide remainder neg reciprocal", "write the operator: `+ - * / // %`"},
    {"eq ne lt le gt ge", "write the operator: `== != < <= > >=`"},
    {"logical_and logical_or logical_not logical_xor bitwise_and bitwise_or bitwise_not",
     "write `&`, `|`, `~` or `!=` on bool tensors"},
    {"bernoulli", "write `rand_like(p) < p`"},
    {"randperm", "write `argsort(rand(n))`"},
    {"searchsorted bucketize", "count the boundaries below: `sum(boundaries < x[..., none], -1)`"},
    {"RNN RNNCell", "write the step as a function, and run it with `scan()`"},
    {"pack_padded_sequence pad_packed_sequence pad_sequence",
     "declare a `size`, and give an LSTM or a GRU the `lengths`"},
    {"SyncBatchNorm", "BatchNorm2d already takes its statistics over all devices"},
    // Training
    {"no_grad inference_mode requires_grad requires_grad_ data",
     "`detach()` stops a gradient, and `train { freeze = ... }` keeps weights as they are"},
    {"backward zero_grad grad", "bind `loss`, and `fit` takes the gradients and the steps"},
    {"eval", "`training` is false in evaluation, and inside what `train { freeze = ... }` names"},
    {"clip_grad_norm_ clip_grad_value_", "write `train { clip_norm = ... }` or `clip_value`"},
    {"checkpoint", "`dlc --memory-limit` recomputes activations"},
    {"load_state_dict state_dict from_pretrained", "the executable's `--weights` loads weights by their names"},
    {"CrossEntropyLoss", "losses are functions: `cross_entropy(logits, target)`"},
    {"BCEWithLogitsLoss", "losses are functions: `binary_cross_entropy_with_logits(logits, target)`"},
    {"BCELoss", "losses are functions: `binary_cross_entropy(input, target)`"},
    {"MSELoss L1Loss SmoothL1Loss HuberLoss",
     "losses are functions: `mse_loss`, `l1_loss`, `smooth_l1_loss` and `huber_loss`"},
    {"NLLLoss KLDivLoss CTCLoss", "losses are functions: `nll_loss`, `kl_div` and `ctc_loss`"},
    {"OneCycleLR", "give the optimiser `one_cycle(max_lr)` as its rate"},
    {"CosineAnnealingLR get_cosine_schedule_with_warmup", "give the optimiser `cosine_decay(lr)` as its rate"},
    {"LinearLR get_linear_schedule_with_warmup", "give the optimiser `linear_decay(lr)` as its rate"},
    {"StepLR ExponentialLR", "give the optimiser `exponential_decay(lr, steps, rate)` as its rate"},
    {"LambdaLR MultiStepLR lr_scheduler", "an optimiser's rate may be any expression of `step` and `total_steps`"},
    {"fft rfft irfft stft svd qr eigh cholesky inverse det solve atan atan2 asin acos lgamma digamma median quantile "
     "cumprod cummax cdist fold Fold conv_transpose3d ConvTranspose3d EmbeddingBag MaxUnpool2d LocalResponseNorm "
     "weight_norm "
     "spectral_norm Adadelta Adamax NAdam RAdam LBFGS ReduceLROnPlateau",
     "PyTorch has that, and this library does not"},
};

static bool is_among(const char *name, const char *names) {
    size_t length = strlen(name);
    for (const char *word = names; *word; word += strspn(word, " ")) {
        size_t word_length = strcspn(word, " ");
        if (word_length == length && memcmp(word, name, length) == 0)
            return true;
        word += word_length;
    }
    return false;
}

static const char *listed_hint(Arena *arena, const char *name) {
    for (int i = 0; i < COUNT_OF(hints); i++)
        if (is_among(name, hints[i].names))
            return arena_format(arena, "; %s", hints[i].hint);
    return NULL;
}

const char *pytorch_hint(Evaluator *ev, const char *name) {
    const char *hint = listed_hint(ev->arena, name);
    size_t length = strlen(name);
    if (hint || *name == '_' || name[length - 1] != '_')
        return hint;
    // PyTorch's methods that work in place end in `_`.
    const char *plain = eval_intern(ev, arena_format(ev->arena, "%.*s", (int)length - 1, name));
    if (scope_find(ev->library, plain))
        return arena_format(ev->arena, "; nothing changes in place, so bind the result of `%s()`", plain);
    return listed_hint(ev->arena, plain);
}
