"""Drives the simulated GPU's libraries directly, each scenario in a process of its own."""

import ctypes
import functools
import os
import re
import signal
import tempfile
import traceback
from pathlib import Path

import numpy as np
from helpers import cmake_settings

from gpusim.simulated import simulator

FAILURE_STATUS = 70
NON_BLOCKING = 1
NOT_READY = 600
GLOBAL, THREAD_LOCAL, RELAXED = range(3)


class Operand(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_char_p if name == "name" else ctypes.c_uint64)
        for name in ("pointer", "base", "bytes", "name", "written", "temporary")
    )


def operand(address, size, name="x", *, written=True, temporary=False, offset=0):
    return Operand(address + offset, address, size, name.encode(), written, temporary)


def as_argument(value):
    if isinstance(value, np.ndarray):
        return ctypes.c_void_p(value.ctypes.data)
    return ctypes.c_int64(value) if isinstance(value, int) else value


class Gpu:
    """The stand-ins' functions, as attributes that insist on success, and shorthands for common sequences."""

    def __init__(self, folder):
        self.libraries = [ctypes.CDLL(str(path)) for path in sorted(folder.glob("lib*.so.*"))]

    def status(self, name, *arguments):
        """Calls the newest version of a function, and gives its result."""
        versions = (getattr(library, name + end, None) for end in ("_v4", "_v2", "") for library in self.libraries)
        return next(filter(None, versions))(*map(as_argument, arguments))

    def __getattr__(self, name):
        def call(*arguments):
            status = self.status(name, *arguments)
            assert status == 0 or name.startswith("gpusim"), f"{name} gave {status}"

        return call

    def make(self, name, *arguments):
        """What a function writes through its first argument."""
        result = ctypes.c_uint64()
        getattr(self, name)(ctypes.byref(result), *arguments)
        return result.value

    def use(self, device=0):
        self.cuInit(0)
        context = self.make("cuDevicePrimaryCtxRetain", device)
        self.cuCtxSetCurrent(context)
        return context

    def stream(self):
        return self.make("cuStreamCreate", NON_BLOCKING)

    def event(self, stream):
        """A new event, recorded on the stream."""
        event = self.make("cuEventCreate", 0)
        self.cuEventRecord(event, stream)
        return event

    def empty(self, size):
        return self.make("cuMemAlloc", size)

    def pinned(self, count):
        address = self.make("cuMemAllocHost", 4 * count)
        return np.frombuffer((ctypes.c_float * count).from_address(address), np.float32)

    def put(self, array):
        address = self.empty(array.nbytes)
        self.cuMemcpyHtoD(address, np.ascontiguousarray(array), array.nbytes)
        self.cuCtxSynchronize()
        return address

    def zeros(self, count):
        return self.put(np.zeros(count, np.float32))

    def get(self, address, shape, dtype=np.float32):
        array = np.empty(shape, dtype)
        self.cuCtxSynchronize()
        self.cuMemcpyDtoH(array, address, array.nbytes)
        return array

    def load(self, ptx):
        self.module = self.make("cuModuleLoadData", ptx.encode())

    def describe(self, *operands):
        self.gpusimDescribeOperands((Operand * len(operands))(*operands), len(operands))

    def launch(self, name, *arguments, grid=1, block=32, shared=0, stream=None):
        """Each argument is an integer of up to eight bytes."""
        function = self.make("cuModuleGetFunction", self.module, name.encode())
        values = np.array(arguments, np.int64)
        places = np.array([values.ctypes.data + 8 * i for i in range(len(values))], np.uint64)
        sizes = [int(size) for sizes in (grid, block) for size in [*np.atleast_1d(sizes), 1, 1][:3]]
        self.cuLaunchKernel(function, *sizes, shared, stream, places, None)

    def end_capture(self, stream):
        """Gives the executable graph."""
        graph = ctypes.c_uint64()
        self.cuStreamEndCapture(stream, ctypes.byref(graph))
        executable = self.make("cuGraphInstantiateWithFlags", graph.value, 0)
        self.cuGraphDestroy(graph.value)
        return executable


class Process:
    """A forked process that runs `scenario(gpu)`. Settings are environment variables."""

    def __init__(self, folder, scenario, settings):
        self.messages = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.pid = os.fork()
        if self.pid:
            return
        status = 1
        try:
            signal.alarm(300)
            os.dup2(self.messages.fileno(), 2)
            os.environ.pop("CUDA_VISIBLE_DEVICES", None)
            os.environ.update({name: str(value) for name, value in settings.items()})
            scenario(Gpu(folder))
            status = 0
        except BaseException:
            os.write(2, traceback.format_exc().encode())
        finally:
            ctypes.CDLL(None).exit(status)  # with C's exit handlers, and without Python's

    def expect(self, failure=None):
        """Waits, and requires success or, given a pattern, the simulator's failure with a message that matches."""
        status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        with self.messages:
            self.messages.seek(0)
            messages = self.messages.read()
        assert status == (FAILURE_STATUS if failure else 0), messages
        assert not failure or re.search(f"^gpusim: {failure}", messages, re.MULTILINE), messages


class Rig:
    def __init__(self, build):
        self.folder = simulator(build)["LD_LIBRARY_PATH"]
        self.toolkit = Path(cmake_settings(build)["CUDA_nvrtc_LIBRARY"])

    def compile(self, source, *options):
        """PTX for CUDA source, in which KERNEL starts a kernel and T is the thread's number in the grid."""
        return compile_ptx(self.toolkit, source, options or ("-arch=compute_75",))

    def start(self, scenario, **settings):
        return Process(self.folder, scenario, settings)

    def run(self, scenario, ptx=None, failure=None, **settings):
        """Runs a scenario on device 0, with the module loaded, and then waits for the device."""

        def whole(gpu):
            gpu.use()
            if ptx:
                gpu.load(ptx)
            scenario(gpu)
            gpu.cuCtxSynchronize()

        self.start(whole, **settings).expect(failure)

    def plant(self, scenario, failure, ptx=None, **settings):
        """`scenario(gpu, bug)` must pass without its bug, and fail with it."""
        self.run(lambda gpu: scenario(gpu, False), ptx, **settings)
        self.run(lambda gpu: scenario(gpu, True), ptx, failure, **settings)


@functools.cache
def compile_ptx(library, source, options):
    for builtins in Path(library).parent.glob("libnvrtc-builtins.so.*"):  # which NVRTC opens by name alone
        ctypes.CDLL(str(builtins))
    nvrtc, program, size = ctypes.CDLL(str(library)), ctypes.c_void_p(), ctypes.c_size_t()
    prelude = '#define KERNEL extern "C" __global__ void\n#define T (blockIdx.x * blockDim.x + threadIdx.x)\n'
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), (prelude + source).encode(), b"test.cu", 0, None, None)
    words = [word.encode() for word in ("--no-cache", *options)]
    failed = nvrtc.nvrtcCompileProgram(program, len(words), (ctypes.c_char_p * len(words))(*words))
    getter = "nvrtcGetProgramLog" if failed else "nvrtcGetPTX"
    getattr(nvrtc, getter + "Size")(program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value)
    getattr(nvrtc, getter)(program, text)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    assert not failed, text.value.decode()
    return text.value.decode()
