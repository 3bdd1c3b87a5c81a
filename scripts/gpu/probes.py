"""Asks NVIDIA's libraries directly, and prints JSON. usage: probes.py versions | cudnn-device | instructions"""

from __future__ import annotations

import ctypes
import importlib.metadata
import json
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from ctypes import byref, c_int, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

WARP = 32
CAPABILITY_ATTRIBUTES = (75, 76)
DEVICEPROP_DESCRIPTOR, DEVICEPROP_DEVICE_ID, DEVICEPROP_JSON = 38, 2700, 2702
TYPE_INT32, TYPE_CHAR = 23, 24

Figures = dict[str, Any]


class Library:
    """Its functions are attributes that insist on a status of 0."""

    def __init__(self, *names: str) -> None:
        from_pip = [
            str(path) for name in names for root in sys.path for path in Path(root).glob(f"nvidia/*/lib/{name}")
        ]
        for candidate in [*names, *from_pip]:
            with suppress(OSError):
                self.raw = ctypes.CDLL(candidate)
                return
        raise OSError(f"{names[0]} cannot be loaded")

    def __getattr__(self, name: str) -> Callable[..., None]:
        def call(*arguments: object) -> None:
            if status := getattr(self.raw, name)(*arguments):
                sys.exit(f"{name} failed with status {status}")

        return call


def open_driver() -> tuple[Library, int]:
    """Makes the first GPU's context current, and gives its compute capability too."""
    driver, context, major, minor = Library("libcuda.so.1"), c_void_p(), c_int(), c_int()
    driver.cuInit(0)
    driver.cuDevicePrimaryCtxRetain(byref(context), 0)
    driver.cuCtxSetCurrent(context)
    for value, attribute in zip((major, minor), CAPABILITY_ATTRIBUTES):
        driver.cuDeviceGetAttribute(byref(value), attribute, 0)
    return driver, 10 * major.value + minor.value


def versions() -> Figures:
    (driver, capability), version = open_driver(), c_int()
    driver.cuDriverGetVersion(byref(version))
    figures: Figures = {"capability": capability, "driver": version.value, "cublaslt": None, "cudnn": None}
    with suppress(OSError):
        figures["cublaslt"] = Library("libcublasLt.so.13", "libcublasLt.so.12").raw.cublasLtGetVersion()
    with suppress(OSError):
        figures["cudnn"] = Library("libcudnn.so.9").raw.cudnnGetVersion()
    for package in ("torch", "triton", "numpy"):
        with suppress(importlib.metadata.PackageNotFoundError):
            figures[package] = importlib.metadata.version(package)
    if shutil.which("nvidia-smi"):
        query = "--query-gpu=name,driver_version,memory.total,power.limit,clocks.max.sm,clocks.max.memory"
        done = subprocess.run(["nvidia-smi", query, "--format=csv"], capture_output=True, text=True, check=False)
        figures["nvidia_smi"] = done.stdout.splitlines()
    return figures | {"python": platform.python_version(), "system": platform.platform()}


def cudnn_device() -> Figures:
    open_driver()
    try:
        cudnn = Library("libcudnn.so.9")
    except OSError as error:
        return {"status": "absent", "reason": str(error)}
    descriptor, length, text = c_void_p(), c_int64(), ctypes.create_string_buffer(1 << 14)
    cudnn.cudnnBackendCreateDescriptor(DEVICEPROP_DESCRIPTOR, byref(descriptor))
    cudnn.cudnnBackendSetAttribute(descriptor, DEVICEPROP_DEVICE_ID, TYPE_INT32, c_int64(1), byref(c_int(0)))
    cudnn.cudnnBackendFinalize(descriptor)
    cudnn.cudnnBackendGetAttribute(descriptor, DEVICEPROP_JSON, TYPE_CHAR, c_int64(0), byref(length), None)
    cudnn.cudnnBackendGetAttribute(descriptor, DEVICEPROP_JSON, TYPE_CHAR, length, byref(length), text)
    return {"description": json.loads(text.value)}


def run_instructions(driver: Library, words: np.ndarray) -> np.ndarray:
    """For each lane: four words each of ldmatrix, its transpose and mma, and then two of cvt."""
    results = np.zeros((WARP, 4, 4), np.uint32)
    module, function, source, target = c_void_p(), c_void_p(), c_uint64(), c_uint64()
    driver.cuModuleLoadData(byref(module), Path(__file__).with_name("instructions.ptx").read_bytes())
    driver.cuModuleGetFunction(byref(function), module, b"instructions")
    driver.cuMemAlloc_v2(byref(source), c_size_t(words.nbytes))
    driver.cuMemAlloc_v2(byref(target), c_size_t(results.nbytes))
    driver.cuMemcpyHtoD_v2(source, words.tobytes(), c_size_t(words.nbytes))
    parameters = (c_void_p * 2)(ctypes.addressof(source), ctypes.addressof(target))
    driver.cuLaunchKernel(function, 1, 1, 1, WARP, 1, 1, 0, None, parameters, None)
    driver.cuMemcpyDtoH_v2(c_void_p(results.ctypes.data), target, c_size_t(results.nbytes))
    return results


def as_matrices(registers: np.ndarray) -> np.ndarray:
    """[lane, register, 2] as [register, 8, 8]: by the PTX manual, four lanes hold a row, two elements each."""
    return registers.reshape(8, 4, -1, 2).transpose(2, 0, 1, 3).reshape(-1, 8, 8)


def halves(words: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(words).view(np.uint16).reshape(WARP, -1, 2)


def instructions() -> Figures:
    driver, capability = open_driver()
    if capability < 80:
        return {"status": "absent", "reason": "these instructions need compute capability 8.0"}
    random = np.random.default_rng(0)
    counting = np.arange(8 * WARP, dtype=np.uint16).view(np.uint32)
    integers = random.integers(-9, 10, (WARP, 4, 2)).astype(np.float32)  # so every sum is exact
    floats = random.standard_normal(4 * WARP).astype(np.float32)
    floats[:6] = [1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-20, -0.0, -np.inf, 3.4e38]
    packed = (integers.view(np.uint32) >> 16).astype(np.uint16)
    inputs: dict[str, np.ndarray] = {"ldmatrix": counting, "mma": packed, "cvt": floats}
    raw = {name: run_instructions(driver, words) for name, words in inputs.items()}

    stored, a, bits = counting.view(np.uint16).reshape(4, 8, 8), as_matrices(integers), floats.view(np.uint32)
    product = np.block([[a[0], a[2]], [a[1], a[3]]]) @ np.hstack([a[2], a[3]]).T
    agrees = {
        "ldmatrix": np.array_equal(as_matrices(halves(raw["ldmatrix"][:, 0])), stored),
        "ldmatrix_trans": np.array_equal(as_matrices(halves(raw["ldmatrix"][:, 1])), stored.transpose(0, 2, 1)),
        "mma": np.array_equal(as_matrices(raw["mma"].view(np.float32)[:, 2]).reshape(16, 8), product),
        "cvt": np.array_equal(halves(raw["cvt"][:, 3, :2]).ravel(), (bits + 0x7FFF + (bits >> 16 & 1)) >> 16),
    }
    vectors = {name: {"in": inputs[name].tobytes().hex(), "out": raw[name].tobytes().hex()} for name in inputs}
    return {"status": "ok" if all(agrees.values()) else "failed", **agrees, "vectors": vectors}


if __name__ == "__main__":
    print(json.dumps({"versions": versions, "cudnn-device": cudnn_device, "instructions": instructions}[sys.argv[1]]()))
