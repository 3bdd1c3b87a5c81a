"""One detection set as COCO's JSON, as YOLO's text and as folders of VOC's XML."""

import gzip
import json

import numpy as np
import pytest
from copying import copy_fixture  # noqa: F401
from image_files import encoded, picture, voc_object, voc_xml, write_files

INPUTS = "photo:u8:1,2,2 --image 0,file boxes:f32:2,4 polygons:f32:2,8 labels:i32:2"
# The class, left, top, width and height of each object, in images of 40 x 20.
OBJECTS = {"a": [("dog", 0, 0, 40, 20), ("traffic light", 10, 5, 10, 10)], "b": [], "c": [("cat", 4, 2, 6, 4)]}
CLASSES = ["traffic light", "dog", "unused", "cat"]
CATEGORY_IDS = dict(zip(CLASSES, [90, 0, 7, 18]))


def images(folder):
    return {f"{folder}/{name}.jpg": encoded(picture(40, 20, ord(name))) for name in OBJECTS}


def voc(folder):
    return {
        f"{folder}/{name}.xml": voc_xml(*(voc_object(c, x + 1, y + 1, x + w, y + h) for c, x, y, w, h in objects))
        for name, objects in OBJECTS.items()
    }


def yolo(folder):
    line = "{} {} {} {} {}\r\n".format
    return {
        f"{folder}/{name}.txt": "".join(
            line(CLASSES.index(c), (x + w / 2) / 40, (y + h / 2) / 20, w / 40, h / 20) for c, x, y, w, h in objects
        )
        for name, objects in OBJECTS.items()
        if objects
    }


def coco(prefix="", **changes):
    ids = {"a": 2**60 + 1, "b": 2**60, "c": "third"}
    annotations = [
        {"segmentation": {"size": [20, 40], "counts": [1, 2]}, "image_id": ids[name], "category_id": CATEGORY_IDS[c]}
        | {"bbox": box, "iscrowd": int(c == "cat"), "id": 1}
        for name, objects in OBJECTS.items()
        for c, *box in objects
    ]
    annotations[1] |= changes
    return json.dumps(
        {
            "info": {"images": [1], "year": None},
            "annotations": [annotations[0], annotations[2], annotations[1]],
            "images": [{"id": ids[n], "file_name": f"{prefix}{n}.jpg", "width": 40, "height": 20} for n in "cab"],
            "categories": [{"id": number, "name": name} for name, number in CATEGORY_IDS.items()],
        }
    )


LISTED = {"s/classes.txt": "\n".join(CLASSES)}
MAPPED = "names:\n" + "".join(f"  {number}: {name}  # a comment\n" for number, name in enumerate(CLASSES))
OTHER_SPLIT = {"s/val/a.jpg": encoded(picture(8, 8)), "s/labels/val/a.txt": "0 0.5 0.5 1 1"}


def with_capital_ending(files, path):
    return {path[:-3] + path[-3:].upper() if name == path else name: content for name, content in files.items()}


FORMS = [
    ("s", images("s") | with_capital_ending(voc("s"), "s/a.xml")),
    ("s", images("s") | with_capital_ending(yolo("s"), "s/c.txt") | LISTED),
    ("s s/images", images("s/images") | voc("s/annotations")),
    ("s/images/train", images("s/images/train") | voc("s/xmls/train") | {"s/xmls/val/a.xml": voc_xml()}),
    ("s s/_annotations.coco.json", images("s") | {"s/_annotations.coco.json": coco()}),
    ("s s/images s/set.json", images("s/images") | {"s/set.json": coco("C:\\photos\\").encode("utf-16")}),
    ("s/set.json.gz", images("s/photos") | {"s/set.json.gz": gzip.compress(coco("photos/").encode())}),
    (
        "s/annotations/instances_train2017.json s/train2017",
        images("s/train2017") | {f"s/annotations/instances_{split}2017.json": coco() for split in ("train", "val")},
    ),
    ("s", images("s") | yolo("s") | LISTED),
    ("s s/images", images("s/images") | yolo("s/labels") | LISTED),
    (
        "s/images/train s/data.yaml s",
        images("s/images/train")
        | yolo("s/labels/train")
        | OTHER_SPLIT
        | {"s/data.yaml": f"train: images/train\n{MAPPED}"},
    ),
    (
        "s/train s/data.yaml",
        images("s/train/images")
        | yolo("s/train/labels")
        | {"s/data.yaml": f"train: ../train/images\nnames: {CLASSES}"},
    ),
    (
        "s/train.txt s/set.yml",
        images("s/obj")
        | yolo("s/obj")
        | {"s/train.txt": "./obj/a.jpg\nobj/b.jpg\ns/obj/c.jpg", "s/set.yml": f"train: [train.txt]\n{MAPPED}"},
    ),
]


@pytest.mark.parametrize(("sources", "files"), FORMS, ids=[sources for sources, _ in FORMS])
def test_every_form_gives_the_same_tensors(copy, sources, files):
    write_files(copy.folder, files | images("other/voc/JPEGImages") | voc("other/voc/Annotations"))
    expected = copy(INPUTS, {"other/voc": None})
    assert expected["labels"].tolist() == [[2, 3], [0, 0], [1, 0]]
    for source in sources.split():
        if source == "s" and "s/val/a.jpg" in files:
            (copy.folder / "s/val/a.jpg").unlink()
        got = copy(INPUTS, {source: None})
        assert got.report["maps"] == expected.report["maps"]
        assert "warning" not in got.notes
        for name, array in expected.arrays.items():
            np.testing.assert_allclose(got[name], array, atol=1e-9, err_msg=source)


def test_crowds_are_difficult_and_images_may_be_elsewhere(copy):
    write_files(copy.folder, images("far/away"))
    assert "name their folder with --images" in copy.refusal(INPUTS, coco())
    got = copy(f"{INPUTS} difficult:bool:2", coco(bbox=[30, 5, 20, 10]), "--images", "far/away")
    assert got["difficult"].tolist() == [[False, False], [False, False], [True, False]]
    assert got["boxes"][0, 1].tolist() == [0.75, 0.25, 1, 0.75]
    assert "1 box cut to fit the image, first at annotations[2]" in got.notes


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (coco(image_id=5), "annotations[2]: its image_id 5 is not among the images"),
        (coco(category_id=1), "annotations[2]: its category_id 1 is not among the categories"),
        (coco(bbox=[1, 2, 3]), 'annotations[2]: "bbox" is not the four numbers'),
        (coco(bbox=None), 'annotations[2]: it has no "bbox"'),
        (coco(bbox=[1, 2, -3, 4]), "[1, 2, -3, 4] has a negative width"),
        (coco(bbox=[41, 2, 3, 4]), "lies outside the image, which is 40 x 20"),
        (coco().replace('"width": 40', '"width": 80'), "its size is 80 x 20, but the image is 40 x 20"),
        (coco().replace('"id": 7', '"id": 0'), "have the same id"),
        (coco()[:-30], "it is not valid JSON"),
    ],
    ids=range(9),
)
def test_bad_coco(copy, text, cause):
    write_files(copy.folder, images("."))
    assert cause in copy.refusal(INPUTS, text)


def test_json_lines_with_a_list_of_images_stay_a_table(copy):
    write_files(copy.folder, images("."))
    row = '{"images": [{"file_name": "a.jpg", "id": 1}], "file": "b.jpg"}\n'
    assert copy.report("photo:u8:1,2,2 --image 0,file", row * 2)["rows"] == 2


def test_yolo_outlines_and_unnamed_classes(copy):
    lines = "4 0.5 0 1 0.5 0.5 1 0.25 0.5\n0 0.125 0.25 0.5 0.5 0.25 0.75\n"
    write_files(copy.folder, images("x/y/s") | {"x/y/s/a.txt": lines})
    got = copy(INPUTS, {"x/y/s": None})
    assert got["labels"][0].tolist() == [5, 1]
    assert got["boxes"][0].tolist() == [[0.25, 0, 1, 1], [0.125, 0.25, 0.5, 0.75]]
    assert got["polygons"][0, 0].tolist() == [0.5, 0, 1, 0.5, 0.5, 1, 0.25, 0.5]
    assert "2 of its 3 images have no file of labels" in got.notes

    write_files(
        copy.folder, {"x/y/data.yaml": "kpt_shape: [1, 2]\nnames: [hand]", "x/y/s/a.txt": "0 0.5 0.5 0.5 1 0 0"}
    )
    assert copy(INPUTS, {"x/y/s": None})["boxes"][0, 0].tolist() == [0.25, 0, 0.75, 1]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 20 10 8 8", "not in pixels"),
        ("4 0.5 0.5 0.1 0.1", "the class is 4, which has no name in"),
        ("dog 0.5 0.5 0.1 0.1", '"dog" is not a number'),
        ("0 0.5 0.5 0.1 0.1 0.9", "followed by 5 numbers"),
    ],
)
def test_bad_yolo(copy, line, cause):
    write_files(copy.folder, images("s") | LISTED | {"s/a.txt": f"\n{line}\n"})
    message = copy.refusal(INPUTS, {"s": None})
    assert "s/a.txt: line 2: " in message
    assert cause in message


def test_a_yaml_file_gives_the_split_that_the_command_needs(copy):
    files = {f"{split}/{split}.jpg": encoded(picture(4, 4)) for split in ("t1", "v1", "x1")}
    write_files(copy.folder, files | {"data.yaml": "path: .\ntrain: t1\nval: v1\ntest: x1\n"})
    for flags, name in ([], "t1"), (["--maps", "{}"], "v1"), (["--maps", "{}", "--split", "test"], "x1"):
        got = copy("photo:u8:1,2,2 --image 0,file", {"data.yaml": None}, "--id", "file", *flags)
        assert got["file"][0].endswith(f"{name}.jpg")
