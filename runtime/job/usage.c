#include "runtime/job/usage.h"

#include <string.h>

#include "common/base/file.h"
#include "common/base/tensor.h"
#include "common/macros.h"

static bool is_device_name(const char *name) {
    return strcmp(name, "auto") == 0 || strcmp(name, "cpu") == 0 || strcmp(name, "cuda") == 0 ||
           (has_prefix(name, "cuda:") && name[strlen("cuda:")]);
}

static bool has_weights(const DlcProgram *program) {
    for (int64_t i = 0; i < program->state_count; i++)
        if (is_model_state(&program->states[i]))
            return true;
    return false;
}

bool check_weight_options(const Arguments *arguments, Error *error) {
    const DlcProgram *program = arguments->program;
    bool is_given = arguments->weight_count || arguments->watch || program->weights;
    if (!is_given && HAS_BIT(FOR_EVAL | FOR_PREDICT | FOR_GENERATE, arguments->command) && has_weights(program))
        return FAIL_USAGE(error, "%s needs --weights FILE, such as a run's best.safetensors",
                          command_names[arguments->command]);
    if (arguments->watch && arguments->weight_count && !program->adapter_count)
        return FAIL_USAGE(error, "--watch takes its weights from the run, so it cannot go with --weights");
    if (arguments->partial && !is_given)
        return FAIL_USAGE(error, "--partial needs --weights");
    if (arguments->ema && program->ema_decay == 0)
        return FAIL_USAGE(error, "--ema: the program's train block sets no ema");
    for (int i = 0; i < MAX(arguments->weight_count, 1); i++) { // without --weights, the first takes what qualifies it
        const WeightSource *source = &arguments->weights[i];
        if (source->map_count && (!source->path || source->table))
            return FAIL_USAGE(error, "--map-prefix must follow --weights FILE");
        if (source->words && !source->table)
            return FAIL_USAGE(error, "--words must follow --weights NAME=FILE");
    }
    return true;
}

static bool check_prompts(const Arguments *arguments, Error *error) {
    bool has_prompt = arguments->prompt || arguments->messages;
    if (!arguments->data.count && !has_prompt && !arguments->chat)
        return FAIL_USAGE(error, "generate needs --prompt TEXT, --chat or --data");
    if (arguments->data.count && has_prompt)
        return FAIL_USAGE(error, "give --data, or else --prompt or --messages");
    if (!arguments->data.count && arguments->out)
        return FAIL_USAGE(error, "--out needs --data; the answer to a prompt goes to standard output");
    return !arguments->system || arguments->chat || arguments->messages || FAIL_USAGE(error, "--system needs --chat");
}

bool check_combination(const Arguments *arguments, Error *error) {
    bool wants_validation = arguments->validation_device || arguments->eval_every != NOT_GIVEN ||
                            arguments->patience != NOT_GIVEN || arguments->max_batches != NOT_GIVEN;
    if (!is_device_name(arguments->device))
        return FAIL_USAGE(error, "--device takes auto, cpu, cuda or cuda:N, not '%s'", arguments->device);
    const char *second = arguments->validation_device;
    if (second && (!is_device_name(second) || names_several_gpus(second)))
        return FAIL_USAGE(error, "--val-device takes cpu, cuda or cuda:N, not '%s'", second);
    if (arguments->command == COMMAND_CURVES && !arguments->runs.count)
        return FAIL_USAGE(error, "curves needs the folders of some runs, as in `curves run1 run2`");
    if (HAS_BIT(FOR_RUNNING & ~FOR_GENERATE, arguments->command) && !arguments->data.count)
        return FAIL_USAGE(error, "%s needs --data", command_names[arguments->command]);
    if (arguments->command == COMMAND_PREDICT && !arguments->out && !arguments->data_options.draw &&
        !arguments->data_options.masks)
        return FAIL_USAGE(error, "predict needs --out FILE");
    if (arguments->command == COMMAND_GENERATE && !check_prompts(arguments, error))
        return false;
    if (arguments->epochs != NOT_GIVEN && arguments->steps != NOT_GIVEN)
        return FAIL_USAGE(error, "give --epochs or --steps, not both");
    if (arguments->resume && arguments->overwrite)
        return FAIL_USAGE(error, "give --resume or --overwrite, not both");
    if (arguments->profile && arguments->find_non_finite)
        return FAIL_USAGE(error, "give --profile or --find-non-finite, not both");
    if (arguments->command == COMMAND_FIT && wants_validation && !arguments->validation.count)
        return FAIL_USAGE(
            error, "--eval-every, --patience, --val-device and --max-batches are about validation, which needs --val");
    return true;
}
