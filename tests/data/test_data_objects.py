"""Pascal VOC, ICDAR and TFRecord as the columns `boxes`, `polygons`, `labels` and `difficult`."""

import shutil

import numpy as np
import pytest
from copying import copy_fixture  # noqa: F401
from data_files import example, record
from image_files import box_features, corner_features, encoded, picture, voc_object, voc_xml, write_files

PHOTO = "photo:u8:1,2,2 --image 0,file"
INPUTS = f"{PHOTO} boxes:f32:3,4 polygons:f32:3,8 labels:i32:3 difficult:bool:3"
IMAGE = encoded(picture(40, 20))
HEAD = voc_object("head", 1, 1, 2, 2).replace("object>", "part>")
VOC = {
    "Annotations/b.xml": voc_xml(
        voc_object("dog", 1, 1, 40, 20, HEAD), voc_object("\n cat ", 11, 6.0, 20, 15, "<difficult>1</difficult>")
    ),
    "Annotations/a.xml": voc_xml(size=(0, 0)),
    "Annotations/c d.xml": voc_xml(voc_object("7", 0, 3, 10, 4, "<difficult>0</difficult>")),
    "JPEGImages/a.jpg": IMAGE,
    "JPEGImages/b.jpg": encoded(picture(20, 40), orientation=6),
    "JPEGImages/c d.png": encoded(picture(40, 20), "PNG"),
    "ImageSets/Main/train.txt": "\ufeffb\r\n\r\nc d",
    "ImageSets/Main/dog_val.txt": "a -1\nb  1\n",
}
WORDS = "\ufeff4,2,20,4,18,10,2,8,1,000\r\n\r\n-4,0,8,0,8,20,-4,20,###\r\n"
QUADS = [[0.1, 0.1, 0.5, 0.2, 0.45, 0.5, 0.05, 0.4], [-0.1, 0, 0.2, 0, 0.2, 1, -0.1, 1]]


def assert_slots(got, *rows):
    wanted = np.zeros_like(got)
    for slots, row in zip(wanted, rows, strict=True):
        slots[: len(row)] = np.reshape(row, (len(row), *slots.shape[1:]))
    np.testing.assert_array_equal(got, wanted)


def assert_words(got):
    assert_slots(got["polygons"], QUADS)
    assert_slots(got["boxes"], [[0.05, 0.1, 0.5, 0.5], [-0.1, 0, 0.2, 1]])
    assert_slots(got["labels"], [1, 1])
    assert_slots(got["difficult"], [False, True])


@pytest.fixture(name="voc")
def voc_fixture(copy):
    return write_files(copy.folder / "voc", VOC)


def test_voc_folder(copy, voc):
    got = copy(INPUTS, {"voc": None}, "--id", "file")
    assert got["file"].tolist() == [f"voc/JPEGImages/{name}" for name in ("a.jpg", "b.jpg", "c d.png")]
    assert_slots(got["boxes"], [], [[0, 0, 1, 1], [0.25, 0.25, 0.5, 0.75]], [[0, 0.1, 0.25, 0.2]])
    assert got["polygons"][1, 1].tolist() == [0.25, 0.25, 0.5, 0.25, 0.5, 0.75, 0.25, 0.75]
    assert_slots(got["labels"], [], [3, 2], [1])
    assert_slots(got["difficult"], [], [False, True], [False])
    assert got.report["maps"] == {"labels": ["", "7", "cat", "dog"]}
    assert got.notes.splitlines() == [
        "note: voc: 1 box with a min of 0 read as 1, which is VOC's first pixel, "
        "first at line 2 of voc/Annotations/c d.xml",
        'note: labels has 3 text labels: "7" = 1, "cat" = 2, "dog" = 3',
    ]
    write_files(voc, {"JPEGImages/spare.jpg": IMAGE, "JPEGImages/a.png": IMAGE, "JPEGImages/e.bmp": ""})
    notes = copy(INPUTS, {"voc": None}).notes
    assert "1 of its 5 images have no annotations, and are left out, first spare.jpg" in notes
    assert "2 images differ from another only in their endings, first a.jpg" in notes
    assert "left out, first e.bmp" in notes
    shutil.rmtree(voc / "Annotations")
    assert len(set(copy(PHOTO, {"voc": None}, "--id", "file")["file"])) == 5


def test_a_voc_name_may_end_like_a_mark(copy, voc):
    write_files(voc, {"JPEGImages/a 1.jpg": IMAGE})
    got = copy(PHOTO, {"voc/ImageSets/Main/x.txt": "a 1\na 1 -1\nb 1\n"}, "--id", "file")
    assert got["file"].tolist() == [f"voc/JPEGImages/{name}.jpg" for name in ("a 1", "a 1", "b")]


def test_skipping_an_annotated_image_moves_no_label(copy, voc):
    write_files(voc, {"JPEGImages/a.jpg": "GIF89a", "JPEGImages/c d.png": ""})
    assert "2 images cannot be read" in copy.refusal(INPUTS, {"voc": None})
    got = copy(INPUTS, {"voc": None}, "--unreadable-images", "skip", "--id", "file")
    assert got["file"].tolist() == ["voc/JPEGImages/b.jpg"]
    assert_slots(got["labels"], [3, 2])
    assert_slots(got["boxes"], [[0, 0, 1, 1], [0.25, 0.25, 0.5, 0.75]])
    assert "its format is GIF" in copy.refusal(f"?{INPUTS}", {"voc": None})


@pytest.mark.parametrize(
    ("name", "declared", "actual", "flags"),
    [
        ("Größe€", "windows-1252", "cp1252", []),
        ("图片", "GBK", "gbk", []),
        ("画像", "Shift_JIS", "sjis", []),
        ("Größe", "ISO-8859-1", "latin-1", []),
        ("Größe", "utf-16", "utf-8", []),
        ("Größe", "GBK", "utf-8-sig", []),
        ("Größe", "UTF-16", "utf-16", []),
        ("Größe", None, "utf-32", []),
        ("Größe", None, "cp1252", ["--encoding", "windows-1252"]),
        ("汽车", "utf-8", "gbk", ["--encoding", "GBK"]),
    ],
)
def test_voc_encodings(copy, name, declared, actual, flags):
    xml = (f'<?xml version="1.0" encoding="{declared}"?>' if declared else "") + voc_xml(voc_object(name, 1, 1, 20, 10))
    write_files(copy.folder, {"set/a.jpg": IMAGE, "set/a.xml": xml.encode(actual)})
    got = copy(INPUTS, {"set": None}, *flags)
    assert got.report["maps"] == {"labels": ["", name]}
    assert_slots(got["boxes"], [[0, 0, 0.5, 0.5]])
    if flags:
        message = copy.refusal(INPUTS, {"set": None})
        assert "a.xml: line 2: it is not UTF-8 text; name the file's encoding, as in --encoding" in message


@pytest.mark.parametrize(
    ("orientation", "truth", "warns"),
    [
        (6, {"gt_a.txt": "0,0,4,0,4,4,0,4,word"}, True),
        (6, {"a.xml": voc_xml(voc_object("a", 1, 1, 4, 4), size=(0, 0))}, True),
        (3, {"a.xml": voc_xml(voc_object("a", 1, 1, 4, 4))}, True),  # the size is the same either way up
        (6, {"a.xml": voc_xml(voc_object("a", 1, 1, 4, 4), size=(20, 40))}, False),
        (6, {"gt_a.txt": ""}, False),
        (1, {"gt_a.txt": "0,0,4,0,4,4,0,4,word"}, False),
    ],
)
def test_boxes_on_a_turned_image(copy, orientation, truth, warns):
    write_files(copy.folder / "set", truth | {"a.jpg": encoded(picture(40, 20), orientation=orientation)})
    assert ("EXIF data turns 1 of the images, first set/a.jpg" in copy(INPUTS, {"set": None}).notes) == warns


def test_boxes_of_records_and_tables_on_a_turned_image(copy):
    turned, inputs = encoded(picture(40, 20), orientation=8), f"{PHOTO} boxes:f32:1,4"
    row = box_features([0, 0, 1, 1]) | {"image/encoded": turned, "image/object/bbox/label": [1]}
    assert "EXIF data turns 1 of the images, first row 2 of r" in copy(inputs, records({}, row)).notes
    write_files(copy.folder, {"a.jpg": turned})
    table = {"t.jsonl": '{"file": "a.jpg", "boxes": [[0, 0, 1, 1]]}'}
    assert "EXIF data turns 1 of the images, first a.jpg" in copy(inputs, table).notes
    assert copy(PHOTO, table).notes == ""


def test_voc_lists_and_labels(copy, voc):
    train, val = {"voc/ImageSets/Main/train.txt": None}, {"voc/ImageSets/Main/dog_val.txt": None}
    assert_slots(copy(INPUTS, val | train)["labels"], [], [3, 2], [3, 2], [1])
    assert_slots(copy(INPUTS, train, "--labels", "labels=dog,7,cat")["labels"], [1, 3], [2])
    stored = ("--maps", '{"labels": ["", "ant", "cat", "dog"]}')
    assert_slots(copy(INPUTS, val, *stored, "--labels", "labels=ant,cat")["labels"], [], [3, 2])
    assert copy(INPUTS, val, *stored, "--decode", "labels=labels")["labels"].tolist() == [[""] * 3, ["dog", "cat", ""]]
    assert 'c d.xml: column "labels": "7" is not one of the 3 labels' in copy.refusal(INPUTS, train, *stored)
    assert "the weights have no labels for labels" in copy.refusal(INPUTS, train, "--maps", "{}")
    assert_slots(
        copy(f"{PHOTO} kinds:i32:2", val, "--input", "kinds=labels", "--labels", "kinds=dog,cat")["kinds"], [], [1, 2]
    )
    (copy.folder / "linked.txt").symlink_to(voc / "ImageSets/Main/train.txt")
    assert len(copy(INPUTS, {"linked.txt": None})["labels"]) == 2
    assert 'line 2: voc/JPEGImages has no .jpg, .jpeg or .png image called "e"' in copy.refusal(
        INPUTS, {"voc/ImageSets/Main/bad.txt": "a\ne\n"}
    )


def test_annotations_are_needed_only_if_used(copy, voc):
    shutil.rmtree(voc / "Annotations")
    unused = f"{PHOTO} ?boxes:f32:3,4 ?labels:i32:3"
    assert copy.report(unused, {"voc": None})["rows"] == 3
    assert copy.report(unused, {"voc/ImageSets/Main/train.txt": None})["rows"] == 2
    assert "cannot open voc/Annotations/a.xml" in copy.refusal(INPUTS, {"voc": None})
    assert "its images have no annotations" in copy.refusal(INPUTS, {"voc/JPEGImages": None})


@pytest.mark.usefixtures("voc")
def test_inputs_that_cannot_hold_the_objects(copy):
    assert (
        "voc/Annotations/b.xml has 2 objects, but labels: i32[batch, 1] has room for 1; 1 of 3 images have too many, "
        "and the most is 2"
    ) in copy.refusal(f"{PHOTO} labels:i32:1", {"voc": None})
    assert "it is f32[batch, n, 4]" in copy.refusal(f"{PHOTO} boxes:f32:12", {"voc": None})
    assert "photo cannot have center_crop" in copy.refusal(INPUTS.replace("0,file", "1,file"), {"voc": None})


def test_odd_boxes_are_kept_and_told_of(copy):
    xml = voc_xml(voc_object("a", 5, 5, 5, 5), voc_object("a", -3, 1, 45, 20))
    write_files(copy.folder, {"set/a.jpg": IMAGE, "set/a.xml": xml, "set/lost.xml": xml})
    got = copy(INPUTS, {"set": None})
    assert_slots(got["boxes"], [[0.1, 0.2, 0.125, 0.25], [0, 0, 1, 1]])
    assert "1 box with no area (a min equals its max) kept, one pixel thin, first at line 2 of set/a.xml" in got.notes
    assert "1 box cut to fit the image, first at line 3" in got.notes
    assert "1 of the annotation files in set belong to no image, first lost.xml" in got.notes
    write_files(copy.folder, {"set/a.xml": voc_xml(voc_object("a", 0.1, 0.2, 0.5, 1))})
    assert "1 box whose numbers look like fractions" in copy(INPUTS, {"set": None}).notes


DOG = voc_object("dog", 1, 2, 3, 4)
VOC_FAULTS = {
    "not valid XML": voc_xml(DOG)[:-5],
    "not valid XML (no element found)": "",
    "not Pascal VOC's": "<html/>",
    "belongs directly in <annotation>": voc_xml(f"<objects>{DOG}</objects>"),
    "<Object> is not read here": voc_xml(DOG.replace("object", "Object")),
    "remove the image's EXIF orientation": voc_xml(DOG, size=(20, 40)),
    "the object has no <ymin>": voc_xml(DOG, DOG.replace("<ymin>2</ymin>", "")),
    "there is a second <name>": voc_xml(DOG.replace("<name>", "<name>a</name><name>")),
    "<name> is empty": voc_xml(DOG.replace("dog", " ")),
    "<name> is longer than": voc_xml(DOG.replace("dog", "a" * 5000)),
    '<xmax> is "3,5", not a number': voc_xml(DOG.replace("3", "3,5")),
    '<difficult> is "2"': voc_xml(voc_object("dog", 1, 2, 3, 4, "<difficult>2</difficult>")),
    "xmin 9 to xmax 3, which is backwards": voc_xml(DOG.replace("1", "9")),
    "which is outside the image": voc_xml(voc_object("dog", 1, 21, 3, 30)),
    "its <size> is 20 x 40, but the image is 40 x 20": voc_xml(DOG, size=(20, 40)),
    "nested too deeply": voc_xml("<a>" * 100),
    "amplification": '<!DOCTYPE a [<!ENTITY e0 "aaaaaaaaaa">'
    + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    + "]><annotation>&e9;</annotation>",
}


@pytest.mark.parametrize("cause", VOC_FAULTS)
def test_bad_voc(copy, cause):
    write_files(copy.folder, {"set/a.jpg": IMAGE, "set/a.xml": VOC_FAULTS[cause]})
    message = copy.refusal(INPUTS, {"set": None})
    assert "set/a.xml: line " in message
    assert cause in message


@pytest.mark.parametrize(
    ("source", "images", "truth"),
    [
        ("a", "a", "a"),
        ("a", "a", "a/gt"),
        ("a/img", "a/img", "a/gt"),
        ("a", "a/img", "a/gt"),
        ("images/test", "images/test", "gt/test"),
    ],
)
def test_icdar_layouts(copy, source, images, truth):
    write_files(copy.folder, {f"{images}/img_7.jpg": IMAGE, f"{truth}/gt_img_7.txt": WORDS})
    assert_words(copy(INPUTS, {source: None}))


def test_icdar_truth_in_a_subfolder_with_the_name_of_the_images_folder(copy):
    write_files(copy.folder, {"ch4/img_7.jpg": IMAGE, "ch4/ch4/gt_img_7.txt": WORDS})
    assert_words(copy(INPUTS, {"ch4": None}))


def test_icdar_does_not_take_another_splits_truth(copy):
    files = {
        "ch4_test_images/img_1.jpg": IMAGE,
        "ch4_training_gt/gt_img_1.txt": "",
        "x/gt_img_1.txt": "",
        "x/img_1.jpg": IMAGE,
    }
    write_files(copy.folder, files)
    assert "its images have no annotations" in copy.refusal(INPUTS, {"ch4_test_images": None})
    write_files(copy.folder, {"gt/gt_img_1.txt": "", "truth/gt_img_1.txt": ""})
    rivals = f"both {copy.folder}/gt and {copy.folder}/truth have files that go with its images"
    assert rivals in copy.refusal(INPUTS, {"ch4_test_images": None})
    write_files(copy.folder, {"Task1_Test_GT/gt_img_1.txt": WORDS})
    got = copy(INPUTS, {"ch4_test_images": None})
    assert_words(got)
    assert "Task1_Test_GT" in got.notes
    write_files(copy.folder, {"ch4_test_images/img_2.jpg": IMAGE})
    assert "gt_img_2.txt: No such file" in copy.refusal(INPUTS, {"ch4_test_images": None})


def test_icdar_spellings(copy):
    def read(truth, how=copy):
        write_files(copy.folder, {"set/a.jpg": IMAGE, "set/gt_a.txt": truth})
        return how(INPUTS, {"set": None})

    for truth in (WORDS[1:].encode("utf-16"), WORDS.replace("\r\n", "\r"), WORDS.replace(",", ", ")):
        assert_words(read(truth))
    assert_words(read(WORDS.replace("###", "Latin,###").replace(",1,000", "")))
    assert_words(read(WORDS.replace("###", "###,,").replace(",1,000", ",a###,")))
    old = read('4, 2, 20, 10, "a, 1"\n4 2 20 10 "###"\n')
    assert_slots(old["boxes"], [[0.1, 0.1, 0.5, 0.5]] * 2)
    assert_slots(old["difficult"], [False, True])
    assert "none of the 1 images has an object" in read("").notes
    assert read(WORDS).notes == ""
    assert "1 box with more numbers than four corners" in read("1,1,5,1,9,1,9,5,5,5,1,5,a").notes
    assert "1 box whose numbers look like fractions" in read("0.1,0.1,0.5,0.1,0.5,0.5,0.1,0.5,a").notes
    assert "1 box with no area" in read("1,1,5,1,5,1,1,1,a").notes
    assert 'gt_a.txt: line 4: "1,2,3,4,5,6,7,word" is not x1,' in read(WORDS + "1,2,3,4,5,6,7,word", copy.refusal)
    assert "lies outside the image, which is 40 x 20" in read("50,1,60,1,60,5,50,5,a", copy.refusal)


def records(*rows):
    return {"r": b"".join(record(example({"image/encoded": IMAGE} | row)) for row in rows)}


BOXES = [[0.25, 0, 0.5, 1], [0, 0.5, 0.75, 0.75]]


@pytest.mark.parametrize(
    "keys", [("bbox/label", "bbox/label_text", "bbox/difficult"), ("class/label", "class/text", "difficult")]
)
def test_records_of_ssd_and_of_the_detection_api(copy, keys):
    label, text, difficult = (f"image/object/{key}" for key in keys)
    named = box_features(*BOXES) | {text: ["dog", "cat"], difficult: [0, 1], "image/filename": "b.jpg"}
    files = records({}, named | {label: [12, 8]}, box_features() | {label: []})
    got = copy(INPUTS, files, "--id", "file")
    assert got["file"].tolist() == ["row 1 of r", "b.jpg", "row 3 of r"]
    assert_slots(got["boxes"], [], BOXES, [])
    assert_slots(got["labels"], [], [12, 8], [])
    assert_slots(got["difficult"], [], [False, True], [])
    assert_slots(copy(INPUTS, files, "--maps", '{"labels": ["", "cat", "dog"]}')["labels"], [], [2, 1], [])
    assert_slots(copy(INPUTS, records(named, box_features(BOXES[0]) | {text: "ant"}))["labels"], [3, 2], [1])


def test_records_of_pixel_link(copy):
    words = {"image/object/bbox/label": [1, -1], "image/object/bbox/label_text": ["a", "###"]}
    assert_words(copy(INPUTS, records(corner_features(*QUADS) | words), "--labels", "labels=text"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"ymax": [0.5]}, "ymax has 1 values, but there are 2 objects"),
        ({"xmin": np.array([], float)}, "ymin has 2 values, but there are 0 objects"),
        ({"xmax": [20.0, 30.0]}, "xmax of object 1 is 20, not a fraction"),
        ({"xmax": [0.5, np.nan]}, "xmax of object 2 is nan"),
        ({"xmax": [0.125, 1]}, "object 1 is backwards"),
        ({"xmax": ["a", "b"]}, "xmax is not a list of numbers"),
        ({"label": [1, 0]}, "label of object 2 is 0; classes count from 1"),
        ({"difficult": [1]}, "difficult has 1 values"),
    ],
)
def test_bad_records(copy, change, cause):
    changed = {f"image/object/bbox/{name}": value for name, value in ({"label": [1, 2]} | change).items()}
    message = copy.refusal(INPUTS, records({}, box_features(*BOXES) | changed))
    assert "r: row 2: " in message
    assert cause in message
