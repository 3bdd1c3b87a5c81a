"""The stand-in for NCCL gives the right answers across threads and processes, and fails when ranks disagree."""

import ctypes
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pytest

from gpusim.rig import NOT_READY, THREAD_LOCAL, Rig, operand
from gpusim.simulated import require_nccl

TYPES = {"i1": 0, "u1": 1, "i4": 2, "u4": 3, "i8": 4, "u8": 5, "f4": 7, "f8": 8}
SUM, PRODUCT, MAXIMUM, MINIMUM, AVERAGE = range(5)
INVALID_USAGE, REMOTE_ERROR, IN_PROGRESS = 5, 6, 7
FLOAT = TYPES["f4"]


class UniqueId(ctypes.Structure):
    _fields_ = (("internal", ctypes.c_char * 128),)


@pytest.fixture
def rig(build):
    require_nccl(build)
    return Rig(build)


@dataclass
class Rank:
    number: int
    communicator: int
    stream: int
    buffer: int  # 16 floats, each 1 + number

    def reduce(self, gpu, count=8, dtype=FLOAT, reduction=SUM):
        gpu.ncclAllReduce(self.buffer, self.buffer, count, dtype, reduction, self.communicator, self.stream)

    def broadcast(self, gpu, root=0):
        gpu.ncclBroadcast(self.buffer, self.buffer, 8, FLOAT, root, self.communicator, self.stream)

    def first_value(self, gpu):
        gpu.use(self.number)
        return gpu.get(self.buffer, 1)[0]


def make_rank(gpu, number, communicator):
    gpu.use(number)
    return Rank(number, communicator, gpu.stream(), gpu.put(np.full(16, 1 + number, np.float32)))


def local_ranks(gpu, size):
    communicators = np.zeros(size, np.int64)
    gpu.ncclCommInitAll(communicators, size, None)
    return [make_rank(gpu, number, int(communicator)) for number, communicator in enumerate(communicators)]


def as_threads(rig, body, size=2, failure=None, **settings):
    """Runs body(gpu, rank) on a thread for each device."""

    def scenario(gpu):
        all_started = threading.Barrier(size)

        def serve(rank):
            gpu.use(rank.number)
            all_started.wait()  # or the pool might give two ranks to one thread
            body(gpu, rank)
            gpu.cuCtxSynchronize()

        list(ThreadPoolExecutor(size).map(serve, local_ranks(gpu, size)))

    rig.run(scenario, failure=failure, GPUSIM_DEVICES=size, **settings)


def start_processes(rig, body, size=2):
    """Starts body(gpu, rank) in a process for each device. Rank 0 sends the id to the others."""
    inlet, outlet = os.pipe()

    def scenario(gpu, number):
        gpu.use(number)
        unique = UniqueId()
        if number == 0:
            gpu.ncclGetUniqueId(ctypes.byref(unique))
            os.write(outlet, bytes(unique) * size)
        unique = UniqueId.from_buffer_copy(os.read(inlet, 128))
        body(gpu, make_rank(gpu, number, gpu.make("ncclCommInitRank", size, unique, number)))

    processes = [rig.start(lambda gpu, number=i: scenario(gpu, number), GPUSIM_DEVICES=size) for i in range(size)]
    os.close(inlet)
    os.close(outlet)
    return processes


def every_collective(gpu, rank):
    """For three ranks, with sizes from nothing to several chunks."""
    tail = rank.communicator, rank.stream
    for (dtype, code), count in zip(TYPES.items(), [5, 1, 70001, 3, 9, 2, 200003, 40000]):
        values = np.random.default_rng(code).integers(1, 5, (3, count)).astype(dtype)
        own, result = gpu.put(values[rank.number]), gpu.empty(values.nbytes)
        for reduction, name in enumerate(["sum", "prod", "max", "min", "mean"]):
            gpu.ncclAllReduce(own, result, count, code, reduction, *tail)
            assert (gpu.get(result, count, dtype) == getattr(values, name)(0).astype(dtype)).all(), (dtype, name)
        gpu.ncclReduce(own, result if rank.number == 2 else None, count, code, SUM, 2, *tail)
        assert rank.number != 2 or (gpu.get(result, count, dtype) == values.sum(0)).all()
        gpu.ncclReduceScatter(gpu.put(values * (rank.number + 1)), result, count, code, SUM, *tail)
        assert (gpu.get(result, count, dtype) == 6 * values[rank.number]).all()
        gpu.ncclAllGather(own, result, count, code, *tail)
        gpu.ncclAllReduce(None, None, 0, code, SUM, *tail)
        gpu.ncclBroadcast(own if rank.number == 1 else None, own, count, code, 1, *tail)
        assert (gpu.get(result, (3, count), dtype) == values).all()
        assert (gpu.get(own, count, dtype) == values[1]).all()

    gpu.cuStreamBeginCapture(rank.stream, THREAD_LOCAL)
    rank.reduce(gpu)
    graph = gpu.end_capture(rank.stream)
    for _ in range(3):
        gpu.cuGraphLaunch(graph, rank.stream)
    assert rank.first_value(gpu) == 6 * 3 * 3
    gpu.ncclCommDestroy(rank.communicator)


def test_collectives_between_threads(rig):
    as_threads(rig, every_collective, size=3)


def test_collectives_between_processes(rig):
    for process in start_processes(rig, every_collective, size=3):
        process.expect()


def test_one_thread_must_group_its_ranks(rig):
    def scenario(gpu, bug):
        ranks = local_ranks(gpu, 3)
        if not bug:
            gpu.ncclGroupStart()
        for rank in ranks:
            rank.reduce(gpu)
        if not bug:
            assert ranks[0].first_value(gpu) == 1  # nothing is queued until the group ends
            gpu.ncclGroupEnd()
        assert [rank.first_value(gpu) for rank in ranks] == [6, 6, 6]

    rig.plant(scenario, "collective grouping: one thread", GPUSIM_DEVICES=3)


def in_order(gpu, rank, odd):
    for call in [rank.reduce, rank.broadcast][:: -1 if odd else 1]:
        call(gpu)


def in_groups(gpu, rank, odd):
    gpu.ncclGroupStart()
    rank.reduce(gpu)
    if odd:
        gpu.ncclGroupEnd()
        gpu.ncclGroupStart()
    rank.reduce(gpu)
    gpu.ncclGroupEnd()


def in_graph(gpu, rank, odd):
    if odd:
        gpu.cuStreamBeginCapture(rank.stream, THREAD_LOCAL)
    rank.reduce(gpu)
    if odd:
        gpu.cuGraphLaunch(gpu.end_capture(rank.stream), rank.stream)


MISMATCHES = {
    "operation": in_order,
    "size": lambda gpu, rank, odd: rank.reduce(gpu, count=8 + odd),
    "type": lambda gpu, rank, odd: rank.reduce(gpu, dtype=TYPES["i4" if odd else "f4"]),
    "reduction": lambda gpu, rank, odd: rank.reduce(gpu, reduction=MAXIMUM if odd else SUM),
    "root": lambda gpu, rank, odd: rank.broadcast(gpu, root=int(odd)),
    "grouping": in_groups,
    "capture": in_graph,
}


@pytest.mark.parametrize("what", MISMATCHES)
def test_ranks_must_agree(rig, what):
    calls = MISMATCHES[what]
    as_threads(rig, lambda gpu, rank: calls(gpu, rank, True), size=3)
    as_threads(rig, lambda gpu, rank: calls(gpu, rank, rank.number == 2), 3, f"collective mismatch: the {what} ")


def test_ranks_must_launch_graphs_of_one_capture(rig):
    def body(gpu, rank, bug):
        graphs = []
        for _ in range(2):
            gpu.cuStreamBeginCapture(rank.stream, THREAD_LOCAL)
            rank.reduce(gpu)
            graphs.append(gpu.end_capture(rank.stream))
        gpu.cuGraphLaunch(graphs[rank.number if bug else 1], rank.stream)

    as_threads(rig, lambda gpu, rank: body(gpu, rank, False))
    as_threads(rig, lambda gpu, rank: body(gpu, rank, True), failure="collective mismatch: the capture")


def test_one_thread_cannot_capture_for_several_ranks(rig):
    def scenario(gpu, bug):
        ranks = local_ranks(gpu, 2)
        gpu.ncclGroupStart()
        for rank in ranks:
            if bug:
                gpu.cuStreamBeginCapture(rank.stream, THREAD_LOCAL)
            rank.reduce(gpu)
        gpu.ncclGroupEnd()

    rig.plant(scenario, "collective grouping: .* in graphs", GPUSIM_DEVICES=2)


def test_processes_must_agree(rig):
    def body(gpu, rank):
        rank.reduce(gpu, count=8 + rank.number)
        gpu.cuCtxSynchronize()

    for process in start_processes(rig, body):
        process.expect("collective mismatch: the size .* 8 ncclFloat32 .* 9 ncclFloat32")


def reduce_tensor(gpu, rank, bug):
    gpu.describe(*[operand(rank.buffer, 32)] * 2)
    rank.reduce(gpu, count=8 + bug)


def gather_in_place(gpu, rank, bug):
    gpu.ncclAllGather(rank.buffer + 32 * rank.number + 4 * bug, rank.buffer, 8, FLOAT, rank.communicator, rank.stream)


def reduce_on_other_device(gpu, rank, bug):
    gpu.use(rank.number ^ bug)
    replace(rank, stream=gpu.stream()).reduce(gpu)


def reduce_after_destroying(gpu, rank, bug):
    if bug:
        gpu.ncclCommDestroy(rank.communicator)
    rank.reduce(gpu)


def read_while_reducing(gpu, rank, bug):
    rank.reduce(gpu)
    gpu.cuMemcpyDtoHAsync(gpu.pinned(1), rank.buffer, 4, gpu.stream() if bug else rank.stream)


MISUSES = {
    "out of bounds": reduce_tensor,
    "(overlap|out of bounds)": gather_in_place,
    "unwritten": lambda gpu, rank, bug: replace(rank, buffer=gpu.empty(32) if bug else rank.buffer).reduce(gpu),
    "host pointer": lambda gpu, rank, bug: replace(rank, buffer=np.ones(8) if bug else rank.buffer).reduce(gpu),
    "wrong context": reduce_on_other_device,
    "bad handle": reduce_after_destroying,
    "stream race": read_while_reducing,
    "collective grouping: ncclGroupEnd": lambda gpu, rank, bug: bug and gpu.ncclGroupEnd(),
    "collective stall": lambda gpu, rank, bug: (bug and rank.number) or rank.reduce(gpu),
}


@pytest.mark.parametrize("rule", MISUSES)
def test_misuse_fails(rig, rule):
    as_threads(rig, lambda gpu, rank: MISUSES[rule](gpu, rank, False))
    timeout = 0 if rule == "collective stall" else 60
    as_threads(rig, lambda gpu, rank: MISUSES[rule](gpu, rank, True), failure=rule, GPUSIM_NCCL_TIMEOUT=timeout)


def test_a_communicator_keeps_its_order_across_streams(rig):
    def body(gpu, rank):
        second = replace(rank, stream=gpu.stream(), buffer=gpu.zeros(4))
        rank.reduce(gpu)
        second.reduce(gpu, count=4)
        gpu.cuStreamSynchronize((second if rank.number else rank).stream)
        assert rank.first_value(gpu) == 3

    as_threads(rig, body)


def test_one_thread_must_group_its_joining(rig):
    def scenario(gpu, bug):
        gpu.ncclGetUniqueId(ctypes.byref(unique := UniqueId()))
        if not bug:
            gpu.ncclGroupStart()
        ranks = [(gpu.use(i), make_rank(gpu, i, gpu.make("ncclCommInitRank", 2, unique, i)))[1] for i in range(2)]
        gpu.ncclGroupEnd()
        gpu.ncclGroupStart()
        for rank in ranks:
            rank.reduce(gpu)
        gpu.ncclGroupEnd()
        assert ranks[1].first_value(gpu) == 3

    rig.run(lambda gpu: scenario(gpu, False), GPUSIM_DEVICES=2)
    rig.run(lambda gpu: scenario(gpu, True), failure="collective stall: .* joining", GPUSIM_NCCL_TIMEOUT=0)


def test_joining_without_blocking(rig):
    def scenario(gpu):
        gpu.ncclGetUniqueId(ctypes.byref(unique := UniqueId()))
        config, communicators, state = np.zeros(32, np.uint32), np.zeros((2, 1), np.int64), ctypes.c_int()
        config[2] = 0xCAFEBEEF  # the magic number; `blocking` is 0
        for number, wanted in enumerate([IN_PROGRESS, 0]):
            gpu.use(number)
            assert gpu.status("ncclCommInitRankConfig", communicators[number], 2, unique, number, config) == wanted
            gpu.ncclCommGetAsyncError(communicators.item(0), ctypes.byref(state))
            assert state.value == wanted

    rig.run(scenario, GPUSIM_DEVICES=2)


def test_two_ranks_cannot_share_a_device(rig):
    def scenario(gpu):
        assert gpu.status("ncclCommInitAll", np.zeros(2, np.int64), 2, np.ones(2, np.int32)) == INVALID_USAGE

    rig.run(scenario, GPUSIM_DEVICES=2)


def test_a_rank_that_is_busy_on_the_host_does_not_hold_up_another(rig):
    inlet, outlet = os.pipe()

    def body(gpu, rank):
        rank.reduce(gpu)
        if rank.number == 0:
            os.read(inlet, 1)
        assert rank.first_value(gpu) == 3
        os.write(outlet, b"!")

    for process in start_processes(rig, body):
        process.expect()
    os.close(inlet)
    os.close(outlet)


@pytest.mark.parametrize("ending", ["exit", "abort"])
def test_a_lost_rank_is_an_asynchronous_error_that_aborting_clears(rig, ending):
    def body(gpu, rank):
        if rank.number == 1:
            return gpu.ncclCommAbort(rank.communicator) if ending == "abort" else os._exit(0)
        rank.reduce(gpu)
        state = ctypes.c_int()
        while state.value != REMOTE_ERROR:
            assert gpu.status("cuStreamQuery", rank.stream) == NOT_READY
            gpu.ncclCommGetAsyncError(rank.communicator, ctypes.byref(state))
            time.sleep(0.001)
        gpu.ncclCommAbort(rank.communicator)
        assert np.isnan(rank.first_value(gpu))

    for process in start_processes(rig, body):
        process.expect()
