"""Photos for the tests."""

from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from corr_demo.common.bundled import ASSETS, EXAMPLES

STARTER = ASSETS / "starter"
FORMAT_4 = Path(__file__).parent / "data" / "gallery-format-4"
FISH = EXAMPLES / "fish" / "fish_01.jpg"
WINDMILL = EXAMPLES / "windmill" / "windmill_01.jpg"

# What a camera does to an upright picture before storing it with each orientation tag.
_STORED_AS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def save_turned(upright, path, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = upright.transpose(_STORED_AS[orientation]) if orientation > 1 else upright
    path.parent.mkdir(parents=True, exist_ok=True)
    stored.save(path, exif=exif.tobytes(), quality=95, enc_params={"preset": "ultrafast"})
    return path


def scene(subject, size, box):
    """A plain picture of `size` with the subject pasted in `box`."""
    picture = Image.new("RGB", size, (128, 128, 128))
    picture.paste(Image.open(subject).resize((box[2] - box[0], box[3] - box[1])), box)
    return picture


def fish_and_windmill():
    """Side by side, with a point on each."""
    picture = Image.new("RGB", (700, 300))
    picture.paste(Image.open(FISH).resize((400, 300)))
    picture.paste(ImageOps.fit(Image.open(WINDMILL), (300, 300)), (400, 0))
    return picture, {"fish": (200, 150), "windmill": (550, 170)}


def files(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def fish_with_specks(box):
    """Returns the fish with garish specks pasted over a box, as an adversarial patch has."""
    image, size = Image.open(FISH).convert("RGB"), (box[2] - box[0], box[3] - box[1])
    specks = Image.fromarray(255 * np.random.default_rng(0).integers(2, size=(32, 32, 3), dtype=np.uint8))
    image.paste(specks.resize(size, Image.Resampling.NEAREST), box)
    return image
