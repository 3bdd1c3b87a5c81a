"""The `label_image` reader, and how masks pair with their images."""

import numpy as np
import pytest
from copying import copy_fixture  # noqa: F401
from image_files import encoded, png_bytes, write_files
from PIL import Image, ImageOps

PAIR = "photo:u8:2,2 --image 0,file region:i32:2,2 --label-image 0,mask"
CLASSES = np.random.default_rng(0).integers(0, 256, (9, 13), np.uint8)


def read(copy, content, shape="9,13", kind="i32", crop=0):
    (copy.folder / "m.png").write_bytes(content)
    return copy(f"region:{kind}:{shape} --label-image {crop},mask", "mask\nm.png\n")


def with_palette(classes):
    image = Image.fromarray(classes)
    image.putpalette(np.random.default_rng(1).integers(0, 256, 768, np.uint8).tobytes())
    return image


@pytest.mark.parametrize("bits", [1, 2, 4, 8])
def test_a_palette_gives_its_indices(copy, bits):
    classes = CLASSES >> 8 - bits
    got = read(copy, encoded(with_palette(classes), "PNG", bits=bits, transparency=0), kind="u8")
    np.testing.assert_array_equal(got["region"][0], classes)
    assert not got.notes


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize("classes", [CLASSES, CLASSES * np.uint16(251)])
@pytest.mark.parametrize("channels", [1, 3])
def test_grey_gives_its_values(copy, classes, channels, interlaced):
    got = read(copy, png_bytes(np.dstack([classes] * channels), interlaced))
    np.testing.assert_array_equal(got["region"][0], classes)
    assert not got.notes


def test_one_bit_gives_0_and_1(copy):
    np.testing.assert_array_equal(read(copy, encoded(Image.fromarray(CLASSES > 99), "PNG"))["region"][0], CLASSES > 99)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_resizing_is_pillows(copy, orientation):
    content = encoded(with_palette(CLASSES[:8, :10]), "PNG", orientation)
    for height, width in (4, 5), (12, 15), (7, 3):
        got = read(copy, content, f"{height},{width}")["region"][0]
        upright = ImageOps.exif_transpose(Image.open(copy.folder / "m.png"))
        np.testing.assert_array_equal(got, upright.resize((width, height), Image.Resampling.NEAREST))


def test_own_sizes_and_crops(copy):
    content = png_bytes(CLASSES[..., None])
    np.testing.assert_array_equal(read(copy, content, "9,9", crop=1)["region"][0], CLASSES[:, 2:11])
    np.testing.assert_array_equal(read(copy, content, "~20,~10")["region"][0], CLASSES[:, :10])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (encoded(Image.fromarray(CLASSES)), "it is a JPEG"),
        (png_bytes(np.array([[[5, 5, 5], [128, 0, 0]]], np.uint8)), "has the colour (128, 0, 0) at x 1, y 0"),
        (png_bytes(np.array([[[0, 255], [0, 0]]], np.uint8)), "its transparency varies"),
        (png_bytes(np.array([[[300], [1]]], np.uint16)), "it has the value 300, which a u8 cannot hold"),
        (png_bytes(CLASSES[..., None])[:90], "cut short"),
    ],
)
def test_what_is_no_label_image(copy, content, cause):
    (copy.folder / "m.png").write_bytes(content)
    message = copy.refusal("region:u8:2,2 --label-image 0,mask", "mask\nm.png\n")
    assert cause in message
    assert "m.png" in message


def flat(value, kind="PNG", size=(4, 4)):
    return encoded(Image.new("L", size, value), kind)


def write_pairs(folder, image, mask, numbers=(1, 2, 10)):
    for n in numbers:
        write_files(
            folder, {image.format(n): flat(n, "PNG" if image.endswith("png") else "JPEG"), mask.format(n): flat(n)}
        )


@pytest.mark.parametrize(
    ("image", "mask", "sources"),
    [
        ("s/images/{}.jpg", "s/masks/{}.png", ["s", "s/images", "s/images/."]),
        ("s/images/training/{}.png", "s/annotations/training/{}.png", ["s/images/training"]),
        ("s/rgb/val/{}.png", "s/labels/val/{}.png", ["s/rgb/val"]),
        ("s/img_dir/val/{}.jpg", "s/ann_dir/val/{}.png", ["s/img_dir/val"]),
        ("s/train/{}.jpg", "s/train_masks/{}_mask.png", ["s/train"]),
        ("s/train/{}.png", "s/trainannot/{}_L.png", ["s/train"]),
        ("s/{}.png", "s/{}_mask.png", ["s"]),
        ("s/{}.jpg", "s/{}.png", ["s"]),
        ("s/{}_sat.jpg", "s/{}_mask.png", ["s"]),
        ("s/x/img{}.png", "s/y/mask{}.png", ["photo=s/x region=s/y", "region=s/y photo=s/x", "s/x region=s/y"]),
        ("s/images/{}.jpg", "s/annotations/trimaps/{}.png", ["s", "s/images"]),
        ("s/JPEGImages/{}.jpg", "s/SegmentationClass/{}.png", ["s", "s/ImageSets/Segmentation/train.txt"]),
        (
            "s/leftImg8bit/val/t{0}/{0}_leftImg8bit.png",
            "s/gtFine/val/t{0}/{0}_gtFine_labelIds.png",
            ["s/leftImg8bit/val"],
        ),
    ],
)
def test_layouts(copy, image, mask, sources):
    write_pairs(copy.folder, image, mask)
    decoys = ["s/SegmentationObject/1.png"] * ("JPEG" in image) + ["s/gtFine/val/t1/1_gtFine_color.png"] * (
        "gt" in mask
    )
    write_files(copy.folder, dict.fromkeys(decoys, flat(99)) | {"s/ImageSets/Segmentation/train.txt": "2\n1\n10\n"})
    for source in sources:
        got = copy(PAIR, dict.fromkeys(source.split()))
        assert sorted(got["region"][:, 0, 0]) == [1, 2, 10]
        np.testing.assert_array_equal(got["region"], got["photo"])
        assert "warning" not in got.notes
    unused = copy.report(PAIR.replace("region", "?region"), dict.fromkeys(sources[0].split()))
    assert unused["rows"] == 3


@pytest.mark.parametrize(("own_set", "within"), [("streets", "train"), ("street-images", "images")])
def test_the_images_of_another_set_are_not_taken_for_masks(copy, own_set, within):
    write_pairs(copy.folder, f"{own_set}/{within}/{{}}.png", f"segmentation-2024/{within}/{{}}.png")
    assert "mask" in copy.refusal(PAIR, {f"{own_set}/{within}": None})


@pytest.mark.parametrize("source", ["s", "photo=s/images region=s/masks", "region=s/masks photo=s/images"])
@pytest.mark.parametrize("lost", ["images/2.jpg", "masks/2.png"])
def test_a_missing_partner_is_an_error(copy, source, lost):
    write_pairs(copy.folder, "s/images/{}.jpg", "s/masks/{}.png")
    (copy.folder / "s" / lost).unlink()
    message = copy.refusal(PAIR, dict.fromkeys(source.split()))
    assert ("masks/2.png" if "images" in lost else "images/2.jpg") in message
    assert ("no image" if "images" in lost else "no mask") in message


def test_each_label_image_has_its_own_folder(copy):
    write_pairs(copy.folder, "s/image/{}.png", "s/masks/{}.png", [1])
    inputs = f"{PAIR.replace('file', 'image')} rim:i32:2,2 --label-image 0,edge"
    assert 'named like "edge"' in copy.refusal(inputs, {"s": None})
    write_files(copy.folder, {"s/edges/1.png": flat(7)})
    got = copy(inputs, {"s": None})
    assert [got[name][0, 0, 0] for name in ("photo", "region", "rim")] == [1, 1, 7]


def test_a_mask_that_does_not_fit_its_image(copy):
    write_files(copy.folder, {"a.jpg": flat(1, "JPEG", (40, 20)), "half.png": flat(1, size=(20, 10))})
    write_files(copy.folder, {"turned.png": flat(1, size=(20, 40))})
    assert not copy(PAIR, "file,mask\na.jpg,half.png\n").notes
    assert "turned.png, which is 20 x 40, while a.jpg is 40 x 20" in copy(PAIR, "file,mask\na.jpg,turned.png\n").notes
    assert "center_crop" in copy.refusal(PAIR.replace("0,file", "1,file"), "file,mask\na.jpg,half.png\n")


@pytest.mark.parametrize("tensor", ["f32[batch, 4, 4]", "i32[batch, 1, 4, 4]"])
def test_wrong_declarations(dlc, tensor):
    assert "gives i32[batch, height, width]" in dlc.check(
        f'input x: {tensor} = label_image("m")\noutput y = x', status=1
    )
