"""Writes triton_product.ptx, which shows how another compiler uses mma, ldmatrix, cp.async and cvt.rn.bf16x2.

The tests read that file. Running this needs Triton 3.6, but no GPU.
"""

import re
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def product(a, b, c, depth):
    """c [32, 32] = a [32, depth] @ b [depth, 32], all of bf16."""
    rows, columns = tl.arange(0, 32)[:, None], tl.arange(0, 32)[None, :]
    sums = tl.zeros((32, 32), tl.float32)
    for start in range(0, depth, 32):
        sums += tl.dot(tl.load(a + rows * depth + start + columns), tl.load(b + (start + rows) * 32 + columns))
    tl.store(c + rows * 32 + columns, sums.to(tl.bfloat16))


if __name__ == "__main__":
    types = {"a": "*bf16", "b": "*bf16", "c": "*bf16", "depth": "i32"}
    aligned = {(i,): [["tt.divisibility", 16]] for i in range(len(types))}
    source = triton.compiler.ASTSource(product, types, attrs=aligned)
    ptx = triton.compile(source, GPUTarget("cuda", 80, 32), {"num_warps": 1, "num_stages": 3}).asm["ptx"]
    lines = (line.split("//")[0].rstrip() for line in ptx[: ptx.index("\t.file")].splitlines())
    code = [line for line in lines if line and not re.match(r"\s*\.loc\b|\$L__(tmp|func)", line)]
    heading = f"// Written by triton_product.py, with Triton {triton.__version__}."
    Path(__file__).with_suffix(".ptx").write_text("\n".join([heading, *code, ""]))
