// The entry points of the stand-in for libcudnn.so.9. If NVIDIA's library takes part, it is given each descriptor too,
// with the described device in place of the handle, and its verdicts, engines and workspaces are the ones that count.
// It calls the driver itself, so descriptors are handled without the driver's lock.
#include "common/macros.h"
#include "tests/gpusim/cudnn/descriptor.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct cudnnContext {
    Handle handle;
    CUstream stream;
};

#define KIND "cuDNN handle"

static _Thread_local char last_error[512];

// ---- Handles and messages ----

size_t cudnnGetVersion(void) {
    return real_cudnn() ? real_cudnn()->cudnnGetVersion() : CUDNN_VERSION;
}

const char *cudnnGetErrorString(cudnnStatus_t status) {
    switch (CUDNN_STATUS_CATEGORY(status)) {
    case CUDNN_STATUS_SUCCESS: return "success";
    case CUDNN_STATUS_BAD_PARAM: return "a parameter is wrong";
    case CUDNN_STATUS_NOT_SUPPORTED: return "it is not supported";
    default: return "the library failed";
    }
}

void cudnnGetLastErrorString(char *message, size_t size) {
    snprintf(message, size, "%s", last_error);
    last_error[0] = '\0';
}

static cudnnStatus_t refuse(cudnnStatus_t status, const char *reason) {
    snprintf(last_error, sizeof last_error, "%s", reason);
    return status;
}

static cudnnStatus_t from_real(cudnnStatus_t status) {
    if (status != CUDNN_STATUS_SUCCESS)
        real_cudnn()->cudnnGetLastErrorString(last_error, sizeof last_error);
    return status;
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    SIM_ENTER;
    sim_forbid_during_capture();
    if (sim_has_fault("refused", __func__, sim_context()))
        return refuse(CUDNN_STATUS_NOT_INITIALIZED, "the simulator was told to fail");
    *handle = sim_new_handle(KIND, sizeof **handle, sim_context());
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
    SIM_ENTER;
    sim_check_own_handle(handle, KIND);
    handle->handle.destroyed = true;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
    SIM_ENTER;
    sim_check_own_handle(handle, KIND);
    if (stream)
        sim_check_own_handle(stream, "stream");
    handle->stream = stream;
    return CUDNN_STATUS_SUCCESS;
}

// ---- Making descriptors ----

static int array_computed_by(cudnnBackendDescriptorType_t kind) {
    if (kind == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR)
        return X;
    return kind == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR ? WEIGHT : Y;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t kind, cudnnBackendDescriptor_t *result) {
    Descriptor *descriptor = *result = sim_calloc(1, sizeof *descriptor);
    descriptor->kind = kind;
    descriptor->convolution.result = array_computed_by(kind);
    if (!real_cudnn() || kind == CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
        return CUDNN_STATUS_SUCCESS;
    return from_real(real_cudnn()->cudnnBackendCreateDescriptor(kind, &descriptor->real));
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t given) {
    Descriptor *descriptor = given;
    if (descriptor->real)
        real_cudnn()->cudnnBackendDestroyDescriptor(descriptor->real);
    free(descriptor);
    return CUDNN_STATUS_SUCCESS;
}

// An attribute is copied to its field. One that is a descriptor gives one of its own fields instead.
typedef struct {
    cudnnBackendAttributeName_t name;
    cudnnBackendDescriptorType_t kind;
    cudnnBackendAttributeType_t type;
    int64_t count;
    size_t offset, bytes, source_offset;
} AttributeField;

#define FIELD(field) offsetof(Descriptor, field), sizeof(((Descriptor *)0)->field)
#define PLAIN(kind, name, type, count, field)                                                                          \
    {CUDNN_ATTR_##name, CUDNN_BACKEND_##kind##_DESCRIPTOR, CUDNN_TYPE_##type, count, FIELD(field), 0}
#define NESTED(kind, name, field, source)                                                                              \
    {CUDNN_ATTR_##name, CUDNN_BACKEND_##kind##_DESCRIPTOR, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,                           \
     FIELD(field),      offsetof(Descriptor, source)}
#define OPERATION(kind, prefix, x, weight, y)                                                                          \
    NESTED(kind, prefix##_##x, convolution.arrays[X], array),                                                          \
        NESTED(kind, prefix##_##weight, convolution.arrays[WEIGHT], array),                                            \
        NESTED(kind, prefix##_##y, convolution.arrays[Y], array),                                                      \
        NESTED(kind, prefix##_CONV_DESC, convolution.geometry, convolution.geometry),                                  \
        PLAIN(kind, prefix##_ALPHA, FLOAT, 1, convolution.alpha),                                                      \
        PLAIN(kind, prefix##_BETA, FLOAT, 1, convolution.beta)

static const AttributeField SETTERS[] = {
    PLAIN(TENSOR, TENSOR_DATA_TYPE, DATA_TYPE, 1, array.type),
    PLAIN(TENSOR, TENSOR_DIMENSIONS, INT64, RANK, array.dims),
    PLAIN(TENSOR, TENSOR_STRIDES, INT64, RANK, array.strides),
    PLAIN(TENSOR, TENSOR_UNIQUE_ID, INT64, 1, array.id),
    PLAIN(TENSOR, TENSOR_BYTE_ALIGNMENT, INT64, 1, array.alignment),
    PLAIN(CONVOLUTION, CONVOLUTION_COMP_TYPE, DATA_TYPE, 1, convolution.geometry.compute_type),
    PLAIN(CONVOLUTION, CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, 1, convolution.geometry.mode),
    PLAIN(CONVOLUTION, CONVOLUTION_SPATIAL_DIMS, INT64, 1, convolution.geometry.sides),
    PLAIN(CONVOLUTION, CONVOLUTION_PRE_PADDINGS, INT64, 2, convolution.geometry.before),
    PLAIN(CONVOLUTION, CONVOLUTION_POST_PADDINGS, INT64, 2, convolution.geometry.after),
    PLAIN(CONVOLUTION, CONVOLUTION_DILATIONS, INT64, 2, convolution.geometry.dilation),
    PLAIN(CONVOLUTION, CONVOLUTION_FILTER_STRIDES, INT64, 2, convolution.geometry.stride),
    OPERATION(OPERATION_CONVOLUTION_FORWARD, OPERATION_CONVOLUTION_FORWARD, X, W, Y),
    OPERATION(OPERATION_CONVOLUTION_BACKWARD_DATA, OPERATION_CONVOLUTION_BWD_DATA, DX, W, DY),
    OPERATION(OPERATION_CONVOLUTION_BACKWARD_FILTER, OPERATION_CONVOLUTION_BWD_FILTER, X, DW, DY),
    NESTED(OPERATIONGRAPH, OPERATIONGRAPH_OPS, convolution, convolution),
    PLAIN(OPERATIONGRAPH, OPERATIONGRAPH_HANDLE, HANDLE, 1, handle),
    NESTED(ENGINEHEUR, ENGINEHEUR_OPERATION_GRAPH, convolution, convolution),
    PLAIN(ENGINEHEUR, ENGINEHEUR_MODE, HEUR_MODE, 1, mode),
    NESTED(EXECUTION_PLAN, EXECUTION_PLAN_ENGINE_CONFIG, convolution, convolution),
    NESTED(EXECUTION_PLAN, EXECUTION_PLAN_ENGINE_CONFIG, engine, engine),
    PLAIN(EXECUTION_PLAN, EXECUTION_PLAN_HANDLE, HANDLE, 1, handle),
    PLAIN(DEVICEPROP, DEVICEPROP_DEVICE_ID, INT32, 1, device),
    PLAIN(VARIANT_PACK, VARIANT_PACK_UNIQUE_IDS, INT64, ARRAY_COUNT, ids),
    PLAIN(VARIANT_PACK, VARIANT_PACK_DATA_POINTERS, VOID_PTR, ARRAY_COUNT, pointers),
    PLAIN(VARIANT_PACK, VARIANT_PACK_WORKSPACE, VOID_PTR, 1, workspace),
};

static const Descriptor *finalised(const void *given) {
    const Descriptor *descriptor = given;
    if (!descriptor || !descriptor->is_final)
        sim_fail("bad argument", "cuDNN was given a descriptor that is not finalised");
    return descriptor;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t given, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count, const void *values) {
    Descriptor *descriptor = given;
    const Descriptor *nested = type == CUDNN_TYPE_BACKEND_DESCRIPTOR ? finalised(*(void *const *)values) : NULL;
    bool is_known = false;
    for (const AttributeField *setter = SETTERS; setter < SETTERS + COUNT_OF(SETTERS); setter++) {
        if (setter->name != name)
            continue;
        if (setter->kind != descriptor->kind || setter->type != type || setter->count != count || descriptor->is_final)
            sim_fail("bad argument",
                     "attribute %d, with %" PRId64 " values of type %d, cannot be set on this descriptor", name, count,
                     type);
        memcpy((char *)descriptor + setter->offset, nested ? (const char *)nested + setter->source_offset : values,
               setter->bytes);
        is_known = true;
    }
    if (!is_known)
        sim_fail("not simulated", "cuDNN's attribute %d", name);
    if (!descriptor->real || type == CUDNN_TYPE_HANDLE)
        return CUDNN_STATUS_SUCCESS;
    return from_real(real_cudnn()->cudnnBackendSetAttribute(descriptor->real, name, type, count,
                                                            nested ? (const void *)&nested->real : values));
}

static cudnnStatus_t finalise_real(Descriptor *descriptor) {
    const RealCudnn *real = real_cudnn();
    bool is_plan = descriptor->kind == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR;
    cudnnStatus_t status = CUDNN_STATUS_SUCCESS;
    if (is_plan || descriptor->kind == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
        status = real->cudnnBackendSetAttribute(
            descriptor->real, is_plan ? CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP : CUDNN_ATTR_ENGINEHEUR_DEVICEPROP,
            CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, (const void *)&real->device);
    if (status == CUDNN_STATUS_SUCCESS)
        status = real->cudnnBackendFinalize(descriptor->real);
    int64_t count;
    if (status == CUDNN_STATUS_SUCCESS && is_plan)
        status = real->cudnnBackendGetAttribute(descriptor->real, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                                CUDNN_TYPE_INT64, 1, &count, &descriptor->engine.workspace_bytes);
    return from_real(status);
}

// Fails unless its handle is live. Gives whether a fault is planted in the making of plans.
static bool check_handle_of(const Descriptor *descriptor) {
    SIM_ENTER;
    sim_check_own_handle(descriptor->handle, KIND);
    return sim_has_fault("refused", "cudnnBackendFinalize", sim_context());
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t given) {
    Descriptor *descriptor = given;
    bool is_graph = descriptor->kind == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR;
    bool is_plan = descriptor->kind == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR;
    bool has_fault = (is_graph || is_plan) && check_handle_of(descriptor);
    if (is_plan && has_fault)
        return refuse(CUDNN_STATUS_NOT_SUPPORTED, "the simulator was told to fail");
    cudnnStatus_t status = descriptor->real ? finalise_real(descriptor) : CUDNN_STATUS_SUCCESS;
    const char *mismatch = is_graph ? find_mismatch(&descriptor->convolution) : NULL;
    if (status == CUDNN_STATUS_SUCCESS && mismatch)
        return refuse(CUDNN_STATUS_BAD_PARAM_SHAPE_MISMATCH, mismatch);
    descriptor->is_final = status == CUDNN_STATUS_SUCCESS;
    return status;
}

// ---- Reading them ----

// Asked for none, it only counts.
static cudnnStatus_t get_configurations(const Descriptor *heuristic, int64_t wanted, int64_t *count,
                                        Descriptor *const *results) {
    cudnnStatus_t status = CUDNN_STATUS_SUCCESS;
    *count = wanted ? MIN(wanted, MADE_UP_ENGINES) : MADE_UP_ENGINES;
    if (heuristic->real) {
        cudnnBackendDescriptor_t *reals = (cudnnBackendDescriptor_t *)sim_calloc((size_t)wanted, sizeof *reals);
        for (int64_t i = 0; i < wanted; i++)
            reals[i] = results[i]->real;
        status = from_real(real_cudnn()->cudnnBackendGetAttribute(heuristic->real, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                                                  CUDNN_TYPE_BACKEND_DESCRIPTOR, wanted, count,
                                                                  wanted ? (void *)reals : NULL));
        free((void *)reals);
    }
    for (int i = 0; status == CUDNN_STATUS_SUCCESS && i < MIN(wanted, *count); i++) {
        results[i]->convolution = heuristic->convolution;
        results[i]->engine =
            heuristic->real ? real_engine(results[i]->real) : made_up_engine(&heuristic->convolution, i);
        results[i]->is_final = true;
    }
    return status;
}

static void get_notes(unsigned mask, int64_t wanted, int64_t *count, int *notes) {
    *count = 0;
    FOR_BITS (note, mask) {
        if (*count < wanted)
            notes[*count] = note;
        ++*count;
    }
}

// The kind of descriptor, and the type, of each attribute that can be read.
static const AttributeField GETTERS[] = {
    NESTED(ENGINEHEUR, ENGINEHEUR_RESULTS, engine, engine),
    NESTED(ENGINECFG, ENGINECFG_ENGINE, engine, engine),
    PLAIN(DEVICEPROP, DEVICEPROP_JSON_REPRESENTATION, CHAR, 1, device),
    PLAIN(ENGINE, ENGINE_GLOBAL_INDEX, INT64, 1, engine.index),
    PLAIN(ENGINE, ENGINE_NUMERICAL_NOTE, NUMERICAL_NOTE, 1, engine.numerical_notes),
    PLAIN(ENGINE, ENGINE_BEHAVIOR_NOTE, BEHAVIOR_NOTE, 1, engine.behaviour_notes),
    PLAIN(EXECUTION_PLAN, EXECUTION_PLAN_WORKSPACE_SIZE, INT64, 1, engine.workspace_bytes),
};

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t given, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t wanted, int64_t *count, void *values) {
    const Descriptor *descriptor = finalised(given);
    const AttributeField *getter = GETTERS;
    while (getter < GETTERS + COUNT_OF(GETTERS) && getter->name != name)
        getter++;
    if (getter == GETTERS + COUNT_OF(GETTERS))
        sim_fail("not simulated", "reading cuDNN's attribute %d", name);
    if (getter->kind != descriptor->kind || getter->type != type)
        sim_fail("bad argument", "attribute %d, of type %d, cannot be read from this descriptor", name, type);
    const void *field = (const char *)descriptor + getter->offset;
    *count = 1;
    if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS)
        return get_configurations(descriptor, wanted, count, (Descriptor *const *)values);
    if (type == CUDNN_TYPE_NUMERICAL_NOTE || type == CUDNN_TYPE_BEHAVIOR_NOTE) {
        get_notes(*(const unsigned *)field, wanted, count, values);
    } else if (type == CUDNN_TYPE_CHAR) {
        *count = 1 + snprintf(values, (size_t)wanted, "{\"deviceName\": \"simulated GPU %d\"}", descriptor->device);
    } else if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
        Descriptor *engine = *(Descriptor **)values;
        engine->engine = descriptor->engine;
        engine->is_final = true;
    } else {
        memcpy(values, field, getter->bytes);
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan, cudnnBackendDescriptor_t pack) {
    SIM_ENTER;
    sim_check_own_handle(handle, KIND);
    if (finalised(plan)->kind != CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR ||
        finalised(pack)->kind != CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
        sim_fail("bad argument", "%s needs a plan and a variant pack", sim_call());
    if (sim_has_fault("refused", __func__, sim_context()))
        return refuse(CUDNN_STATUS_EXECUTION_FAILED, "the simulator was told to fail");
    submit_convolution(plan, pack, handle->stream);
    return CUDNN_STATUS_SUCCESS;
}
