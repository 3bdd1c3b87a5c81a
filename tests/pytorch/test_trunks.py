"""The examples' trunks load weights under torchvision's names, and then give PyTorch's features."""

from pathlib import Path

import numpy as np
import pytest
from helpers import EXAMPLES, run, write_npz, write_safetensors

WIDTH = 2
MODEL = f"""import "{EXAMPLES}/trunks.dl"
const pretrained = none
input image: u8[batch, 3, 38, 38]
trunk = make_trunk(pretrained, {WIDTH}, 0, false)
maps = trunk(image)
output eighth = maps[3]
output last = maps[5][..., ::2, ::2] if pretrained == "resnet18" else maps[4]
"""


@pytest.mark.parametrize("name", ["vgg16", "vgg16_bn", "resnet18"])
def test_features(pytorch, dlc, tmp_path, name):
    data = write_npz(tmp_path / "data.npz", image=np.random.default_rng(0).integers(0, 256, (2, 3, 38, 38), np.uint8))
    run(pytorch, "-B", Path(__file__).with_name("trunks.py"), name, WIDTH, tmp_path)
    weights = write_safetensors(tmp_path / "w.safetensors", dict(np.load(tmp_path / "weights.npz")))
    flags = ["--weights", weights, "--map-prefix", "=trunk.", "--partial", "--out", tmp_path / "found.npz"]
    run(dlc.compile(MODEL, "-D", f"pretrained={name}"), "predict", "--data", data, *flags)
    found = np.load(tmp_path / "found.npz")
    for key, expected in np.load(tmp_path / "answers.npz").items():
        np.testing.assert_allclose(found[key], expected, atol=1e-5 * expected.max())
