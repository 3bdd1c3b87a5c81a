"""The stand-in for the driver defers work, freezes captured arguments, acts out failures, and catches misuse."""

import ctypes
import re
import threading

import numpy as np
import pytest
from helpers import run

from gpusim.rig import GLOBAL, NOT_READY, RELAXED, THREAD_LOCAL, Rig, operand
from gpusim.simulated import read_report

ADD = "KERNEL add(float *y, int amount) { y[T] += amount; }"
OUT_OF_MEMORY, NO_DEVICE, INVALID_DEVICE, NO_BINARY, INVALID_PTX, NEWER_PTX, FAILED = 2, 100, 101, 209, 218, 222, 719
EXTERNAL = 1  # CU_EVENT_RECORD_EXTERNAL


@pytest.fixture
def rig(build):
    return Rig(build)


def on_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()


def add(gpu, y, amount, stream):
    gpu.describe(operand(y, 128, "y"))
    gpu.launch("add", y, amount, stream=stream)


def test_work_waits_for_the_host_to_wait(rig):
    def scenario(gpu):
        stream, y, source, early, late = gpu.stream(), gpu.empty(128), gpu.pinned(32), gpu.pinned(32), gpu.pinned(32)
        source[:] = 1
        gpu.cuMemcpyHtoDAsync(y, source, 128, stream)
        source[:] = 2  # too soon: the copy has not been made
        gpu.cuMemcpyDtoHAsync(early, y, 128, stream)
        event = gpu.event(stream)
        add(gpu, y, 5, stream)
        gpu.cuMemcpyDtoHAsync(late, y, 128, stream)
        assert gpu.status("cuEventQuery", event) == NOT_READY
        assert np.isnan(early[0])
        gpu.cuEventSynchronize(event)
        assert early[0] == 2
        assert np.isnan(late[0])
        assert [gpu.status("cuStreamQuery", stream) for _ in range(2)] == [NOT_READY, 0]
        assert late[0] == 7

    rig.run(scenario, rig.compile(ADD))


def test_a_graph_keeps_its_arguments_but_reads_memory_afresh(rig, tmp_path):
    def scenario(gpu):
        stream, side, y, host = gpu.stream(), gpu.stream(), gpu.zeros(32), gpu.pinned(32)
        gpu.cuMemFree(gpu.empty(1000))
        amount = np.array([3], np.int32)
        function = gpu.make("cuModuleGetFunction", gpu.module, b"add")
        pointer = np.array([y])
        doubled = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: np.multiply(host, 2, out=host))
        gpu.cuStreamBeginCapture(stream, GLOBAL)
        gpu.cuMemcpyHtoDAsync(y, host, 128, stream)
        gpu.cuStreamWaitEvent(side, gpu.event(stream), 0)
        arguments = np.array([pointer.ctypes.data, amount.ctypes.data])
        gpu.cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, side, arguments, None)
        gpu.cuStreamWaitEvent(stream, gpu.event(side), 0)
        gpu.cuMemcpyDtoHAsync(host, y, 64, stream)
        gpu.cuLaunchHostFunc(stream, doubled, None)
        graph = gpu.end_capture(stream)
        amount[0], host[:] = 100, 1
        assert gpu.get(y, 1) == 0
        for _ in range(3):
            gpu.cuGraphLaunch(graph, stream)
        gpu.cuGraphExecDestroy(graph)
        gpu.cuStreamSynchronize(stream)
        assert host[0] == (((1 + 3) * 2 + 3) * 2 + 3) * 2

    report = tmp_path / "report"
    rig.run(scenario, rig.compile(ADD + "__device__ int uncounted[9];"), GPUSIM_REPORT=report)
    steps, [total] = read_report(report, "step"), read_report(report, "total")
    assert len(steps) == 3
    wanted = {"launches": 1, "bytes_to_device": 128, "bytes_to_host": 64, "host_waits": 0, "allocations": 0}
    assert steps[2].items() >= (wanted | {"pageable_bytes": 0, "undescribed_pointers": 3}).items()
    assert (total["launches"], total["peak_bytes"], total["allocations"], total["pageable_bytes"]) == (3, 1128, 3, 132)


def test_only_a_wait_that_leaves_the_device_idle_is_a_host_wait(rig, tmp_path):
    def scenario(gpu):
        stream, y, events = gpu.stream(), gpu.empty(128), []
        gpu.cuMemsetD32Async(y, 0, 32, stream)
        for _ in range(4):
            add(gpu, y, 1, stream)
            events.append(gpu.event(stream))
        for event in events:
            gpu.cuEventSynchronize(event)

    rig.run(scenario, rig.compile(ADD), GPUSIM_REPORT=tmp_path / "report")
    [total] = read_report(tmp_path / "report", "total")
    assert (total["throttle_waits"], total["host_waits"]) == (3, 2)  # the rig waits once more at the end


def unordered_streams(gpu, bug):
    first, second, y = gpu.stream(), gpu.stream(), gpu.zeros(32)
    add(gpu, y, 1, first)
    if not bug:
        gpu.cuStreamWaitEvent(second, gpu.event(first), 0)
    add(gpu, y, 1, second)
    gpu.cuStreamSynchronize(second)
    assert gpu.get(y, 1) == 2


def upload_over_a_batch_in_use(gpu, bug):
    compute, upload, y, host = gpu.stream(), gpu.stream(), gpu.zeros(32), gpu.pinned(32)
    gpu.cuStreamBeginCapture(compute, GLOBAL)
    add(gpu, y, 1, compute)
    graph, before = gpu.end_capture(compute), gpu.event(compute)
    gpu.cuGraphLaunch(graph, compute)
    gpu.cuEventSynchronize(before if bug else gpu.event(compute))
    gpu.cuMemcpyHtoDAsync(y, host, 128, upload)


def pageable_copy_still_in_flight(gpu, bug):
    y = gpu.empty(128)
    gpu.cuMemcpyHtoD(y, np.zeros(32, np.float32), 128)
    add(gpu, y, 1, gpu.make("cuStreamCreate", int(bug)))  # a blocking stream follows the legacy one


def unordered_branches(gpu, bug):
    stream, side, y = gpu.stream(), gpu.stream(), gpu.zeros(64)
    gpu.cuStreamBeginCapture(stream, GLOBAL)
    gpu.cuStreamWaitEvent(side, gpu.event(stream), 0)
    add(gpu, y, 1, stream)
    add(gpu, y + 128 - 4 * bug, 1, side)
    gpu.cuStreamWaitEvent(stream, gpu.event(side), 0)
    gpu.end_capture(stream)


def device_pointer_read_by_host(gpu, bug):
    ctypes.c_float.from_address(gpu.zeros(1) if bug else gpu.pinned(1).ctypes.data).value  # noqa: B018


def copy_with_sides_swapped(gpu, bug):
    gpu.cuMemcpyHtoD(*(gpu.zeros(1), np.zeros(1))[:: -1 if bug else 1], 4)


def copy_past_tensor(gpu, bug):
    y = gpu.zeros(32)
    gpu.describe(operand(y, 64, "y"))
    gpu.cuMemcpyDtoH(np.zeros(32), y, 64 + bug)


def copy_onto_itself(gpu, bug):
    y = gpu.zeros(32)
    gpu.cuMemcpyDtoD(y, y + 64 - bug, 64)


def free_twice(gpu, bug):
    y = gpu.empty(4)
    for _ in range(1 + bug):
        gpu.cuMemFree(y)


def no_context_on_new_thread(gpu, bug):
    on_thread(lambda: (bug or gpu.use(), gpu.empty(4)))


def function_of_other_context(gpu, bug):
    gpu.make("cuCtxCreate", None, 0, 0)
    if not bug:
        gpu.cuCtxPopCurrent(None)
    add(gpu, gpu.zeros(32), 1, None)


def stream_of_other_device(gpu, bug):
    gpu.use(int(bug))
    stream = gpu.stream()
    gpu.use(0)
    add(gpu, gpu.zeros(32), 1, stream)


def event_of_other_device(gpu, bug):
    stream = gpu.stream()
    gpu.use(int(bug))
    gpu.event(stream)


def destroyed_stream(gpu, bug):
    stream = gpu.stream()
    gpu.cuStreamDestroy(stream if bug else gpu.stream())
    gpu.cuStreamSynchronize(stream)


def graph_outliving_its_memory(gpu, bug):
    stream, y = gpu.stream(), gpu.zeros(32)
    gpu.cuStreamBeginCapture(stream, GLOBAL)
    add(gpu, y, 1, stream)
    graph = gpu.end_capture(stream)
    gpu.cuMemFree(y if bug else 0)
    gpu.cuGraphLaunch(graph, stream)


def call_from_host_function(gpu, bug):
    function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: bug and gpu.cuCtxSynchronize())
    gpu.cuLaunchHostFunc(None, function, None)
    gpu.cuCtxSynchronize()


MISUSES = [
    (unordered_streams, "stream race: add writes y"),
    (upload_over_a_batch_in_use, "stream race: cuMemcpyHtoDAsync"),
    (pageable_copy_still_in_flight, "stream race"),
    (unordered_branches, "stream race"),
    (device_pointer_read_by_host, "device pointer: the host touches"),
    (copy_with_sides_swapped, "host pointer"),
    (lambda gpu, bug: gpu.cuMemcpyDtoH(gpu.zeros(1) if bug else np.zeros(1), gpu.zeros(1), 4), "device pointer"),
    (copy_past_tensor, "out of bounds: .* of y"),
    (lambda gpu, bug: gpu.cuMemcpyDtoH(gpu.pinned(4), gpu.zeros(8), 16 + bug), "out of bounds: .* pinned"),
    (lambda gpu, bug: gpu.get(gpu.empty(4) if bug else gpu.zeros(1), 1), "unwritten"),
    (lambda gpu, bug: gpu.cuMemsetD32(gpu.empty(8) + bug, 0, 1), "misaligned"),
    (copy_onto_itself, "overlap"),
    (free_twice, "bad free"),
    (no_context_on_new_thread, "wrong context: .* no current context"),
    (function_of_other_context, "wrong context"),
    (stream_of_other_device, "wrong context"),
    (event_of_other_device, "wrong context"),
    (destroyed_stream, "bad handle"),
    (graph_outliving_its_memory, "freed"),
    (call_from_host_function, "host function"),
    (lambda gpu, bug: gpu.make("cuDeviceGetAttribute", 21 if bug else 1, 0), "not simulated"),
]


@pytest.mark.parametrize(("scenario", "failure"), MISUSES)
def test_misuse_fails(rig, scenario, failure):
    rig.plant(scenario, failure, rig.compile(ADD), GPUSIM_DEVICES=2)


def forked(gpu, stream):
    side = gpu.stream()
    gpu.cuStreamWaitEvent(side, gpu.event(stream), 0)
    gpu.cuMemsetD32Async(gpu.y, 0, 1, side)


# Each is legal before a capture, and not during one.
ILLEGAL_IN_CAPTURE = {
    "allocate": lambda gpu, stream: gpu.empty(4),
    "pin": lambda gpu, stream: gpu.pinned(4),
    "free": lambda gpu, stream: gpu.cuMemFree(gpu.y),
    "wait for stream": lambda gpu, stream: gpu.cuStreamSynchronize(stream),
    "query stream": lambda gpu, stream: gpu.status("cuStreamQuery", stream),
    "wait for context": lambda gpu, stream: gpu.cuCtxSynchronize(),
    "wait for event": lambda gpu, stream: gpu.cuEventSynchronize(gpu.event(stream)),
    "depend on outside": lambda gpu, stream: gpu.cuStreamWaitEvent(stream, gpu.earlier, 0),
    "legacy stream": lambda gpu, stream: gpu.cuMemsetD32(gpu.y, 0, 1),
    "synchronous copy": lambda gpu, stream: gpu.cuMemcpyDtoH(np.zeros(1), gpu.y, 4),
    "pageable copy": lambda gpu, stream: gpu.cuMemcpyHtoDAsync(gpu.y, np.zeros(1), 4, stream),
    "cuBLAS handle": lambda gpu, stream: gpu.make("cublasCreate"),
    "fork without join": forked,
    "capture again": lambda gpu, stream: (gpu.cuStreamBeginCapture(stream, GLOBAL), gpu.end_capture(stream)),
}


@pytest.mark.parametrize("name", ILLEGAL_IN_CAPTURE)
def test_illegal_during_capture(rig, name):
    def scenario(gpu, bug):
        stream = gpu.make("cuStreamCreate", 0)
        gpu.y, gpu.earlier = gpu.zeros(1), gpu.event(stream)
        if not bug:
            ILLEGAL_IN_CAPTURE[name](gpu, stream)
        gpu.cuStreamBeginCapture(stream, THREAD_LOCAL)
        if bug:
            ILLEGAL_IN_CAPTURE[name](gpu, stream)
        gpu.end_capture(stream)

    rig.plant(scenario, "capture")


@pytest.mark.parametrize(("sound", "call"), [(THREAD_LOCAL, "allocate"), (RELAXED, "end")])
def test_capture_modes_bind_other_threads(rig, sound, call):
    def scenario(gpu, bug):
        stream = gpu.stream()
        gpu.cuStreamBeginCapture(stream, GLOBAL if bug else sound)
        on_thread(lambda: (gpu.use(), gpu.end_capture(stream) if call == "end" else gpu.empty(4)))
        if call != "end":
            gpu.end_capture(stream)

    rig.plant(scenario, "capture: .* thread")


@pytest.mark.parametrize(
    ("visible", "wanted"),
    [("2,0", [2, 0]), ("1,7,2", [1]), ("GPU-a2a2", [2]), ("", NO_DEVICE), ("-1", NO_DEVICE), ("1,1", INVALID_DEVICE)],
)
def test_visible_devices(rig, visible, wanted):
    def scenario(gpu):
        assert gpu.status("cuInit", 0) == (0 if isinstance(wanted, list) else wanted)
        if isinstance(wanted, list):
            assert gpu.make("cuDeviceGetCount") == len(wanted)
            for ordinal, number in enumerate(wanted):
                gpu.cuDeviceGetName(name := ctypes.create_string_buffer(64), 64, ordinal)
                assert name.value.decode() == f"simulated GPU {number}"

    rig.start(scenario, GPUSIM_DEVICES=3, CUDA_VISIBLE_DEVICES=visible).expect()


@pytest.mark.parametrize(("setting", "value", "status"), [("DEVICES", 0, NO_DEVICE), ("INIT_ERROR", 803, 803)])
def test_a_driver_that_cannot_start(rig, setting, value, status):
    def scenario(gpu):
        assert gpu.status("cuInit", 0) == status
        gpu.make("cuDeviceGetCount")

    rig.start(scenario, **{f"GPUSIM_{setting}": value}).expect("not initialised")


@pytest.mark.parametrize(
    ("setting", "call"), [("CONTEXT_ERROR", "cuDevicePrimaryCtxRetain"), ("CUBLAS_ERROR", "cublasCreate")]
)
def test_a_context_or_cublas_that_cannot_start(rig, setting, call):
    def scenario(gpu):
        gpu.cuInit(0)
        assert gpu.status(call, np.zeros(1), 0) == 3

    rig.start(scenario, **{f"GPUSIM_{setting}": 3}).expect()


def test_memory_runs_out(rig):
    def scenario(gpu):
        assert gpu.make("cuDeviceTotalMem", 0) == 2**20
        first = gpu.empty(2**20 - 100)
        assert gpu.make("cuMemGetInfo", np.zeros(1)) == 100
        assert gpu.status("cuMemAlloc", np.zeros(1), 101) == OUT_OF_MEMORY
        gpu.cuMemFree(first)
        gpu.empty(2**20)

    rig.run(scenario, GPUSIM_MEMORY="1M")
    rig.run(scenario, failure="bad setting: GPUSIM_MEMORY", GPUSIM_MEMORY="lots")


@pytest.mark.parametrize(
    ("setting", "value", "status"),
    [("CAPABILITY", 75, 0), ("CAPABILITY", 70, INVALID_PTX), ("DRIVER_VERSION", 12080, NEWER_PTX)],
)
def test_modules_need_a_new_enough_device_and_driver(rig, setting, value, status):
    ptx = rig.compile(ADD).encode()

    def scenario(gpu):
        major, minor = (gpu.make("cuDeviceGetAttribute", attribute, 0) for attribute in (75, 76))
        assert value in (10 * major + minor, gpu.make("cuDriverGetVersion"))
        assert gpu.status("cuModuleLoadData", np.zeros(1), ptx) == status
        assert gpu.status("cuModuleLoadData", np.zeros(1), b"\x7fELF") == NO_BINARY

    rig.run(scenario, **{f"GPUSIM_{setting}": value})


def test_a_failed_launch_is_late_and_sticky(rig):
    ptx = rig.compile(ADD)

    def scenario(gpu):
        gpu.use()
        gpu.load(ptx)
        y = gpu.zeros(32)
        for wanted in 0, FAILED:
            add(gpu, y, 1, None)
            assert [gpu.status("cuCtxSynchronize") for _ in range(2)] == [wanted] * 2

    rig.start(scenario, GPUSIM_FAILING_LAUNCH=2).expect()


def test_old_names_are_not_exported(rig):
    def scenario(gpu):
        driver = ctypes.CDLL("libcuda.so.1")
        assert [hasattr(driver, name) for name in ("cuMemAlloc", "cuMemAlloc_v2")] == [False, True]

    rig.run(scenario)


def test_only_an_external_record_times_a_graph(rig):
    def scenario(gpu, bug):
        stream, elapsed = gpu.stream(), ctypes.c_float()
        events = [gpu.make("cuEventCreate", 0) for _ in range(2)]
        gpu.cuStreamBeginCapture(stream, RELAXED)
        for event in events:
            gpu.cuEventRecordWithFlags(event, stream, 0 if bug else EXTERNAL)
        graph = gpu.end_capture(stream)
        for _ in range(2):
            gpu.cuGraphLaunch(graph, stream)
            assert gpu.status("cuEventElapsedTime", ctypes.byref(elapsed), *events) == NOT_READY
            gpu.cuStreamSynchronize(stream)
            gpu.cuEventElapsedTime(ctypes.byref(elapsed), *events)

    rig.plant(scenario, "capture: .* last recorded in a capture")
    rig.plant(
        lambda gpu, bug: gpu.cuEventRecordWithFlags(gpu.make("cuEventCreate", 0), gpu.stream(), EXTERNAL if bug else 0),
        "bad argument",
    )


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("libcuda.so.1", "stubs/libcuda.so"),
        ("libcublas.so.13", "libcublas.so.13"),
        ("libcublasLt.so.13", "libcublasLt.so.13"),
        ("libcudnn.so.9", "libcudnn.so.9"),
        ("libnccl.so.2", "libnccl.so.2"),
    ],
)
def test_nvidia_exports_every_function_under_the_same_name(rig, ours, theirs):
    """So whatever an executable finds here, it finds on hardware, in the same version. Neither library is loaded."""
    paths = [rig.folder / ours, rig.toolkit.parent / theirs]
    if not all(path.exists() for path in paths):
        pytest.skip(f"the toolkit has no {theirs}")
    simulated, real = (set(re.findall(r" [TW] ((?:cu|nccl)\w+)", run("nm", "-D", path).stdout)) for path in paths)
    assert len(simulated) > 10
    assert simulated - real == set()
