"""Valid inputs for each fuzz target. A data file's first byte chooses one of the setups in harness.c."""

import gzip
import io
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from data_files import example, idx_bytes, jsonl_bytes, npy_bytes, npz_bytes, record, tfrecord_bytes
from helpers import write_safetensors
from image_files import box_features, corner_features, encoded, exif_bytes, picture, png_bytes, voc_object, voc_xml
from model_files import member_bytes, onnx_bytes, onnx_input, onnx_node, onnx_tensor, pt2_members
from parquet_files import parquet_bytes
from text import cases, templates

ALL, PAIR, HEADERLESS, RENAMED, ONLY_X, ONLY_LABEL, ONLY_IDS, ONLY_PIXELS, TEXTS, PHOTOS = (
    bytes([n]) for n in range(10)
)
RAGGED_ALL, RAGGED_PAIR, RAGGED_IDS, RAGGED_PIXELS, RAGGED_TEXTS, RAGGED_PHOTOS = (
    bytes([10 + setup[0]]) for setup in (ALL, PAIR, ONLY_IDS, ONLY_PIXELS, TEXTS, PHOTOS)
)
COLUMNS: dict[str, Any] = {
    "x": np.array([[0.5, -1, 2e10], [3, 4.25, 1e-7]]),
    "label": np.array([1, 0]),
    "ids": np.arange(12).reshape(2, 2, 3),
    "pixels": np.arange(8, dtype=np.uint8).reshape(2, 2, 2),
    "flag": np.array([True, False]),
    "id": np.array([7, -8]),
}
WORDED = COLUMNS | {"label": np.array(["cat", "dög"]), "id": np.array(["=a", "b"])}
TABLE = """id,x,label,ids,pixel1,pixel2,pixel3,pixel4,flag
a,"[0.5, -1, 2e10]",cat,"[[1, 2], [3]]",0,1,2,255,true
"b ""2\""",3 4.25 nan,dög,"array([[1, 2, 3, 4],
 [4, 5, 6, 7]], dtype=int32)",9,8,7.0,6,0
"""


def table() -> Iterator[bytes]:
    yield ALL + TABLE.encode()
    yield ALL + gzip.compress(TABLE.encode(), mtime=0)
    for encoding in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32"):
        yield ALL + TABLE.replace("\n", "\r\n").encode(encoding)
    yield PAIR + "Title;;;\n\nX_0;X_1;X_2;Label\n1.234,5;\u22120,25;1\u00a0000;3\n;;;\n1,5e3;2;3;4\n".encode()
    yield PAIR + b"x\tlabel\ttext\n(1,5; 2,5; 3)\t1\t\"so\" it is\n['1', '2', '3']\t2\tso\n"
    yield PAIR + b"# x[0] x[1] x[2] label\n1.000000000000000056e-01 2  3 4\n"
    yield HEADERLESS + b"1 2 3 4 5 6\t1\t2\t3\t0\n{{1,2},{3,4}}\t4\t5\t6\t1\n"
    yield RENAMED + b"a|b|c|label\n1|2|3|cat\n4|5|6|7\n"
    yield ONLY_X + b"p,q,r\n1,2,3\nc(4, 5, 6)\n[np.float32(1.5), np.float32(2), -inf]\n"
    yield ONLY_LABEL + b"cat\ndog\n\ncat"
    yield TEXTS + 'a,b\n"Aáb [SEP], 北한",İ aaaaaaaaaa\n'.encode()
    yield RAGGED_ALL + TABLE.encode()
    yield RAGGED_PAIR + b"x;label\n0,5 2,5;1\n1,5;0\n;1\n[1, 2, 3, 4];0\n"
    yield RAGGED_PAIR + b"x0,x1,x2,x3,label\n1,2,3,4,0\n1,,,,1\n"
    yield RAGGED_TEXTS + b"a,b\na,aab a a a a\n,a\n"


def json() -> Iterator[bytes]:
    yield ALL + jsonl_bytes(**COLUMNS)
    yield ALL + jsonl_bytes(**WORDED)
    yield (
        PAIR
        + b'[{"x": [1, NaN, -Infinity], "label": "\\ud83d\\ude00\\n", "more": {"a": [null, {}]}},\n'
        + (b' {"label": "b", "x": "1 2 3"}]')
    )
    yield RENAMED + b'{"a": 1, "b": 2.5, "c": "3e2", "label": 7}\r\n'
    yield RAGGED_ALL + jsonl_bytes(**COLUMNS)
    yield RAGGED_IDS + b'{"ids": [[], [1, 2, 3, 4], [5]]}\n{"ids": []}\n{"ids": [[1]]}\n'


def npy() -> Iterator[bytes]:
    for code in ("<f2", ">f4", "<f8", "i1", ">u2", "<i4", ">u8", "?"):
        yield ONLY_X + npy_bytes(np.ones((2, 3), code))
    yield ONLY_X + npy_bytes(np.zeros((2, 3), "g"))  # any other long double has padding, which NumPy leaves unset
    for version in ((1, 0), (2, 0), (3, 0)):
        yield ONLY_IDS + npy_bytes(np.asfortranarray(COLUMNS["ids"]), version)
    for code in ("<U3", ">U4", "S3"):
        yield ONLY_LABEL + npy_bytes(np.array(["cat", "dog"], code))
    yield ONLY_PIXELS + gzip.compress(npy_bytes(COLUMNS["pixels"].reshape(2, 4)), mtime=0)
    yield RAGGED_IDS + npy_bytes(np.asfortranarray(np.arange(24).reshape(2, 3, 4)))
    yield RAGGED_PIXELS + npy_bytes(np.ones((2, 6), "u1"))


def zip64(arrays: dict[str, Any]) -> bytes:
    """With every 64-bit record, as an archive of many gigabytes has."""
    stream, limit = io.BytesIO(), zipfile.ZIP64_LIMIT
    zipfile.ZIP64_LIMIT = 0  # type: ignore[misc]
    try:
        with zipfile.ZipFile(stream, "w") as archive:
            archive.comment = b"a comment"
            for name, array in arrays.items():
                archive.writestr(zipfile.ZipInfo(f"{name}.npy"), npy_bytes(array))
    finally:
        zipfile.ZIP64_LIMIT = limit  # type: ignore[misc]
    return stream.getvalue()


def archives() -> Iterator[bytes]:
    yield ALL + npz_bytes(**COLUMNS)
    yield RAGGED_ALL + npz_bytes(**COLUMNS)
    yield ALL + npz_bytes(np.savez_compressed, **WORDED)
    yield PAIR + zip64({name: COLUMNS[name] for name in ("x", "label")})
    yield ONLY_LABEL + npz_bytes(arr_0=COLUMNS["label"])


def idx() -> Iterator[bytes]:
    for code in ("u1", "i1", "i2", "i4", "f4", "f8"):
        yield ONLY_PIXELS + idx_bytes(COLUMNS["pixels"].astype(code))
    yield ONLY_LABEL + gzip.compress(idx_bytes(np.arange(5, dtype="u1")), mtime=0)


def safetensors() -> Iterator[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "seed"
        yield ALL + write_safetensors(path, COLUMNS, {"format": "pt"}).read_bytes()
        yield ONLY_X + write_safetensors(path, {"half": np.ones((2, 3), "<f2")}).read_bytes()


def tfrecord() -> Iterator[bytes]:
    yield ALL + tfrecord_bytes(**COLUMNS)
    yield ALL + tfrecord_bytes(packed=False, **WORDED | {"pixels": [b"abcd", b"\0\1\2\3"]})
    yield RAGGED_PIXELS + tfrecord_bytes(pixels=[b"abcdef", [1, 2]])
    yield RENAMED + tfrecord_bytes(a=[1], b=[2.5], c=["3"], label=[7])
    photo = {"image/encoded": encoded(picture(2, 2), "PNG"), "image/filename": "a.png"}
    boxes = photo | box_features([0.1, 0.2, 0.5, 1], [0, 0, 1, 1])
    for features in (
        boxes | {"image/object/bbox/label": [1, 2], "image/object/bbox/difficult": [0, 1]},
        boxes | {"image/object/class/text": ["dog", "cat"], "image/object/difficult": [1, 0]},
        photo | corner_features([0, 0, 1, 0, 1, 1, 0, 0.5]) | {"image/object/bbox/label": [-1]},
    ):
        for setup in PHOTOS, RAGGED_PHOTOS:
            yield setup + record(example(features)) + record(example(photo))


def image() -> Iterator[bytes]:
    small, settings = picture(19, 18), b"\x06\x11\0"
    yield settings + encoded(small, orientation=6)
    yield b"\x27\1\xe1" + encoded(small, progressive=True, subsampling=0)
    for mode in ("L", "CMYK"):
        yield settings + encoded(small.convert(mode), restart_marker_blocks=1)
    for mode in ("1", "P", "LA"):
        yield b"\x20\x20\xfe" + encoded(small.convert(mode), "PNG", orientation=7)
    yield settings + png_bytes(np.asarray(picture(5, 4)).astype(np.uint16), interlaced=True)


def exif() -> Iterator[bytes]:
    yield exif_bytes(6, "<")
    yield exif_bytes(3, ">")


def voc() -> Iterator[bytes]:
    part = voc_object("head", 1, 1, 2, 2).replace("object>", "part>")
    text = voc_xml(
        voc_object("d&#246;g", 1, 2.5, 40, 20, f"<difficult>1</difficult>{part}"),
        voc_object("<![CDATA[cat]]>", 0, 5, 44, 5),
    )
    yield text.encode()
    yield f'<?xml version="1.0" encoding="UTF-16"?><!-- a comment -->{text}'.encode("utf-16")


def coco() -> Iterator[bytes]:
    text = r"""{"info": {"year": null}, "categories": [{"id": 0, "name": "d\u00f6g"}, {"id": "x", "name": "cat"}],
        "annotations": [{"image_id": 7.0, "category_id": "x", "bbox": [1, "2", 50, 3.5], "iscrowd": true},
                        {"image_id": 2, "category_id": 0, "bbox": [0, 0, 1, 0], "segmentation": [[1, 2], {"a": 1}]}],
        "images": [{"id": 7, "file_name": "a\\b.jpg", "width": 40, "height": 20}, {"id": 2, "file_name": "c"}]}"""
    yield text.encode()
    yield text.encode("utf-16")


def yolo() -> Iterator[bytes]:
    yield b"0 0.5 0.5 1.1 0.25\r\n\r\n3.0\t0,1 0,1 1e-1 0\n"
    yield b"12 0.5 0 1 0.5 0.5 1 0.25 0.5\n1 0.1 0.2 0.3 0.4 0.5 0.1"


def yolo_config() -> Iterator[bytes]:
    yield b"path: ../a  # root\ntrain: [x, 'y z']\nval: &v v.txt\ntest: *v\nnames:\n  0: cat\n  2: \"d\\xf6g\"\n"
    yield b"kpt_shape: [17, 3]\nnames:\n- a\n- {b: [c]}\ndownload: |\n  names: x\n"


def icdar() -> Iterator[bytes]:
    for encoding in ("utf-8-sig", "utf-16"):
        yield "1,2,30,2,30,9.5,1,9,a,b\r\n\r\n-1,0,5,0,5,5,0,5,Latin,###\r\n".encode(encoding)
    yield b'1, 2, 30, 9, "word"\n1 2 30 9 "###"'


STATEMENTS = """
const width = 4  # a comment
flag rate = 1e-3
input x: f32[batch, width]
input y: i32[batch]
fn twice(a, b = 2) { return a * b, [i ** 2 for i in range(3) if i != 1] }
layer Block(n, scale = 0.5) {
  param w: f32[n, n] = normal([n, n], 0, scale)
  buffer seen: f32[1] = 0
  fn forward(v) {
    seen := seen + 1
    return v @ w.T if training else v
  }
}
blocks = [Block(width) for i in range(2)]
h, squares = twice(x)
for i, block in enumerate(blocks) {
  if i % 2 == 0 and not false { h += block(h) } else if i > 0x10 { h -= 1 } else { h = block(h[..., ::1]) }
}
assert len(squares) == 2, "two squares"
on cpu { z = h[:, 1:, none].flatten(1) }
output p = softmax(z, -1)
loss = cross_entropy(z, y)
metric acc = accuracy(argmax(z, -1), y)
train {
  optimizer = [sgd(rate, params = blocks[0], momentum = 0.9), adamw(warmup(cosine_decay(rate, 100), 10))]
  clip_norm = 1
  ema = 0.99
  keep_best = acc
}
"""
LIBRARY_INPUTS = "input x: f32[batch, 2, 4, 4]\ninput n: i32[batch, 3]\nv = x.flatten(1, 2)\n"
LIBRARY_USES = [
    "m = Conv2d(2, 4, 3, stride = 2, padding = 1)\nb = BatchNorm2d(4)\noutput o = max_pool2d(b(m(x)), 2)",
    "m = ConvTranspose2d(2, 2, 2)\noutput o = interpolate(avg_pool2d(m(x), 2), scale_factor = 2)",
    "m = LSTM(4, 2)\ng = GRU(2, 2)\noutput o = g(m(v[:, :2])[0])[0]",
    "e = Embedding(5, 4)\nl = LayerNorm(4)\nloss = mean(scaled_dot_product_attention(l(e(n)), v, dropout(v, 0.1)))",
    'output o = einsum("bij,bkj->bik", [v, tril(v)]).reshape([batch, -1]).permute([0, 1])',
    "output o = cat([pad(v, [1, 0]), flip(roll(v, 1, 2), [1])], -1).chunk(3, 2)[0]",
    "output o = gather(cumsum(v[:, 0], 1), 1, n) + topk(v[:, 1], 3)[0] + where(n > 1, tensor([1, 2, 3]), 0.5)",
    "s = x.sum([1, 2, 3])\nt = n[:, 0]\nmetric a = auc(s, t) + f1(t, t, classes = 3) + spearman(s, s)",
    "output o = one_hot(n // 2, 3) * arange(3) + rand([batch, 1, 1]) - f32(~(n == 0) | (n < -1)).unsqueeze(2)",
]
SIZED_INPUTS = """size h <= 12
size w <= 9, masked
input x: f32[batch, 2, h, w]
input n: i32[batch, w]
seen = arange(w) < lengths(n)[:, none]
"""
SIZED_USES = [
    "m = Conv2d(2, 2, 3, 2, 1)\nu = ConvTranspose2d(2, 2, 2, 2)\nloss = mean(u(m(x))[..., :h, :w] * x)",
    "output o = interpolate(max_pool2d(x, 3, 2, ceil_mode = true), scale_factor = 1.5) + avg_pool2d(x, [h, w])",
    'output o = pad(pad(x, [1, 2], "reflect"), [0, 5 - w, -h % 4, 0]).reshape([batch, -1, 4])',
    "a, b = chunk(cat([x[:, 0, -1], n[:, 1::2], roll(n, h, 1)], 1), 2, 1)\noutput o = topk(a, 2)[0] + b[:, :1]",
    "param p: f32[9] = 0\nassert w <= 9 and h * w // 2 < 99\nloss = cross_entropy(where(seen, p[:w], -inf), n[:, 0])",
    "metric a = accuracy(x[:, 0, h - 1] > 0, n, seen) + auc(f32(n), n, seen) + mean(lengths(x, 3)) / (batch * w)",
]


def language() -> Iterator[bytes]:
    yield STATEMENTS.encode()
    for use in LIBRARY_USES:
        yield f"{LIBRARY_INPUTS}{use}\n".encode()
    for use in SIZED_USES:
        yield f"{SIZED_INPUTS}{use}\n".encode()


def vectors() -> Iterator[bytes]:
    yield b"\0" + b"3 2\nthe 0.5 1\ncat -1e-3 2\nsat 3 4\n"
    yield b"\0" + b"0.5 1\r\n2 3\r\n4 5\r\n"
    yield b"\1" + b"cat 0.5 1\nmat 2 3\nthe 4 5\n"


def parquet() -> Iterator[bytes]:
    def small(columns: dict[str, Any], **options: Any) -> bytes:
        return parquet_bytes(columns, store_schema=False, write_statistics=False, **options)

    plain, worded = ({name: array.tolist() for name, array in table.items()} for table in (COLUMNS, WORDED))
    yield ALL + small(worded)
    yield RAGGED_ALL + small(plain, compression="none", use_dictionary=False, data_page_version="2.0")
    pair = {"x": [[0.5, 1, 2], [3, 3, 3]] * 9, "label": ["cat", "cattle", "dog"] * 6}
    for codec in ("none", "snappy", "zstd", "gzip"):
        yield PAIR + small(pair, compression=codec, row_group_size=10)
    for encoding in ("DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"):
        encodings = {"x.list.element": "BYTE_STREAM_SPLIT", "label": encoding}
        yield PAIR + small(pair, compression="none", use_dictionary=False, column_encoding=encodings)
    lists = {"ids": [[[1, 2], []], [], [[3], [-(2**31), 5, 6]]] * 3}
    yield RAGGED_IDS + small(lists, compression="none", data_page_size=1, write_batch_size=4)
    yield ONLY_IDS + small(lists, compression="none", use_dictionary=False, column_encoding="DELTA_BINARY_PACKED")
    for kind in (pa.timestamp("ms"), pa.date32(), pa.time64("ns")):
        yield ALL + small(plain | {"id": pa.array([1, 2], kind)}, compression="none", flavor="spark")
    for precision in (9, 38):
        decimals = pa.array([Decimal("-1.5")], pa.decimal128(precision, 2))
        yield PAIR + small({"x0": decimals, "x1": [1], "x2": [True], "label": [0]}, compression="none")
    structs = [[{"a": 1, "b": ["c"]}, None, {"a": None, "b": []}], None]  # read, and refused, once `y` becomes `x`
    yield PAIR + small({"y": structs, "x0": [1, 2], "x1": [1, 2], "x2": [1, 2], "label": [0, 1]}, compression="none")


def hub() -> Iterator[bytes]:
    yield b'{"metadata": {"total_size": 8}, "weight_map": {"a": "one", "b": "two", "c": "one"}}'
    yield '{"hidden_size": 4, "id2label": {"1": "CAT", "0": "dog", "2": "n\u00e9"}}'.encode("utf-16")


def folder() -> Iterator[bytes]:
    yield (
        b'{"model_type": "llama", "hidden_size": 8, "num_attention_heads": 2, "rope_theta": 1e4, "rope_scaling": {'
        b'"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4, '
        b'"original_max_position_embeddings": 64}}\0{"eos_token_id": [1, 2]}'
    )
    yield (
        b'{"model_type": "qwen2", "num_hidden_layers": 2, "use_sliding_window": true, "max_window_layers": 1, '
        b'"layer_types": ["full_attention", "sliding_attention"], "rope_parameters": {"type": "linear", "factor": 2}}'
    )
    yield b'{"model_type": "t5", "feed_forward_proj": "gated-gelu", "tie_word_embeddings": false, "eos_token_id": 1}'
    yield b'{"model_type": "roberta", "architectures": ["XForTokenClassification"], "id2label": {"0": "O", "1": "B-X"}}'
    yield b'{"model_type": "gpt2", "architectures": ["XForSequenceClassification"], "problem_type": "regression"}'
    yield (
        b'{"model_type": "bert", "hidden_act": "gelu_new", "pruned_heads": {}}\0{}\0'
        b'[{"type": "x.Pooling", "path": "pool"}, {"type": "x.Normalize"}]\0{"pooling_mode": "cls"}\0'
        b'{"max_seq_length": 9}'
    )


def published() -> Iterator[bytes]:
    yield b"bert.embeddings.weight\nbert.layer.0.norm.gamma\nbert.layer.0.norm.beta\ncls.bias\n3classifier.bias"
    yield b"embeddings.weight\nlayer.0.norm.weight\nlayer.0.norm.bias\npooler.dense.bias\nlayer.0.attn.masked_bias"


def cell() -> Iterator[bytes]:
    yield from (b"2024-02-29T23:59:59.123456789+05:30", b"1969/7/20 20:17 UTC", b"31.01.2024 09:30:00,25 -0100")
    yield from (b"09:30:00.5", b"-1706693400123.000", b"0.30000000000000004", b"9007199254740993.0001e-3")


def chat() -> Iterator[bytes]:
    yield from (template.encode() for template in templates.FORMATS.values())
    yield b"{% for m in messages[::-1] %}{{ m.content.split('n')|join('n') ~ m|length|tojson(indent=1) }}{% endfor %}"


def onnx() -> Iterator[bytes]:
    def model(nodes: list[bytes], shape: list[Any], **tensors: Any) -> bytes:
        stored = [onnx_tensor(name.replace("_", "."), np.asarray(tensor)) for name, tensor in tensors.items()]
        return onnx_bytes(nodes, [onnx_input("x", shape)], ["y"], stored)

    def ones(*shape: int) -> Any:
        return np.ones(shape, "f4")

    convolution = [
        onnx_node("Conv", "x c.weight", "a", "/c/Conv", pads=[1, 0, 1, 1], strides=[1, 2]),
        onnx_node("BatchNormalization", "a n.weight n.bias n.running n.running", "b", "/n/Norm", epsilon=0.5),
        onnx_node("MaxPool", "b", "c", kernel_shape=[2, 2], auto_pad="SAME_UPPER"),
        onnx_node("Resize", "c _ s", "y", mode="linear"),
    ]
    norm = dict.fromkeys(["n_weight", "n_bias", "n_running"], ones(2))
    yield model(convolution, [1, 1, 4, 4], c_weight=ones(2, 1, 2, 2), s=np.array([1, 1, 2, 1.5], "f4"), **norm)
    shapes = [
        onnx_node("Shape", "x", "a"),
        onnx_node("Slice", "a i j", "b"),
        onnx_node("Concat", "b j", "c", axis=0),
        onnx_node("Expand", "x c", "d", "/b/b.0/Expand"),
        onnx_node("MatMul", "d 7", "e", "/b/b.0/fc/MatMul"),
        onnx_node("Softmax", "e", "f", "/b/b.1/Softmax"),
        onnx_node("Split", "f", "y z", axis=-1),
    ]
    yield model(shapes, ["N", "L", 1], i=[0], j=[2], **{"7": ones(2, 2)})
    yield model([onnx_node("GRU", "x w w", "_ y", direction="reverse")], [3, "batch", 1], w=ones(1, 3, 1))
    table = onnx_node("Constant", "", "i", value=np.array([[1, 0], [0, 1]]))
    yield model([table, onnx_node("GatherND", "x i", "y")], [2, 2])


def pt2() -> Iterator[bytes]:
    linear = ("aten.linear.default", "a", "blocks.0.fc", {"input": "x", "weight": "w"})
    for nodes in (
        [linear, ("aten.dropout.default", "y", "drop", {"input": "a", "p": 0.5, "train": True})],
        [
            ("aten.mm.default", "y", "fc", {"self": "x", "mat2": "w"}),
            ("aten.slice.Tensor", "b", "fc", {"self": "y", "dim": 1, "start": 1, "end": 9}),
            ("aten.view.default", "c", "0", {"self": "b", "size": [-1]}),
            ("aten.mul_.Tensor", "d", "1", {"self": "c", "other": float("-inf")}),
        ],
    ):
        yield b"|".join(member_bytes(member) for member in pt2_members(nodes).values())


SEEDS: dict[str, Callable[[], Iterator[bytes]]] = {
    "language": language,
    "table": table,
    "json": json,
    "npy": npy,
    "zip": archives,
    "idx": idx,
    "safetensors": safetensors,
    "tfrecord": tfrecord,
    "parquet": parquet,
    "image": image,
    "exif": exif,
    "voc": voc,
    "icdar": icdar,
    "coco": coco,
    "yolo": yolo,
    "yolo_config": yolo_config,
    "vectors": vectors,
    "hub": hub,
    "folder": folder,
    "published": published,
    "cell": cell,
    "onnx": onnx,
    "pt2": pt2,
    "tokenizer": cases.tiny_descriptions,
    "chat": chat,
}


def write_seeds(target: str, folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for number, seed in enumerate(SEEDS[target]()):
        paths.append(folder / f"seed-{number}")
        paths[-1].write_bytes(seed)
    return paths
