"""Times the decoding and resizing of photographs, as JPEG and as PNG, beside Pillow.

Every figure is CPU time, with the files in the page cache.
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

import costs
import harness
import numpy as np
from page import print_table
from PIL import Image

SIDE = 300
PNG_COUNT = 50  # they are slow to write


def planes_by_pillow(path: Path) -> np.ndarray:
    with Image.open(path) as image:
        resized = image.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    return np.ascontiguousarray(np.asarray(resized).transpose(2, 0, 1))


def table_row(title: str, folder: Path, args: argparse.Namespace) -> list[str]:
    paths = sorted(folder.iterdir())

    def read_by_pillow() -> None:
        for path in paths:
            planes_by_pillow(path)

    photo = [f"photo:u8:3,{SIDE},{SIDE}", "--image", "0,file"]
    ours = costs.reading_seconds(args.dlc, args.rounds, *photo, "--data", folder, "--batch-size", 1)
    peer = costs.least_cpu_seconds(read_by_pillow, args.rounds)
    return [f"{title}, {len(paths)} files", f"{1000 * ours / len(paths):.1f}", f"{peer / ours:.1f}"]


def main() -> None:
    parser = harness.make_parser(__doc__)
    parser.add_argument("folder", type=Path, help="of JPEG files and nothing else, such as BCCD's JPEGImages")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for path in sorted(args.folder.iterdir())[:PNG_COUNT]:
            with Image.open(path) as image:
                image.save(Path(scratch, f"{path.stem}.png"))
        rows = [table_row("JPEG", args.folder, args), table_row("PNG", Path(scratch), args)]
    print_table(["Format", "An image, ms", "Times as fast as Pillow"], rows)


if __name__ == "__main__":
    main()
