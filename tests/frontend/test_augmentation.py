"""Augmentation moves boxes with their pixels, and does nothing outside training."""

import colorsys

import numpy as np
import pytest
from helpers import run, write_npz, write_safetensors

ROWS, SIDE = 200, 16
MODEL = """
input image: u8[batch, 3, 16, 16]
input boxes: f32[batch, 2, 4]
input quads: f32[batch, 3, 8]
param unused: f32[] = 0

a, b = random_flip(image, boxes, 0.25, training = true)
output flipped = a
output flipped_boxes = b
a, b = random_quarter_turns(image, boxes, true)
output turned = a
output turned_boxes = b
a, b, c = random_resized_crop(image, [40, 48], boxes, [0.3, 0.6], training = true)
output cropped = a
output cropped_boxes = b
output kept = c
output calm = random_resized_crop(color_jitter(random_quarter_turns(random_flip(image)), 1, 1, 1, 0.5), 16)
output jittered = color_jitter(image, [1.5, 1.5], [0.5, 0.5], [0.8, 0.8], [0.3, 0.3], true)[:, :, 0]
output jittered_floats = color_jitter(f32(image), [1.5, 1.5], [0.5, 0.5], [0.8, 0.8], [0.3, 0.3], true, 255)[:, :, 0]
output filled = fill_polygons(quads, [8, 16])
a, b = random_quarter_turns(fill_polygons(quads, 16)[:, none], quads, true)
output turned_map = a[:, 0]
output map_of_turned = fill_polygons(b, 16)

region = 7 * i32(image[:, 0] == 255)
a, b = random_flip(image, region, training = true)
a, b, c = random_quarter_turns(a, boxes, true, mask = b)
output moved = a[:, 0]
output moved_region = c
a, b = random_resized_crop(image, [40, 48], scale = [0.3, 0.6], training = true, mask = region)
output zoomed = a[:, 0]
output zoomed_region = b
output calm_region = random_resized_crop(image, 16, region)[1]
"""


@pytest.fixture(scope="module")
def seen(dlc, tmp_path_factory):
    """The inputs and the outputs. Channel 0 of each image is white inside its first box, and dark outside."""
    folder = tmp_path_factory.mktemp("augmentation")
    image = np.random.default_rng(0).integers(0, 256, (ROWS, 3, SIDE, SIDE), np.uint8)
    image[:, 0] //= 32
    image[:, 0, 3:9, 1:6] = 255
    boxes = np.tile(np.array([[1, 3, 6, 9], [0, 0, 0, 0]], np.float32) / SIDE, (ROWS, 1, 1))
    shapes = [[0, 0, 8, 0, 8, 4, 0, 4], [6, 2, 12, 2, 12, 6, 6, 6], [0, 8, 8.2, 16, 4, 16, 0, 16]]
    data = {"image": image, "boxes": boxes, "quads": np.tile(np.array(shapes, np.float32) / SIDE, (ROWS, 1, 1))}
    weights = write_safetensors(folder / "w.safetensors", {"unused": np.float32(0)})
    path = write_npz(folder / "data.npz", **data)
    run(dlc.compile(MODEL), "predict", "--data", path, "--weights", weights, "--out", folder / "out.npz")
    with np.load(folder / "out.npz") as outputs:
        return data | dict(outputs)


def white_bounds(image):
    rows, columns = np.nonzero(image[0] > 130)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]) / np.tile(image.shape[:0:-1], 2)


def test_flips(seen):
    flipped = (seen["flipped"] != seen["image"]).any((1, 2, 3))
    assert np.mean(flipped) == pytest.approx(0.25, abs=0.1)
    np.testing.assert_array_equal(seen["flipped"][flipped], seen["image"][flipped][..., ::-1])
    np.testing.assert_array_equal([white_bounds(image) for image in seen["flipped"]], seen["flipped_boxes"][:, 0])


def test_quarter_turns(seen):
    matches = [(np.rot90(seen["image"], turns, (2, 3)) == seen["turned"]).all((1, 2, 3)) for turns in range(4)]
    assert np.sum(matches) == ROWS
    assert np.mean(matches, 1) == pytest.approx([0.25] * 4, abs=0.1)
    np.testing.assert_array_equal([white_bounds(image) for image in seen["turned"]], seen["turned_boxes"][:, 0])


def test_masks_move_with_their_images(seen):
    np.testing.assert_array_equal(seen["moved_region"], 7 * (seen["moved"] == 255))
    assert len(np.unique(seen["moved_region"], axis=0)) == 8
    np.testing.assert_array_equal(seen["calm_region"], 7 * (seen["image"][:, 0] == 255))
    assert set(np.unique(seen["zoomed_region"])) == {0, 7}
    # A pixel's nearest neighbour has at least a quarter of the weight in its blend.
    inside = seen["zoomed_region"] == 7
    assert seen["zoomed"][inside].min() >= 255 / 4
    assert seen["zoomed"][~inside].max() <= 255 * 3 / 4
    assert np.mean(inside == (seen["zoomed"] > 130)) > 0.995


def test_crops_keep_the_boxes_that_mostly_show(seen):
    kept, boxes = seen["kept"][:, 0], seen["cropped_boxes"][:, 0]
    assert 0.2 < np.mean(kept) < 0.95
    assert not seen["kept"][:, 1].any()
    np.testing.assert_allclose([white_bounds(image) for image in seen["cropped"][kept]], boxes[kept], atol=1 / 40)
    # A window of 0.3 to 0.6 of the image magnifies the box's area of 30 pixels.
    areas, whole = np.prod(boxes[:, 2:] - boxes[:, :2], 1), 30 / SIDE**2
    assert areas[kept].min() > 0.5 * whole / 0.6
    assert areas[~kept].max() <= 0.5 * whole / 0.3


def test_nothing_changes_outside_training(seen):
    np.testing.assert_array_equal(seen["calm"], seen["image"])


def test_colour(seen):
    def grey(x):
        return np.tensordot([0.2989, 0.587, 0.114], x, 1)

    x = np.minimum(1.5 * seen["image"][0], 255)
    x = (x + grey(x).mean()) / 2
    x = 0.8 * x + 0.2 * grey(x)
    pixels = [colorsys.rgb_to_hsv(*pixel) for pixel in x[:, 0].T]
    expected = [colorsys.hsv_to_rgb((hue + 0.3) % 1, saturation, value) for hue, saturation, value in pixels]
    np.testing.assert_allclose(seen["jittered"][0].T, expected, rtol=1e-5)


def test_polygons(seen):
    assert ["".join(map(str, row)) for row in seen["filled"][0]] == [
        "1111111100000000",
        "1111110022220000",
        "0000002222220000",
        "0000000000000000",
        "3000000000000000",
        "3330000000000000",
        "3333300000000000",
        "3333333000000000",
    ]
    np.testing.assert_array_equal(seen["map_of_turned"], seen["turned_map"])


def test_jitter_takes_floats_on_the_scale_that_it_is_told(seen, dlc, tmp_path):
    np.testing.assert_allclose(seen["jittered_floats"], seen["jittered"], rtol=1e-5)
    model = """input image: u8[batch, 1, 2, 2]
param gain: f32[] = 1
loss = gain * mean(color_jitter(random_resized_crop(image, 2), 0.1))
"""
    data = write_npz(tmp_path / "grey.npz", image=np.full((3, 1, 2, 2), 128, "u1"))
    done = run(dlc.compile(model), "fit", "--data", data, "--out", tmp_path / "run", status=1)
    assert "model.dl:3: pixel 128 is not from 0 to 1; give `white`" in done.stderr
