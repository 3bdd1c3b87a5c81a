#include "runtime/cuda/libraries/cudnn_plan.h"

#include "common/base/tensor.h"
#include "common/macros.h"
#include "runtime/cuda/libraries/types.h"

enum { ALIGNMENT = 16, MAX_CHOICES = 128, MAX_NOTES = 32 };

static const int64_t ARRAY_IDS[DLC_CONVOLUTION_ARRAYS] = {'x', 'w', 'y'};

// By the array that it computes.
static const struct {
    DescriptorKind kind;
    AttributeName arrays[DLC_CONVOLUTION_ARRAYS], convolution, alpha, beta;
} OPERATIONS[DLC_CONVOLUTION_ARRAYS] = {
    [DLC_CONVOLUTION_X] = {DESCRIPTOR_BACKWARD_DATA,
                           {BACKWARD_DATA_DX, BACKWARD_DATA_W, BACKWARD_DATA_DY},
                           BACKWARD_DATA_CONVOLUTION,
                           BACKWARD_DATA_ALPHA,
                           BACKWARD_DATA_BETA},
    [DLC_CONVOLUTION_WEIGHT] = {DESCRIPTOR_BACKWARD_FILTER,
                                {BACKWARD_FILTER_X, BACKWARD_FILTER_DW, BACKWARD_FILTER_DY},
                                BACKWARD_FILTER_CONVOLUTION,
                                BACKWARD_FILTER_ALPHA,
                                BACKWARD_FILTER_BETA},
    [DLC_CONVOLUTION_Y] =
        {DESCRIPTOR_FORWARD, {FORWARD_X, FORWARD_W, FORWARD_Y}, FORWARD_CONVOLUTION, FORWARD_ALPHA, FORWARD_BETA},
};

typedef struct {
    const Cudnn *cudnn;
    Error *error;
    unsigned unwanted_notes;
    int64_t workspace_bytes;
    Descriptor arrays[DLC_CONVOLUTION_ARRAYS], geometry, operation, graph;
} Planner;

// ---- The graph, of one operation ----

// cuDNN finds the number of groups from the channels of x and of the weight.
static Descriptor describe_array(const Planner *self, const SizedConvolution *convolution, int array) {
    const int64_t *shape = convolution->shapes[array];
    int64_t strides[4] = {shape[2] * shape[3] * shape[1], 1, shape[3] * shape[1], shape[1]};
    int type = library_types(convolution->type).cudnn;
    return DESCRIBE(self->cudnn, self->error, DESCRIPTOR_TENSOR, {TENSOR_TYPE, OF_DATA_TYPE, 1, &type},
                    {TENSOR_DIMENSIONS, OF_INT64, 4, shape}, {TENSOR_STRIDES, OF_INT64, 4, strides},
                    {TENSOR_ID, OF_INT64, 1, &ARRAY_IDS[array]},
                    {TENSOR_ALIGNMENT, OF_INT64, 1, &(int64_t){ALIGNMENT}});
}

static Descriptor describe_geometry(const Planner *self, const SizedConvolution *convolution) {
    return DESCRIBE(
        self->cudnn, self->error, DESCRIPTOR_CONVOLUTION, {CONVOLUTION_COMPUTE_TYPE, OF_DATA_TYPE, 1, &(int){DATA_F32}},
        {CONVOLUTION_MODE, OF_CONVOLUTION_MODE, 1, &(int){CROSS_CORRELATION}},
        {CONVOLUTION_SIDES, OF_INT64, 1, &(int64_t){2}}, {CONVOLUTION_PRE_PADDINGS, OF_INT64, 2, convolution->padding},
        {CONVOLUTION_POST_PADDINGS, OF_INT64, 2, convolution->padding},
        {CONVOLUTION_DILATIONS, OF_INT64, 2, convolution->dilation},
        {CONVOLUTION_STRIDES, OF_INT64, 2, convolution->stride});
}

static Descriptor describe_operation(const Planner *self, int64_t result) {
    const AttributeName *arrays = OPERATIONS[result].arrays;
    return DESCRIBE(self->cudnn, self->error, OPERATIONS[result].kind, {arrays[0], OF_DESCRIPTOR, 1, &self->arrays[0]},
                    {arrays[1], OF_DESCRIPTOR, 1, &self->arrays[1]}, {arrays[2], OF_DESCRIPTOR, 1, &self->arrays[2]},
                    {OPERATIONS[result].convolution, OF_DESCRIPTOR, 1, &self->geometry},
                    {OPERATIONS[result].alpha, OF_FLOAT, 1, &(float){1}},
                    {OPERATIONS[result].beta, OF_FLOAT, 1, &(float){0}});
}

static bool describe_graph(Planner *self, const SizedConvolution *convolution) {
    for (int array = 0; array < DLC_CONVOLUTION_ARRAYS; array++)
        if (!(self->arrays[array] = describe_array(self, convolution, array)))
            return false;
    return (self->geometry = describe_geometry(self, convolution)) &&
           (self->operation = describe_operation(self, convolution->result)) &&
           (self->graph = DESCRIBE(self->cudnn, self->error, DESCRIPTOR_GRAPH,
                                   {GRAPH_OPERATIONS, OF_DESCRIPTOR, 1, &self->operation},
                                   {GRAPH_HANDLE, OF_HANDLE, 1, &self->cudnn->handle}));
}

// ---- Choosing an engine ----

static bool get_one(const Planner *self, Descriptor descriptor, AttributeName name, AttributeType type, void *value) {
    int64_t count;
    return CUDNN(self->cudnn, self->error, cudnnBackendGetAttribute, descriptor, name, type, 1, &count, value);
}

static bool lacks_notes(const Planner *self, Descriptor engine, AttributeName name, AttributeType type,
                        unsigned unwanted) {
    int notes[MAX_NOTES];
    int64_t count = 0;
    // cuDNN refuses to be asked for more notes than it has kinds of, so their number comes first.
    bool ok =
        CUDNN(self->cudnn, self->error, cudnnBackendGetAttribute, engine, name, type, 0, &count, NULL) &&
        count <= MAX_NOTES &&
        (!count || CUDNN(self->cudnn, self->error, cudnnBackendGetAttribute, engine, name, type, count, &count, notes));
    for (int64_t i = 0; ok && i < count; i++)
        ok = notes[i] >= MAX_NOTES || !HAS_BIT(unwanted, notes[i]);
    return ok;
}

// An engine that compiles its kernel would do so for each new size, and a graph would need its plan to stay.
static bool has_wanted_engine(const Planner *self, Descriptor configuration, int64_t *index) {
    Descriptor engine = NULL;
    bool is_wanted = CUDNN(self->cudnn, self->error, cudnnBackendCreateDescriptor, DESCRIPTOR_ENGINE, &engine) &&
                     get_one(self, configuration, CONFIGURATION_ENGINE, OF_DESCRIPTOR, (void *)&engine) &&
                     get_one(self, engine, ENGINE_INDEX, OF_INT64, index) &&
                     lacks_notes(self, engine, ENGINE_NUMERICAL_NOTES, OF_NUMERICAL_NOTE, self->unwanted_notes) &&
                     lacks_notes(self, engine, ENGINE_BEHAVIOUR_NOTES, OF_BEHAVIOUR_NOTE, BIT(BEHAVIOUR_COMPILES));
    cudnn_destroy(self->cudnn, engine);
    return is_wanted;
}

static bool try_configuration(const Planner *self, Descriptor configuration, CudnnPlan *plan) {
    if (!has_wanted_engine(self, configuration, &plan->engine))
        return false;
    Descriptor made =
        DESCRIBE(self->cudnn, self->error, DESCRIPTOR_PLAN, {PLAN_CONFIGURATION, OF_DESCRIPTOR, 1, &configuration},
                 {PLAN_HANDLE, OF_HANDLE, 1, &self->cudnn->handle});
    if (made && get_one(self, made, PLAN_WORKSPACE_BYTES, OF_INT64, &plan->workspace_bytes) &&
        plan->workspace_bytes <= self->workspace_bytes)
        plan->descriptor = made;
    else
        cudnn_destroy(self->cudnn, made);
    return plan->descriptor;
}

static bool follow_heuristic(const Planner *self, int mode, CudnnPlan *plan) {
    const Cudnn *cudnn = self->cudnn;
    Descriptor heuristic =
        DESCRIBE(cudnn, self->error, DESCRIPTOR_HEURISTIC, {HEURISTIC_GRAPH, OF_DESCRIPTOR, 1, &self->graph},
                 {HEURISTIC_MODE, OF_HEURISTIC_MODE, 1, &mode});
    Descriptor choices[MAX_CHOICES] = {0};
    int64_t count = 0;
    bool ok = heuristic && CUDNN(cudnn, self->error, cudnnBackendGetAttribute, heuristic, HEURISTIC_RESULTS,
                                 OF_DESCRIPTOR, 0, &count, NULL);
    count = MIN(count, MAX_CHOICES);
    for (int64_t i = 0; ok && i < count; i++)
        ok = CUDNN(cudnn, self->error, cudnnBackendCreateDescriptor, DESCRIPTOR_CONFIGURATION, &choices[i]);
    ok = ok && count > 0 &&
         CUDNN(cudnn, self->error, cudnnBackendGetAttribute, heuristic, HEURISTIC_RESULTS, OF_DESCRIPTOR, count, &count,
               (void *)choices);
    for (int64_t i = 0; ok && i < count && !plan->descriptor; i++)
        try_configuration(self, choices[i], plan);
    for (int i = 0; i < MAX_CHOICES; i++)
        cudnn_destroy(cudnn, choices[i]);
    cudnn_destroy(cudnn, heuristic);
    return plan->descriptor;
}

// On f32 arrays, tensor cores mean TF32. An FFT would spread one NaN over a whole image.
static unsigned unwanted_notes(const SizedConvolution *convolution, bool tf32) {
    unsigned always = BIT(NOTE_NONDETERMINISTIC) | BIT(NOTE_NARROWS_INPUTS) | BIT(NOTE_NARROW_SUMS) | BIT(NOTE_FFT) |
                      BIT(NOTE_WINOGRAD_13X13);
    return convolution->type == DLC_F32 && !tf32 ? always | BIT(NOTE_TENSOR_CORE) : always;
}

bool cudnn_plan(const Cudnn *cudnn, const SizedConvolution *convolution, bool tf32, int64_t workspace_bytes,
                CudnnPlan *plan, Error *error) {
    Planner self = {cudnn, error, unwanted_notes(convolution, tf32), .workspace_bytes = workspace_bytes};
    *plan = (CudnnPlan){0};
    bool ok = describe_graph(&self, convolution) &&
              (follow_heuristic(&self, HEURISTIC_A, plan) || follow_heuristic(&self, HEURISTIC_FALLBACK, plan) ||
               FAIL(error, "it has no deterministic engine of full precision that fits a workspace of %s",
                    describe_bytes(workspace_bytes).text));
    cudnn_destroy(cudnn, self.graph);
    cudnn_destroy(cudnn, self.operation);
    cudnn_destroy(cudnn, self.geometry);
    for (int array = 0; array < DLC_CONVOLUTION_ARRAYS; array++)
        cudnn_destroy(cudnn, self.arrays[array]);
    return ok;
}

bool cudnn_run(const Cudnn *cudnn, const CudnnPlan *plan, const CUdeviceptr arrays[DLC_CONVOLUTION_ARRAYS],
               CUdeviceptr workspace, Error *error) {
    Descriptor pack = DESCRIBE(
        cudnn, error, DESCRIPTOR_VARIANT_PACK, {PACK_IDS, OF_INT64, DLC_CONVOLUTION_ARRAYS, ARRAY_IDS},
        {PACK_POINTERS, OF_POINTER, DLC_CONVOLUTION_ARRAYS, arrays}, {PACK_WORKSPACE, OF_POINTER, 1, &workspace});
    bool ok = pack && CUDNN(cudnn, error, cudnnBackendExecute, cudnn->handle, plan->descriptor, pack);
    cudnn_destroy(cudnn, pack);
    return ok;
}
