"""The instructions that tensor-core kernels use: mma, ldmatrix, cp.async and the conversions to bf16."""

from pathlib import Path

import numpy as np
import pytest

from gpusim.rig import Rig
from gpusim.simulated import read_report

TRITON_PTX = Path(__file__).with_name("triton_product.ptx").read_text()
DEPTH = 128


def to_bf16(x):
    """The bits of the nearest bf16, or of the even one of two, found in float64."""
    fraction, exponent = np.frexp(np.asarray(x, np.float64))
    return (np.ldexp(np.rint(fraction * 256), exponent - 8).astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)


def triton_product(gpu):
    """Gives the result of Triton's kernel, and the right one. Small integers make every sum exact."""
    rng = np.random.default_rng(0)
    a, b = rng.integers(-9, 10, (32, DEPTH)), rng.integers(-9, 10, (DEPTH, 32))
    c = gpu.empty(32 * 32 * 2)
    gpu.launch("product", gpu.put(to_bf16(a)), gpu.put(to_bf16(b)), c, DEPTH, 0, 0, shared=8192)
    return gpu.get(c, (32, 32), np.uint16), to_bf16(a @ b)


def test_another_compilers_kernel_gives_the_product(build, tmp_path):
    def scenario(gpu):
        np.testing.assert_array_equal(*triton_product(gpu))

    Rig(build).run(scenario, TRITON_PTX, GPUSIM_REPORT=tmp_path / "report")
    [kernel] = read_report(tmp_path / "report", "kernel")
    assert (kernel["tensor_core_flops"], kernel["bank_conflicts"]) == (2 * 32 * 32 * DEPTH, 0)


def test_a_missing_transpose_changes_the_product(build):
    def scenario(gpu):
        assert np.mean(np.equal(*triton_product(gpu))) < 0.1

    Rig(build).run(scenario, TRITON_PTX.replace(".trans", ""))


@pytest.mark.parametrize(
    ("sound", "planted", "failure"),
    [
        ("wait_group \t2", "wait_group \t3", "unwritten: .* reads global_smem"),
        ("cp.async.commit_group;", "", "unwritten: .* reads global_smem"),
        ("wait_group \t2;\n\tbar.sync \t0;", "wait_group \t2;", "race: .* reads global_smem"),
        (".target sm_80", ".target sm_75", "bad PTX: .* needs sm_80"),
        ("row.col", "col.row", "unknown opcode: mma"),
    ],
)
def test_planted_bug(build, sound, planted, failure):
    assert sound in TRITON_PTX
    Rig(build).run(triton_product, TRITON_PTX.replace(sound, planted), failure)


ROWS = r"""KERNEL rows(unsigned *y, int stride, int lanes) {
    __shared__ alignas(16) unsigned s[1152];
    for (int i = T; i < 1152; i += 32) s[i] = i;
    __syncwarp();
    unsigned at = __cvta_generic_to_shared(s) + T * stride, *r = y + 4 * T;
    if (T < lanes)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(at));
}
KERNEL narrow(unsigned *pairs, unsigned short *singles, const float *x) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pairs[T]) : "f"(x[2 * T + 1]), "f"(x[2 * T]));
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(singles[T]) : "f"(x[T]));
}"""


@pytest.mark.parametrize(("stride", "conflicts"), [(16, 0), (144, 0), (0, 0), (32, 4), (128, 28)])
def test_bank_conflicts_are_counted(build, tmp_path, stride, conflicts):
    rig = Rig(build)
    ptx = rig.compile(ROWS, "-arch=compute_80")
    rig.run(lambda gpu: gpu.launch("rows", gpu.empty(512), stride, 32), ptx, GPUSIM_REPORT=tmp_path / "report")
    [kernel] = (line for line in read_report(tmp_path / "report", "kernel") if line["name"] == "rows")
    assert kernel["matrix_bank_conflicts"] == kernel["bank_conflicts"] == conflicts


@pytest.mark.parametrize(("stride", "lanes", "failure"), [(24, 32, "misaligned"), (16, 31, "divergent warp")])
def test_misused_ldmatrix(build, stride, lanes, failure):
    rig = Rig(build)
    rig.run(
        lambda gpu: gpu.launch("rows", gpu.empty(512), stride, lanes), rig.compile(ROWS, "-arch=compute_80"), failure
    )


def test_conversions_round_to_even(build):
    x = np.random.default_rng(1).standard_normal(64).astype(np.float32)
    x[:7] = [1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-20, -0.0, -np.inf, 3.4e38, np.nan]

    def scenario(gpu):
        pairs, singles = gpu.empty(128), gpu.empty(64)
        gpu.launch("narrow", pairs, singles, gpu.put(x))
        with np.errstate(over="ignore"):
            expected = np.where(np.isnan(x), 0x7FFF, to_bf16(x))
        np.testing.assert_array_equal(gpu.get(pairs, 64, np.uint16), expected)
        np.testing.assert_array_equal(gpu.get(singles, 32, np.uint16), expected[:32])

    rig = Rig(build)
    rig.run(scenario, rig.compile(ROWS, "-arch=compute_80"))
