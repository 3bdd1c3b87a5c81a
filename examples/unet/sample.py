#!/usr/bin/env python3
"""Makes images of discs, squares and triangles in random colours, and their masks, to try the commands on.

The classes are 1, 2 and 3, and each shape's outline is 255. Needs Pillow.
"""

import argparse
import random
from pathlib import Path

from PIL import Image, ImageDraw

SIZE = (160, 120)
CORNERS = {1: 40, 2: 4, 3: 3}
IGNORED = 255


def make_pair(chance: random.Random) -> tuple[Image.Image, Image.Image]:
    image = Image.frombytes("RGB", (4, 3), chance.randbytes(36)).resize(SIZE, Image.Resampling.BICUBIC)
    mask = Image.new("L", SIZE)
    for _ in range(chance.randint(1, 4)):
        label, turn = chance.randint(1, 3), chance.randrange(360)
        circle = (chance.randint(15, SIZE[0] - 15), chance.randint(15, SIZE[1] - 15), chance.randint(16, 34))
        ImageDraw.Draw(image).regular_polygon(circle, CORNERS[label], turn, fill=tuple(chance.randbytes(3)))
        ImageDraw.Draw(mask).regular_polygon(circle, CORNERS[label], turn, fill=label, outline=IGNORED)
    return image, mask


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("count", type=int, help="of training images; val/ and test/ each get a fifth as many")
    args = parser.parse_args()
    chance = random.Random(0)
    for split, count in ("train", args.count), ("val", args.count // 5), ("test", args.count // 5):
        for part in "images", "masks":
            (args.folder / split / part).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            image, mask = make_pair(chance)
            image.save(args.folder / split / f"images/{number:04}.jpg", quality=90)
            mask.save(args.folder / split / f"masks/{number:04}.png")


if __name__ == "__main__":
    main()
