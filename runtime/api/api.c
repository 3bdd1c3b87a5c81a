// The functions of common/abi/dlc_api.h. They run the executable's own commands, so that both behave alike:
//
//   request.h      a call's options and tables, as a command's arguments
//   given_table.h  data from the caller's memory, and results.h for the way back
//   listener.h     messages, progress and tokens, as events
//   model.h        weights, which each context.h borrows
#include "runtime/api/context.h"
#include "runtime/api/description.h"
#include "runtime/commands/commands.h"
#include "runtime/processor/processor.h"

static bool is_given(Request *request, const void *pointer, const char *name) {
    return pointer || FAIL_USAGE(&request->error, "%s is NULL", name);
}

static bool run_fit(Request *request) {
    DlcProgram program;
    if (!request_parse(request, COMMAND_FIT, NULL, false) || !processor_select(&program, &request->error))
        return false;
    Job job;
    bool ok = job_open(&job, &program, &request->arguments, NULL, stderr, &request->error) &&
              command_fit(&job, &request->error);
    job_close(&job);
    return ok;
}

static int fit(const dlc_call *call, dlc_error *error) {
    Request request;
    request_begin(&request, call);
    return request_end(&request, run_fit(&request), NULL, error);
}

static int write_folder(const dlc_call *call, dlc_error *error) {
    Request request;
    request_begin(&request, call);
    bool ok =
        request_parse(&request, COMMAND_EXPORT, NULL, false) && command_export(&request.arguments, &request.error);
    return request_end(&request, ok, NULL, error);
}

static int open_model(const dlc_call *call, dlc_model **model, dlc_error *error) {
    Request request;
    request_begin(&request, call);
    dlc_model *opened = NULL;
    bool ok = is_given(&request, (const void *)model, "the place for the model") &&
              request_parse(&request, COMMAND_EVAL, NULL, true) && (opened = model_open(&request));
    int status = request_end(&request, ok, NULL, error);
    if (status != DLC_OK)
        model_release(opened);
    if (model)
        *model = status == DLC_OK ? opened : NULL;
    return status;
}

static const char *device(const dlc_model *model) {
    return model->session->device->name;
}

static const dlc_table *labels(const dlc_model *model) {
    return &model->labels->table;
}

static int save(dlc_model *model, const char *path, dlc_error *error) {
    Request request;
    request_begin(&request, NULL);
    bool ok = is_given(&request, model, "the model") && is_given(&request, path, "the path") &&
              model_save(model, path, &request.error);
    return request_end(&request, ok, NULL, error);
}

static int open_context(dlc_model *model, dlc_context **context, dlc_error *error) {
    Request request;
    request_begin(&request, NULL);
    if (context)
        *context = NULL;
    bool ok = is_given(&request, (const void *)context, "the place for the context") &&
              is_given(&request, model, "the model") && (*context = context_open(model, &request.error));
    return request_end(&request, ok, NULL, error);
}

static int run(dlc_context *context, Command command, const dlc_call *call, dlc_table **result, dlc_error *error) {
    Request request;
    request_begin(&request, call);
    request.wants_result = result != NULL;
    bool ok = is_given(&request, context, "the context") && context_run(context, command, &request);
    return request_end(&request, ok, result, error);
}

static int predict(dlc_context *context, const dlc_call *call, dlc_table **result, dlc_error *error) {
    return run(context, COMMAND_PREDICT, call, result, error);
}

static int evaluate(dlc_context *context, const dlc_call *call, dlc_table **result, dlc_error *error) {
    return run(context, COMMAND_EVAL, call, result, error);
}

static int generate(dlc_context *context, const dlc_call *call, dlc_table **result, dlc_error *error) {
    return run(context, COMMAND_GENERATE, call, result, error);
}

static void free_table(dlc_table *table) {
    result_free((Result *)table);
}

// dlc renames it after the model.
__attribute__((visibility("default"))) const dlc_api *dlc_library_dlc_api(int32_t version) {
    static const dlc_api API = {describe_library, fit,      write_folder,  open_model,   device,
                                labels,           save,     model_release, open_context, context_close,
                                predict,          evaluate, generate,      free_table};
    return version >= 1 && version <= DLC_API_VERSION ? &API : NULL;
}
