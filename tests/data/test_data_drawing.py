"""The image reader in compiled executables, and `predict --draw`."""

import json

import numpy as np
import pytest
from data_files import npz_bytes
from helpers import read_safetensors, run
from image_files import encoded, picture, voc_object, voc_xml, write_files
from PIL import Image

MODEL = """
input image: u8[batch, 3, 4, 4] = image("file")
input boxes: f32[batch, 2, 4]
input labels: i32[batch, 2]
head = Linear(48, 8)
guess = head(f32(image).flatten(1) / 255).reshape([batch, 2, 4])
loss = mean((guess - boxes) ** 2 * f32(labels)[:, :, none])

each = f32(image[:, 0, 0, :1] >= 0)
output found = each[:, :, none] * tensor([[0.25, 0.25, 0.5, 0.75], [0.75, -1, 2, 0.5], [0, 0, 0, 0]])
output found_scores = each * tensor([0.5, 0.25, 1])
output found_labels = i32(each) * tensor([1, 2, 0])
output slanted = each[:, :, none] * tensor([[0.5, 0, 1e30, 0, 1, 0.5, 0.5, 1]])
train { batch_size = 4 }
"""
GREY = Image.new("RGB", (40, 20), (99, 99, 99))


@pytest.fixture(scope="module", name="trained")
def trained_fixture(dlc, tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("trained"), dlc.compile(MODEL)
    for n in range(10):
        xml = voc_xml(voc_object(["dog", "cat"][n % 2], 1 + n, 1, 30, 20))
        write_files(folder / "voc", {f"JPEGImages/{n}.jpg": encoded(picture(40, 20, n)), f"Annotations/{n}.xml": xml})
    run(model, "fit", "--data", "voc", "--val", "voc", "--epochs", 3, "--threads", 1, cwd=folder)
    return model, folder


@pytest.fixture(name="predict")
def predict_fixture(trained, tmp_path):
    write_files(tmp_path, {"new/a/x.png": encoded(GREY, "PNG"), "new/b/x.png": encoded(GREY, "PNG", orientation=6)})
    weights = trained[1] / "run/last.safetensors"
    return lambda *flags, data="new", status=0: (
        run(trained[0], "predict", "--data", data, "--weights", weights, *flags, cwd=tmp_path, status=status).stderr
    )


def test_training_does_not_depend_on_threads(trained, tmp_path):
    model, folder = trained
    run(model, "fit", "--data", folder / "voc", "--epochs", 3, "--threads", 3, cwd=tmp_path)
    one, three = (read_safetensors(top / "run/last.safetensors")["head.weight"] for top in (folder, tmp_path))
    assert one.tobytes() == three.tobytes()


def test_names_of_objects_travel_with_the_weights(predict, tmp_path):
    predict("--id", "file", "--outputs", "found_labels", "--decode", "found_labels=labels", "--out", "out.jsonl")
    first = json.loads((tmp_path / "out.jsonl").read_text().splitlines()[0])
    assert first == {"file": "new/a/x.png", "found_labels": ["cat", "dog", ""]}


def marks(path):
    return (np.asarray(Image.open(path)) != 99).any(2)


def test_boxes_are_drawn_by_score_and_label(predict, tmp_path):
    assert "drew 2 images in out" in predict("--draw", "found=out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["1-x.png", "2-x.png"]
    outline = np.zeros((20, 40), bool)
    outline[5:16, 10:21] = True
    outline[6:15, 11:20] = False
    np.testing.assert_array_equal(marks(tmp_path / "out/1-x.png"), outline)
    assert Image.open(tmp_path / "out/2-x.png").size == (20, 40)

    predict("--draw", "found=out", "--min-score", 0.1, "--out", "out.csv")
    outline[:11, 30:] = True
    outline[1:10, 31:39] = False
    np.testing.assert_array_equal(marks(tmp_path / "out/1-x.png"), outline)
    drawn = Image.open(tmp_path / "out/1-x.png")
    assert drawn.getpixel((10, 5)) != drawn.getpixel((30, 5))


def test_corners_are_joined_however_far_out(predict, tmp_path):
    predict("--draw", "slanted=out")
    drawn = marks(tmp_path / "out/1-x.png")
    assert [drawn[0, 20:].all(), drawn[:, 20].all(), drawn[15, 29:31].any()] == [True] * 3
    assert [drawn[:, :20].any(), drawn[1:9, 21:39].any()] == [False] * 2


def test_names_scores_and_the_truth(predict, tmp_path):
    files = {"one/x.png": encoded(GREY.resize((160, 80)), "PNG")}
    write_files(tmp_path, files | {"one/x.xml": voc_xml(voc_object("dog", 101, 41, 150, 70), size=(160, 80))})
    assert "truth" not in predict("--draw", "found=plain", "--no-truth", data="one")
    predict("--draw", "found=both", data="one")
    plain, both = (np.asarray(Image.open(tmp_path / folder / "1-x.png")) for folder in ("plain", "both"))
    inked = ["".join(" #"[int(pixel.sum() == 0)] for pixel in row).rstrip() for row in plain[12:17, 41:90]]
    assert inked == [  # the lower rows of "cat 0.50"
        " ####  ###  ####        #   #       ####  #   #",
        "#         #  #          # # #           # # # #",
        "#      ####  #          #   #           # #   #",
        "#     #   #  #          #   #       #   # #   #",
        " ####  ####   ###        ###    #    ###   ###",
    ]
    rows, columns = np.nonzero((plain != both).any(2))
    assert (columns.min(), rows.min(), columns.max(), rows.max()) == (100, 40, 150, 70)
    assert {tuple(pixel) for pixel in both[40, 100:150].tolist()} == {(255, 0, 0), (99, 99, 99)}

    write_files(tmp_path, {"one/x.xml": voc_xml(voc_object("yak", 1, 1, 9, 9), size=(160, 80))})
    assert "the truth is not drawn: one: " in predict("--draw", "found=both", data="one")
    np.testing.assert_array_equal(Image.open(tmp_path / "both/1-x.png"), plain)


SEGMENTER = """
input photo: u8[batch, 4, 4] = image("file")
input region: i32[batch, 4, 4] = label_image("mask")
flag light = 2
output found = i32(photo > 127) * i32(light)
metric miou = mean_iou(found, region, 3)
"""


def test_masks_are_scored_written_and_drawn(dlc, tmp_path):
    photo, mask = np.zeros((2, 20, 40), np.uint8)
    photo[:, 20:], mask[:10, 20:] = 200, 2
    files = {"s/images/x.png": photo, "s/masks/x.png": mask}
    write_files(tmp_path, {name: encoded(Image.fromarray(pixels), "PNG") for name, pixels in files.items()})

    def model(command, *flags, status=0):
        return run(dlc.compile(SEGMENTER), command, "--data", "s", *flags, cwd=tmp_path, status=status)

    assert json.loads(model("eval", "--json").stdout)["miou"] == pytest.approx((2 / 3 + 1 / 2) / 2)
    for light in 300, 2:
        model("predict", "--masks", "found=out", "--draw", "found=drawn", "--set", f"light={light}")
        np.testing.assert_array_equal(Image.open(tmp_path / "out/x.png"), (photo > 0) * light)
    drawn = Image.open(tmp_path / "drawn/1-x.png")
    assert [drawn.getpixel(at) for at in [(5, 5), (30, 15), (30, 9)]] == [(0, 0, 0), (222, 120, 120), (255, 0, 0)]
    assert "will not replace s/masks/x.png" in model("predict", "--masks", "found=s/masks", status=1).stderr
    assert "both would be written" in model("predict", "--data", "s", "--masks", "found=out", status=1).stderr


def test_sources_are_never_overwritten(predict, tmp_path):
    source = tmp_path / "new/a/x.png"
    before = source.read_bytes()
    assert "new/a holds images that are being read" in predict("--draw", "found=new/a", status=1)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/1-x.png").symlink_to(source)
    assert "holds images that are being read" in predict("--draw", "found=new/a", data="out", status=1)
    predict("--draw", "found=out")
    assert source.read_bytes() == before
    assert marks(tmp_path / "out/1-x.png").any()


def test_what_cannot_be_drawn(predict, tmp_path):
    assert 'there is no output "lost"; the outputs are found,' in predict("--draw", "lost=out", status=2)
    assert "not boxes f32[batch, n, 4]" in predict("--draw", "found_scores=out", status=2)
    assert "--draw takes OUTPUT=FOLDER" in predict("--draw", "out", status=2)
    assert "needs an output called slanted_scores" in predict("--draw", "slanted=out", "--min-score", 0, status=2)
    assert "--min-score is about --draw" in predict("--out", "a.csv", "--min-score", 0, status=2)
    write_files(tmp_path, {"a.npz": npz_bytes(image=np.zeros((1, 3, 4, 4), np.uint8))})
    assert "row 1 is an array" in predict("--draw", "found=out", data="a.npz", status=1)


def test_only_a_model_that_reads_images_has_the_codecs(trained, dlc):
    plain = dlc.compile("input image: u8[batch, 3, 4, 4]\noutput same = image")
    for message in (b"Bogus marker length", b"libpng error", b"junk after document element"):
        assert (message in trained[0].read_bytes(), message in plain.read_bytes()) == (True, False)


@pytest.mark.parametrize(
    ("declaration", "cause"),
    [
        ("f32[batch, 3, 4, 4] = image()", "image gives u8[batch, 3, height, width]"),
        ("u8[batch, 4, 4, 3] = image()", "not u8[batch, 4, 4, 3]"),
        ("u8[batch, 4, 4] = image(center_crop = 224)", "a fraction from 0.01 to 1"),
        ("u8[batch, 4, 4] = image(3)", "the name of a column"),
    ],
)
def test_wrong_declarations(dlc, declaration, cause):
    assert cause in dlc.check(f"input x: {declaration}\noutput y = x", status=1)


def test_skipped_images_keep_their_numbers_and_are_still_inputs(predict, tmp_path):
    write_files(tmp_path, {"new/a/y.png": "GIF89a", "x.csv": encoded(GREY), "t.csv": "file\nnew/a/x.png\nx.csv\n"})
    skip = ("--unreadable-images", "skip")
    predict("--draw", "found=out", *skip)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["1-x.png", "3-x.png"]
    assert "will not write x.csv" in predict(*skip, "--id", "file", "--out", "x.csv", data="t.csv", status=1)
    assert (tmp_path / "x.csv").read_bytes() == encoded(GREY)


UNEVEN = """
size n <= 1
input image: u8[batch, 3, 4, 4] = image("file")
input boxes: f32[batch, 2, 4]
input labels: i32[batch, n]
input price: f32[batch] = numbers("price", missing = 0, standardize = false)
output found = f32(image[:, 0, :1, :] > 255)
output cost = price
"""


def test_a_fault_is_placed_among_all_rows_though_some_are_skipped(dlc, tmp_path):
    write_files(tmp_path, {"a.png": encoded(GREY, "PNG"), "t.csv": "file,price\nabsent.png,1\na.png,2\na.png,1e39\n"})
    flags = ("--data", "t.csv", "--unreadable-images", "skip", "--id", "file", "--out", "out.csv")
    said = run(dlc.compile(UNEVEN), "predict", *flags, cwd=tmp_path, status=1).stderr
    assert 'row 3 (line 4) of t.csv, column "price": 1e+39 does not fit f32' in said


def test_true_boxes_beyond_the_bound_of_their_labels_are_not_drawn(dlc, tmp_path):
    xml = voc_xml(voc_object("dog", 1, 1, 10, 10), voc_object("dog", 21, 1, 30, 10))
    write_files(tmp_path, {"set/a.png": encoded(GREY, "PNG"), "set/a.xml": xml, "p.csv": "price\n1\n"})
    flags = ("--data", "set", "--data", "p.csv", "--labels", "labels=dog", "--draw", "found=out")
    run(dlc.compile(UNEVEN), "predict", *flags, cwd=tmp_path)
    drawn = marks(tmp_path / "out/1-a.png")
    assert drawn[:, :15].any() and not drawn[:, 15:].any()
