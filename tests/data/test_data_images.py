"""Decoding and resizing against Pillow, and the sources that hold only images."""

import gzip
import io
import json
import os

import numpy as np
import pytest
from copying import copy_fixture  # noqa: F401
from data_files import npz_bytes, tfrecord_bytes
from image_files import encoded, picture, png_bytes, write_files
from PIL import Image, ImageOps

PHOTO = "photo:u8:3,6,8 --image 0,file"
SMALL = picture(37, 29)
JPEG, PNG = encoded(SMALL), encoded(SMALL, "PNG")
PROGRESSIVE = encoded(SMALL, progressive=True)
SPOILT_PNG = PNG[:200] + bytes([PNG[200] ^ 1]) + PNG[201:]  # which shows only in decoding


def upright(data, mode="RGB"):
    return ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert(mode)


def planes(image):
    return np.atleast_3d(image).transpose(2, 0, 1)


def expected(data, size=(8, 6), mode="RGB"):
    """Across and then down. Left to itself, Pillow takes the passes in either order, which rounds differently."""
    image = upright(data, mode)
    return planes(image.resize((size[0], image.height), Image.BILINEAR).resize(size, Image.BILINEAR))


def decode(copy, files, size=(8, 6), channels=3, crop=0):
    write_files(copy.folder / "set", {f"{number:02}.jpg": data for number, data in enumerate(files)})
    return copy(f"photo:u8:{channels},{size[1]},{size[0]} --image {crop},file", {"set": None})["photo"]


def distance(a, b):
    return np.abs(a.astype(int) - b).max()


def as_ycck(cmyk):
    at = cmyk.index(b"Adobe") + 11
    return cmyk[:at] + b"\2" + cmyk[at + 1 :]


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_every_kind_of_file_gives_pillows_pixels(copy, mode):
    alpha = np.dstack([SMALL, picture(37, 29, 1).convert("L")])
    files = [encoded(SMALL, subsampling=n, progressive=p) for n in range(3) for p in (False, True)]
    files += [encoded(SMALL.convert("L")), encoded(SMALL, keep_rgb=True), JPEG + b"a trailer"]
    inks = Image.frombytes("CMYK", SMALL.size, alpha.tobytes())
    files += [encoded(inks), as_ycck(encoded(inks)), encoded(SMALL, icc_profile=bytes(70_000), comment="a")]
    files += [encoded(Image.fromarray(alpha).convert(kind), "PNG") for kind in ("RGB", "RGBA", "L", "LA", "1")]
    files += [encoded(SMALL.quantize(n), "PNG", **more) for n in (4, 200) for more in ({}, {"transparency": 1})]
    files += [png_bytes(alpha, interlaced=True), png_bytes(alpha[:1, :3, :1], interlaced=True)]
    for data, got in zip(files, decode(copy, files, (37, 29), len(mode)), strict=True):
        np.testing.assert_array_equal(got, expected(data, (37, 29), mode))


def test_16_bits_keep_their_upper_byte(copy):
    deep = np.random.default_rng(0).integers(0, 2**16, (6, 8, 4), np.uint16)
    got = decode(copy, [png_bytes(deep[..., :channels], interlaced=channels > 2) for channels in (1, 2, 3, 4)])
    np.testing.assert_array_equal(got, [planes(deep[..., c] >> 8) for c in ([0] * 3, [0] * 3, [0, 1, 2], [0, 1, 2])])


@pytest.mark.parametrize("size", [(1, 1), (16, 16), (33, 7), (5, 70), (130, 90)])
def test_resizing_equals_pillows(copy, size):
    sizes = [(1, 1), (2, 33), (15, 16), (16, 17), (33, 32), (640, 48), (50, 1000), size]
    files = [encoded(picture(*stored), "PNG") for stored in sizes] + [encoded(Image.new("L", (99, 99), 255), "PNG")]
    got = decode(copy, files, size)
    np.testing.assert_array_equal(got, [expected(data, size) for data in files])
    assert distance(got, [planes(upright(data).resize(size, Image.BILINEAR)) for data in files]) <= 1


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_exif_turns_the_image(copy, kind):
    files = [encoded(SMALL, kind, orientation) for orientation in range(1, 10)]
    for size, same_way in (((37, 29), [0, 1, 2, 3, 8]), ((29, 37), [4, 5, 6, 7])):
        got, wanted = decode(copy, files, size), np.array([expected(data, size) for data in files])
        np.testing.assert_array_equal(got[same_way], wanted[same_way])
        assert distance(got, wanted) <= 1  # the two passes round in the other order


@pytest.mark.parametrize("fraction", [1, 0.875])
def test_center_crop(copy, fraction):
    files = [encoded(picture(*size), "PNG", turn) for size in ((90, 41), (30, 77), (5, 4)) for turn in (1, 6)]
    for data, got in zip(files, decode(copy, files, (16, 12), crop=fraction)):
        cut = ImageOps.fit(upright(data), (16, 12), Image.BILINEAR, bleed=(1 - fraction) / 2)
        assert distance(got, planes(cut)) <= 1  # the order of the passes


def with_jpeg_size(width, height):
    at = JPEG.index(b"\xff\xc0") + 5
    return JPEG[:at] + height.to_bytes(2) + width.to_bytes(2) + JPEG[at + 4 :]


def with_repeated_scan(times):
    data = encoded(Image.new("L", (8, 8)), progressive=True)
    scan = data[data.index(b"\xff\xda") :].split(b"\xff\xc4")[0]
    return data.replace(scan, (scan[:9] + b"\0" + scan[10:]) * times, 1)


FAULTS = {
    "empty": (b"", "it is empty"),
    "html": (b"<html>not found</html>", 'not a JPEG or PNG image; it starts with "<html>no"'),
    "jpeg header": (JPEG[:100], "cut short"),
    "jpeg pixels": (JPEG[:-100], "cut short"),
    "jpeg end": (JPEG[:-4], "cut short"),
    "jpeg filled with zeros": (JPEG[:-100] + bytes(100), "cut short"),
    "gif": (encoded(SMALL, "GIF"), "its format is GIF; convert it"),
    "jpeg closed early": (JPEG[:-100] + b"\xff\xd9", "premature end of data segment"),
    "progressive between scans": (PROGRESSIVE[: PROGRESSIVE.rindex(b"\xff\xc4")], "cut short"),
    "progressive": (PROGRESSIVE[:-100], "cut short"),
    "jpeg size": (with_jpeg_size(20_000, 20_000), "20000 x 20000 pixels, over the limit"),
    "jpeg scans": (with_repeated_scan(501), "limit of 500 scans"),
    "png pixels": (PNG[:-100], "cut short"),
    "png checksum": (SPOILT_PNG, "the PNG image cannot be decoded"),
    "png rows": (png_bytes(np.asarray(SMALL), size=(37, 30)), "Not enough image data"),
    "png size": (png_bytes(np.asarray(SMALL), size=(70_000, 1)), "70000 x 1 pixels, over the limit"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_damaged_image_is_named(copy, fault):
    write_files(copy.folder, {"set/a.jpg": JPEG, "set/b.jpg": FAULTS[fault][0], "set/c.jpg": SPOILT_PNG})
    message = copy.refusal(PHOTO, {"set": None}, "--threads", 3)
    assert "set/b.jpg: " in message
    assert FAULTS[fault][1] in message


def test_harmless_bytes_in_a_jpeg_header_pass(copy):
    np.testing.assert_array_equal(decode(copy, [JPEG.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1)]), [expected(JPEG)])


@pytest.mark.parametrize("whole", [JPEG, PROGRESSIVE], ids=["baseline", "progressive"])
def test_a_jpeg_that_decodes_whole_is_read(copy, whole):
    body, end = whole[:-2], whole[-2:]
    files = [body, body + bytes(64) + end, body + b"\x55" * 50 + end + b"a trailer"]
    if whole is JPEG:
        files += [body + bytes(9) + marker + end for marker in (b"\xff\x02", b"\xff\xe1\x10\0")]
    np.testing.assert_array_equal(decode(copy, files), [expected(whole)] * len(files))
    assert "set/01.jpg: it decodes whole, but has stray bytes" in copy(PHOTO, {"set": None}).notes


def test_a_png_needs_nothing_after_its_pixels(copy):
    np.testing.assert_array_equal(decode(copy, [PNG[:-12], PNG + b"a trailer"]), [expected(PNG)] * 2)


INK = np.dstack([np.zeros((6, 8, 3), np.uint8), np.eye(6, 8, dtype=np.uint8) * 255])
DOUBTFUL = {
    "ink": (png_bytes(INK), "its transparency is dropped"),
    "grey ink": (png_bytes(INK[..., 2:], interlaced=True), "its transparency is dropped"),
    "colour key": (encoded(Image.new("L", (8, 6)), "PNG", transparency=0), "its transparency is dropped"),
    "deep": (png_bytes(np.full((6, 8, 1), 200, np.uint16)), "the lower 8 of its 16 bits are dropped"),
    "mask": (encoded(SMALL.quantize(4), "PNG"), "it is read as the brightness of its palette's colours"),
}


@pytest.mark.parametrize("kind", DOUBTFUL)
def test_pixels_that_lose_something_get_one_warning(copy, kind):
    data, warning = DOUBTFUL[kind]
    sound = [encoded(SMALL.convert("RGBA"), "PNG"), encoded(SMALL.convert("L").convert("P"), "PNG"), JPEG]
    write_files(copy.folder, {f"set/{number}.png": image for number, image in enumerate(sound + [data] * 5)})
    notes = copy("photo:u8:6,8 --image 0,file", {"set": None}, "--epochs", 2, "--threads", 3).notes
    assert notes.startswith(f"warning: set/3.png: {warning}")
    assert len(notes.splitlines()) == 1


SKIP = ("--unreadable-images", "skip")


def test_unreadable_images_are_listed_together(copy):
    bad = {f"set/{kind}.jpg": encoded(SMALL, kind) for kind in ("GIF", "BMP", "TIFF")}
    bad |= {"set/WebP.jpg": b"RIFF\0\0\0\0WEBPVP8 ", "set/cut.jpg": JPEG[:-50], "set/cut.png": PNG[:-50]}
    write_files(copy.folder, bad | {"set/a.jpg": JPEG})
    first, *lines = copy.refusal(PHOTO, {"set": None}).splitlines()
    assert "6 images cannot be read; --unreadable-images skip" in first
    assert [line.split(":")[0].strip() for line in lines] == sorted(bad)
    assert all(f"{kind}.jpg: its format is {kind}" in "".join(lines) for kind in ("GIF", "BMP", "TIFF", "WebP"))
    absent = {"t.csv": "file\n" + "absent.jpg\n" * 1000}
    first, *lines, last = copy.refusal(PHOTO, absent).splitlines()
    assert f"and {1000 - len(lines)} more" in last
    assert "every row has an image that cannot be read" in copy.refusal(PHOTO, absent, *SKIP)


def test_skipping_keeps_every_input_and_id_with_its_image(copy):
    images = [encoded(picture(9, 9, n)) for n in range(40)]
    bad = {0: b"", 1: SPOILT_PNG, 17: JPEG[:-100] + b"\xff\xd9", 18: b"GIF89a", 20: SPOILT_PNG, 39: SPOILT_PNG}
    write_files(copy.folder, {f"{n}.jpg": bad.get(n, image) for n, image in enumerate(images) if n != 30})
    rows = [f"{n}.jpg,id{n},{'ant' if n == 0 else 'cat' if n % 2 else 'dog'}\n" for n in range(40)]
    files = {"a.csv": "".join(["file,name,label\n", *rows[:20]]), "b.csv": "".join(["file,name,label\n", *rows[20:]])}
    files["x.npz"] = npz_bytes(x=np.arange(80.0).reshape(40, 2))
    inputs, kept = f"{PHOTO} label:i32 x:f32:2", [n for n in range(40) if n not in bad and n != 30]
    got = copy(inputs, files, *SKIP, "--id", "name", "--threads", 2)
    np.testing.assert_array_equal(got["photo"], [expected(images[n]) for n in kept])
    assert got["name"].tolist() == [f"id{n}" for n in kept]
    assert got["x"].tolist() == [[2 * n, 2 * n + 1] for n in kept]
    assert got["label"].tolist() == [1 if n % 2 else 2 for n in kept]  # "ant" keeps 0
    assert all(f" {n}.jpg: " in got.notes for n in [*bad, 30])
    assert "7 of 40 rows are skipped" in got.notes
    assert "--id file" in copy.refusal(inputs, files, *SKIP, "--out", "o.csv", status=2)


def test_skipping_records_with_two_images(copy):
    records = tfrecord_bytes(file=[PNG, b"GIF89a", PNG, JPEG], other=[JPEG, SPOILT_PNG, b"BM", PNG], n=[1, 2, 3, 4])
    got = copy(f"{PHOTO} second:u8:3,6,8 --image 0,other", {"r": records}, *SKIP, "--id", "n")
    assert got["n"].tolist() == [1, 4]
    np.testing.assert_array_equal(got["second"], [expected(JPEG), expected(PNG)])
    assert "skipped r: row 2: its format is GIF" in got.notes


def test_paths_start_from_the_tables_folder(copy):
    write_files(copy.folder, {"set/in/a b.png": PNG, "set/b.jpg": JPEG})
    absolute = str(copy.folder / "set/b.jpg")
    table = f"File,label\n in/a b.png ,3\n{absolute},4\n"
    lines = "".join(json.dumps({"path": path}) + "\n" for path in ("in/a b.png", absolute))
    for files, flags in (
        ({"set/t.csv": table}, []),
        ({"set/t.csv.gz": gzip.compress(table.encode())}, []),
        ({"set/t.jsonl": lines}, ["--input", "photo=path"]),
        ({"photo=set/list.txt": "in/a b.png\nb.jpg\n"}, []),
    ):
        np.testing.assert_array_equal(copy(PHOTO, files, *flags)["photo"], [expected(PNG), expected(JPEG)])


def test_bad_paths(copy):
    os.mkfifo(copy.folder / "pipe")
    for cell, cause in (
        ("absent.jpg", "cannot open absent.jpg: No such file"),
        (".", ". is a folder"),
        ("pipe", "pipe is a pipe or a device"),
        ("", '"" is not the path of an image'),
        ("a" * 5000, "is not the path of an image"),
    ):
        message = copy.refusal(PHOTO, {"t.csv": f"file,n\n{cell},1\n"})
        assert "t.csv: row 1: " in message
        assert cause in message
    assert 'it is made from the images of "file"' in copy.refusal(f"{PHOTO} n:i32", {"t.csv": "n\n1\n"})
    assert "the program reads no images" in copy.refusal("photo:u8:3,6,8", {"a.jpg": JPEG})


def test_records_arrays_and_files_mix(copy):
    records = tfrecord_bytes(**{"image/encoded": [JPEG, PNG], "image/class/label": [7, 8]})
    finished = np.random.default_rng(0).integers(0, 256, (2, 3, 6, 8), np.uint8)
    write_files(copy.folder, {"set/9/a.png": PNG})
    files = {"r": records, "a.npz": npz_bytes(photo=finished, label=[1, 2]), "set": None, "z": gzip.compress(records)}
    wanted = dict(zip([7, 8, 1, 2, 9], [expected(JPEG), expected(PNG), *finished, expected(PNG)]))
    for flags in ([], ["--seed", 1, "--batch-size", 3]):
        got = copy(f"{PHOTO} label:i32", files, *flags)
        assert sorted(got["label"]) == [1, 2, 7, 7, 8, 8, 9]
        np.testing.assert_array_equal(got["photo"], [wanted[label] for label in got["label"]])
    assert "r: row 2: the image is cut short" in copy.refusal(PHOTO, {"r": tfrecord_bytes(file=[PNG, PNG[:-30]])})


def test_a_folder_for_each_class(copy):
    names = ["cat/2.png", "cat/a.JPG", "cat/more/1.jpeg", "dog 1/1.jpg"]
    clutter = ["cat/._2.png", ".hidden/1.jpg", "cat/notes.txt", "empty/notes.txt", "dog 1/2.webp"]
    write_files(copy.folder / "set", dict.fromkeys(names[::-1], PNG) | dict.fromkeys(clutter, b""))
    inputs, files = f"{PHOTO} label:i32", {"set": None}
    got = copy(inputs, files, "--id", "file")
    assert got["file"].tolist() == [f"set/{name}" for name in names]
    assert (got["label"].tolist(), got.report["maps"]) == ([0, 0, 0, 1], {"label": ["cat", "dog 1"]})
    assert "1 image in formats other than JPEG and PNG left out, first 2.webp" in got.notes
    assert "no images were found in 1 of its folders, first empty in set" in got.notes
    assert copy(inputs, files, "--maps", '{"label": ["ant", "dog 1", "cat"]}')["label"].tolist() == [2, 2, 2, 1]
    assert '"dog 1" is not one of the 1 labels' in copy.refusal(inputs, files, "--labels", "label=cat")
    assert "the weights have no labels for label" in copy.refusal(inputs, files, "--maps", "{}")
    assert copy(PHOTO, {"set/cat/2.png": None}, "--id", "file")["file"].tolist() == ["set/cat/2.png"]
    assert "those in its folders, such as more, are left out" in copy(PHOTO, {"set/cat": None}).notes
    assert "the folder has no JPEG or PNG images" in copy.refusal(PHOTO, {"set/empty": None})
    (copy.folder / "set/empty/again").symlink_to(".")
    assert "nested too deeply" in copy.refusal(inputs, files)


def test_images_that_are_passed_over_are_told_of(copy):
    write_files(
        copy.folder / "set", {"a.png": PNG, "b": JPEG, "c.jpg_large": JPEG, "README": "words", "d/e/f.png": PNG}
    )
    notes = copy(PHOTO, {"set": None}).notes
    assert "2 images without an ending such as .jpg or .png left out, first b in set" in notes
    assert "those in its folders, such as d, are left out" in notes


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        ("train/cat train/dog test/cat", "error: splits of a set, not classes; pass one of them, such as set/train."),
        ("Training/cat Validation/cat extra/cat", "error: such as set/Training."),
        ("seg_train/seg_train/sea seg_test/seg_test/sea seg_pred", "error: such as set/seg_train."),
        ("train/cat train/dog", "error: such as set/train."),
        ("train test", "set/train is taken as a class, but is named like a split"),
        ("fold1/cat fold1/dog fold2/cat fold2/dog", "set/fold1 is taken as one class"),
        ("pets/cat pets/dog", "set/pets is taken as one class"),
        ("car train", None),
        ("car/images bus/images train/images", None),
        ("cat/tabby cat/manx dog/pug dog/husky", None),
    ],
)
def test_folders_above_the_classes(copy, folders, message):
    write_files(copy.folder / "set", {f"{folder}/a.png": PNG for folder in folders.split()})
    inputs, files = f"{PHOTO} label:i32", {"set": None}
    if message and message.startswith("error: "):
        assert message.removeprefix("error: ") in copy.refusal(inputs, files)
    else:
        notes = copy(inputs, files).notes
        assert message in notes if message else "warning" not in notes
    classes = ",".join(sorted({folder.split("/")[0] for folder in folders.split()}))
    assert copy(inputs, files, "--labels", f"label={classes}").notes == ""
    assert copy(PHOTO, files).notes == ""


def test_folders_named_by_numbers_keep_them(copy):
    write_files(copy.folder, {f"set/{number}/a.png": PNG for number in (2, 10)})
    assert copy(f"{PHOTO} label:i32", {"set": None})["label"].tolist() == [10, 2]
    assert copy(f"{PHOTO} label:i32", {"set": None}, "--labels", "label=2,10")["label"].tolist() == [1, 0]


def test_threads_and_shards_do_not_change_the_rows(copy):
    files = [encoded(picture(20 + 9 * n, 120, n)) for n in range(23)]
    write_files(copy.folder, {f"set/{n}/a.jpg": data for n, data in enumerate(files)})
    inputs, flags = f"{PHOTO} label:i32", ("--seed", 3, "--epochs", 3)
    first = copy(inputs, {"set": None}, *flags)
    np.testing.assert_array_equal(first["photo"], [expected(files[n]) for n in first["label"]])
    for threads in (2, 5):
        got = copy(inputs, {"set": None}, *flags, "--threads", threads)
        assert got.lists() == first.lists()
        assert threads <= got.report["threads"] <= threads + 1


def test_a_shard_decodes_only_its_own_rows(copy):
    write_files(copy.folder, {"set/a.png": PNG, "set/b.png": SPOILT_PNG})
    assert len(copy(PHOTO, {"set": None}, "--shards", 2, "--shard", 0)["photo"]) == 1
    assert "b.png" in copy.refusal(PHOTO, {"set": None}, "--shards", 2, "--shard", 1)


@pytest.mark.unsanitized
def test_memory_is_planned_and_follows_neither_the_set_nor_the_image(copy):
    large = Image.new("RGB", (3000, 2000))
    write_files(copy.folder, {"a.png": PNG, "large.jpg": encoded(large), "whole.jpg": encoded(large, progressive=True)})
    one = copy.report(PHOTO, {"t.csv": "file\na.png\n"})
    many = copy.report(PHOTO, {"t.csv": "file\n" + "a.png\n" * 3000 + "large.jpg\n" * 4}, "--threads", 2)
    assert many["planned_bytes"] - one["planned_bytes"] == 2 << 20
    assert many["peak_bytes"] - one["peak_bytes"] < 2 * (2 << 20)
    assert "decoding whole.jpg takes 18.0 MiB" in copy(PHOTO, {"whole.jpg": None}).notes


def test_a_failed_search_for_shards_is_told_only_if_there_are_no_images(copy):
    write_files(copy.folder / "delta", {"_delta_log/0.json": b"", "part-0.parquet": b""})
    assert "Delta Lake" in copy.refusal(PHOTO, {"delta": None})
    write_files(copy.folder / "set", {"_delta_log/0.json": b"", "a.jpg": JPEG})
    assert len(copy(PHOTO, {"set": None})["photo"]) == 1
