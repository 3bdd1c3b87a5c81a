"""Attention as one op, against the same arithmetic written out, wherever the passes treat the two differently."""

import numpy as np
import pytest
from helpers import read_safetensors, run, write_npz

MODEL = """input x: f32[batch, {length}, 4]
input valid: bool[batch, {length}]
fn written_out(q, k, v, mask, p) {{ return dropout(softmax(where(mask, q @ k.T / 2, -inf), -1), p) @ v }}
attend, project = {attend}, Linear(4, 12)
q, k, v = project(x).chunk(3, -1)
{body}
loss = mean((y - 1) ** 2)
train {{
  optimizer = sgd(0.5)
  batch_size = 4
}}
"""

LOOP = """fn step(h, w) { return h + attend(w * h, k + h, v, valid[:, none], 0.3), w }
y, _ = scan(step, q, f32(arange(2)) + 1, 0)"""

# The body, the length, and whether a batch can be trained in parts.
CASES = {
    "loop": (LOOP, 513, True),
    "rows_are_queries": ("y = attend(q[:, 0], project.weight, tanh(project.weight), valid[:, :1], 0.3)", 3, True),
    "rows_are_keys": ("y = attend(project.weight, k[:, 0], v[:, 0], valid[:, 0], 0.3)", 3, False),
    "nan_in_masked_rows": (
        "z = attend(q + sqrt(f32(valid) - 1)[..., none], k, v, arange(5) > 0, 0.3)\ny = where(valid[..., none], z, 0)",
        5,
        True,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_op_trains_as_plain_ops_do(dlc, tmp_path, case):
    body, length, splits = CASES[case]
    generator = np.random.default_rng(0)
    x, valid = generator.normal(size=(4, length, 4)).astype("f4"), generator.random((4, length)) < 0.7
    valid[:, 0] = True
    data = write_npz(tmp_path / "data.npz", x=x, valid=valid)
    weights = []
    for attend in ("scaled_dot_product_attention", "written_out"):
        model = MODEL.format(length=length, attend=attend, body=body)
        graphs = dlc.dump(model, "micro-batches")
        assert ("attention_gradient" in graphs, "== accumulate" in graphs) == (attend != "written_out", splits)
        run(dlc.compile(model), "fit", "--data", data, "--steps", 2, "--out", tmp_path / attend)
        weights.append(read_safetensors(tmp_path / attend / "last.safetensors")["project.weight"])
    assert np.isfinite(weights[0]).all()
    np.testing.assert_allclose(*weights, rtol=0, atol=1e-5)
