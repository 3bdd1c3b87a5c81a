"""The stand-in for cuBLASLt multiplies as NumPy does, and holds a caller to what it has promised."""

import ctypes

import numpy as np
import pytest

from gpusim.rig import Rig

F32, BF16, COMPUTE_32F = 0, 14, 68
TRANSA, EPILOGUE, BIAS_POINTER, WITH_BIAS = 3, 7, 8, 4
MAX_WORKSPACE, REDUCTIONS, ALIGNMENT_OF_A = 1, 3, 5
ONE = np.ones(1, np.float32)
SOUND = {"a_rows": 3, "lda": 3, "c_type": BF16, "reductions": 2, "alignment": 2, "workspace": 1024}
SOUND |= {"attribute_type": np.int32, "has_bias": True}
BUGS = [
    ({"a_rows": 2}, "bad argument: .* sizes"),
    ({"lda": 2}, "leading dimension"),
    ({"c_type": F32}, "bad argument: .* different types"),
    ({"reductions": 7}, "narrow reduction"),
    ({"alignment": 256}, "misaligned: .* heuristic was told"),
    ({"workspace": 512}, "bad argument: .* less workspace"),
    ({"attribute_type": np.int64}, "bad argument: .* takes 4 bytes"),
    ({"has_bias": False}, "bad argument: .* bias"),
]


def narrow(values):
    return (np.ascontiguousarray(values, np.float32).view(np.uint32) >> 16).astype(np.uint16)


@pytest.mark.parametrize(("change", "failure"), BUGS)
def test_a_transposed_product_in_bf16_with_a_bias_and_an_addend(build, change, failure):
    def scenario(gpu, bug):
        call, library = SOUND | (change if bug else {}), ctypes.CDLL("libcublasLt.so.13")

        def lt(name, *arguments):
            words = [x.ctypes.data if isinstance(x, np.ndarray) else x for x in arguments]
            assert getattr(library, "cublasLt" + name)(*map(ctypes.c_uint64, words)) == 0

        def make(name, *arguments):
            made = np.zeros(1, np.uint64)
            lt(name + "Create", made, *arguments)
            return int(made[0])

        def set_attribute(name, descriptor, attribute, value):
            lt(name + "SetAttribute", descriptor, attribute, np.array([value]), value.nbytes)

        a, b, c, bias = (np.random.default_rng(0).integers(-4, 5, shape) for shape in [(4, 3), (3, 5), (4, 5), (4, 1)])
        handle, operation, preference = make(""), make("MatmulDesc", COMPUTE_32F, F32), make("MatmulPreference")
        set_attribute("MatmulDesc", operation, TRANSA, call["attribute_type"](1))
        set_attribute("MatmulDesc", operation, EPILOGUE, np.uint32(WITH_BIAS))
        set_attribute("MatmulDesc", operation, BIAS_POINTER, np.uint64(gpu.put(narrow(bias)) * call["has_bias"]))
        set_attribute("MatmulPreference", preference, MAX_WORKSPACE, np.uint64(4096))
        set_attribute("MatmulPreference", preference, REDUCTIONS, np.uint32(call["reductions"]))
        set_attribute("MatmulPreference", preference, ALIGNMENT_OF_A, np.uint32(call["alignment"]))
        shapes = (BF16, call["a_rows"], 4, call["lda"]), (BF16, 3, 5, 3), (call["c_type"], 4, 5, 4), (BF16, 4, 5, 4)
        layouts = [make("MatrixLayout", *shape) for shape in shapes]
        choice = np.zeros(128, np.uint8)
        lt("MatmulAlgoGetHeuristic", handle, operation, *layouts, preference, 1, choice, np.zeros(1, np.int32))
        pointers = gpu.put(narrow([0, *a.flat])) + 2, gpu.put(narrow(b.T)), gpu.put(narrow(c.T)), gpu.empty(40)
        matrices = [word for pair in zip(pointers, layouts, strict=True) for word in pair]
        workspace = gpu.empty(1024), call["workspace"]
        lt("Matmul", handle, operation, ONE, *matrices[:4], ONE, *matrices[4:], choice, *workspace, 0)
        np.testing.assert_array_equal(gpu.get(pointers[3], (5, 4), np.uint16), narrow((a @ b + c + bias).T))

    Rig(build).plant(scenario, failure)
