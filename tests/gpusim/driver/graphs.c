// Stream capture and graphs. A graph is the captured work, with its arguments as they were then.
#include "tests/gpusim/driver/driver.h"

static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

bool sim_is_capturing(CUstream stream) {
    return resolve_stream(stream)->capture;
}

// The rule is given under cuThreadExchangeStreamCaptureMode in cuda.h.
void sim_forbid_during_capture(void) {
    for (int slot = 0; slot < driver.stream_count && thread_mode != CU_STREAM_CAPTURE_MODE_RELAXED; slot++) {
        CUgraph capture = driver.streams[slot]->capture;
        if (!capture || capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED)
            continue;
        if (pthread_equal(capture->thread, pthread_self()))
            sim_fail("capture", "%s is not allowed while this thread captures a stream", sim_call());
        if (capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL)
            sim_fail("capture", "%s is not allowed while another thread captures a stream in global mode", sim_call());
    }
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    CUstreamCaptureMode previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
    DRIVER_ENTER;
    CUstream stream = resolve_stream(handle);
    if (stream->capture || stream == stream->handle.context->legacy_stream)
        sim_fail("capture", "neither the legacy stream nor one that is being captured can begin a capture");
    CUgraph graph = stream->capture = sim_new_handle("graph", sizeof *graph, stream->handle.context);
    graph->order = sim_calloc(1, sizeof(Order));
    graph->origin = stream;
    graph->thread = pthread_self();
    graph->mode = mode;
    return CUDA_SUCCESS;
}

void capture_node(CUstream stream, GraphNode node) {
    CUgraph graph = stream->capture;
    node.slot = stream->slot;
    node.position = order_tick(graph->order, stream->slot);
    if (node.work)
        order_touch(graph->order, stream->slot, node.work);
    if (stream == graph->origin)
        vec_push(driver.arena, &graph->nodes, node);
    else
        vec_push(driver.arena, &graph->branches, node);
}

CUresult launch_result(CUstream stream) {
    Device *device = stream->handle.context->device;
    if (!stream->capture)
        return device->error;
    if (device->number == driver.faulty_device &&
        ++device->captured_launches == sim_setting("GPUSIM_SPOILING_LAUNCH", 0))
        stream->capture->is_spoilt = true;
    return stream->capture->is_spoilt ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : device->error;
}

static CUresult destroy_graph(CUgraph graph, const char *kind) {
    sim_check_handle(graph, kind);
    FOR_EACH (node, graph->nodes)
        if (node->work)
            sim_release_work(node->work);
    FOR_EACH (node, graph->branches)
        if (node->work)
            sim_release_work(node->work);
    graph->handle.destroyed = true;
    return CUDA_SUCCESS;
}

void adopt_branches(CUgraph graph) {
    const Clock *clock = &graph->order->streams[graph->origin->slot];
    int left = 0;
    FOR_EACH (node, graph->branches) {
        if (node->position <= clock->passed[node->slot])
            vec_push(driver.arena, &graph->nodes, *node);
        else
            graph->branches.items[left++] = *node;
    }
    graph->branches.count = left;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    DRIVER_ENTER;
    *status = sim_is_capturing(stream) ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *result) {
    DRIVER_ENTER;
    CUstream origin = resolve_stream(handle);
    CUgraph graph = origin->capture;
    if (!graph || graph->origin != origin)
        sim_fail("capture", "a capture must end on the stream where it began");
    if (graph->mode != CU_STREAM_CAPTURE_MODE_RELAXED && !pthread_equal(graph->thread, pthread_self()))
        sim_fail("capture", "a capture must end on the thread where it began");
    for (int slot = 0; slot < driver.stream_count; slot++) {
        if (!graph->is_spoilt &&
            graph->order->streams[slot].passed[slot] > graph->order->streams[origin->slot].passed[slot])
            sim_fail("capture", "a stream that forked from the capture has not joined it again");
        if (driver.streams[slot]->capture == graph)
            driver.streams[slot]->capture = NULL;
    }
    order_destroy(graph->order);
    graph->order = NULL;
    *result = graph->is_spoilt ? NULL : graph;
    if (*result)
        return CUDA_SUCCESS;
    destroy_graph(graph, "graph");
    return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

// An executable graph is a graph under another kind of handle, so that either may be destroyed first.
CUresult cuGraphInstantiate(CUgraphExec *executable, CUgraph graph, unsigned long long flags) {
    DRIVER_ENTER;
    sim_check_own_handle(graph, "graph");
    require_argument(flags == 0, "flags of 0");
    CUgraph copy = sim_new_handle("executable graph", sizeof *copy, graph->handle.context);
    step_counts(graph->handle.context)->instantiations++;
    copy->nodes = graph->nodes;
    FOR_EACH (node, copy->nodes)
        if (node->work)
            node->work->references++;
    *executable = (CUgraphExec)copy;
    return CUDA_SUCCESS;
}

static CUstream launch_stream(CUgraphExec executable, CUstream handle) {
    sim_check_own_handle(executable, "executable graph");
    CUstream stream = resolve_stream(handle);
    sim_check_own_handle(stream, "stream");
    if (stream->capture)
        sim_fail("capture", "%s was called on a stream that is being captured", sim_call());
    return stream;
}

CUresult cuGraphUpload(CUgraphExec executable, CUstream stream) {
    DRIVER_ENTER;
    launch_stream(executable, stream);
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream handle) {
    DRIVER_ENTER;
    CUstream stream = launch_stream(executable, handle);
    FOR_EACH (node, ((CUgraph)executable)->nodes) {
        if (node->work) {
            node->work->references++;
            queue_work(stream, node->work);
        } else {
            record_event(node->event, stream);
        }
    }
    end_step(sim_context());
    return sim_context()->device->error;
}

CUresult cuGraphDestroy(CUgraph graph) {
    DRIVER_ENTER;
    return destroy_graph(graph, "graph");
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
    DRIVER_ENTER;
    return destroy_graph((CUgraph)executable, "executable graph");
}
