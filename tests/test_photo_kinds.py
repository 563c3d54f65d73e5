"""One picture in every form that phones and labs save, and files that are no photo."""

import io
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest
from photos import WINDMILL, save_turned
from PIL import Image, ImageCms

from corr_demo import CorrDemoError
from corr_demo.images import open_photo

CLEAN = Image.open(WINDMILL).convert("RGB")
GREY = CLEAN.convert("L")


def swapped_profile():
    """sRGB's, with the red and the blue primaries exchanged."""
    content = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return content.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")


def with_profile(path, **options):
    Image.merge("RGB", CLEAN.split()[::-1]).save(path, icc_profile=swapped_profile(), **options)


def deep_colour(path, white, dtype):
    cv2.imwrite(
        str(path), (np.asarray(CLEAN)[..., ::-1] / 255 * white).astype(dtype), [cv2.IMWRITE_TIFF_COMPRESSION, 5]
    )


def see_through(path):
    """Its white is transparent black."""
    pixels = np.array(CLEAN.convert("RGBA"))
    pixels[pixels.min(2) >= 253] = 0
    Image.fromarray(pixels).save(path)


def animation(path, **options):
    CLEAN.save(path, save_all=True, append_images=[Image.new("RGB", CLEAN.size, "red")], **options)


EXACT = {
    "photo.BMP": CLEAN.save,
    "photo.tiff": lambda path: CLEAN.save(path, compression="tiff_lzw"),
    "really-png.jpg": lambda path: CLEAN.save(path, "PNG"),
    "no-suffix": lambda path: CLEAN.save(path, "WEBP", lossless=True),
    "16-bit.png": lambda path: deep_colour(path, 65535, np.uint16),
    "16-bit.tiff": lambda path: deep_colour(path, 65535, np.uint16),
    "float.tiff": lambda path: deep_colour(path, 1, np.float32),
    "cmyk.tiff": lambda path: CLEAN.convert("CMYK").save(path),
    "profile.png": with_profile,
    "broken-profile.png": lambda path: CLEAN.save(path, icc_profile=b"not a profile"),
    "transparent.png": see_through,
    "animated.png": animation,
    "animated.webp": lambda path: animation(path, lossless=True),
    "turned.png": lambda path: save_turned(CLEAN, path, 7),
}
LOSSY = {
    "photo.heic": lambda path: CLEAN.save(path, quality=95, enc_params={"preset": "ultrafast"}),
    "turned.avif": lambda path: save_turned(CLEAN, path, 6),
    "progressive.JPG": lambda path: CLEAN.save(path, progressive=True, quality=95),
    "cmyk.jpg": lambda path: CLEAN.convert("CMYK").save(path, quality=95),
    "profile.jpg": lambda path: with_profile(path, quality=95),
    "profile.heic": lambda path: with_profile(path, quality=95, enc_params={"preset": "ultrafast"}),
    "palette.png": lambda path: CLEAN.quantize().save(path),
    "animated.gif": animation,
}


@pytest.fixture(scope="module")
def clean(explainer):
    return explainer.explain(CLEAN)


def difference(photo, expected):
    return np.abs(np.asarray(photo.image, float) - np.asarray(expected.convert("RGB"))).mean()


@pytest.mark.parametrize("name", EXACT | LOSSY)
def test_it_gets_the_clean_photos_label_and_boxes(explainer, clean, name, tmp_path):
    (EXACT | LOSSY)[name](tmp_path / name)
    assert difference(open_photo(tmp_path / name), CLEAN) < (0.1 if name in EXACT else 3.5)
    result = explainer.explain(tmp_path / name)
    ours, theirs = (np.array([pair.query_box for pair in each.neighbors[0].pairs]) for each in (result, clean))
    assert (result.label, result.size) == (clean.label, clean.size)
    compared = slice(None if name in EXACT else 1)  # lost detail can tip lesser boxes of nearly equal weight
    np.testing.assert_allclose(ours[compared], theirs[compared], atol=0.5 if name in EXACT else 5)


def test_a_progressive_jpeg_has_the_pixels_of_a_plain_one(tmp_path):
    for name, progressive in (("plain.jpg", False), ("progressive.jpg", True)):
        CLEAN.resize((1100, 1500)).save(tmp_path / name, progressive=progressive)
    assert difference(open_photo(tmp_path / "plain.jpg"), open_photo(tmp_path / "progressive.jpg").image) == 0


@pytest.mark.parametrize("mode", ["L", "LA", "1", "P"])
def test_a_large_picture_is_reduced_alike_in_any_mode(mode):
    picture = GREY.resize((3501, 3003)).convert(mode)
    assert difference(open_photo(picture), picture.convert("RGB").reduce(4)) < 0.01


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF", "GIF", "BMP"])
@pytest.mark.parametrize("share", [0.002, 0.6])
def test_a_file_that_was_cut_short_is_called_so(kind, share, tmp_path):
    CLEAN.resize((160, 240)).save(stream := io.BytesIO(), kind)
    (tmp_path / "cut.jpg").write_bytes(stream.getvalue()[: max(int(share * stream.tell()), 24)])
    with pytest.raises(CorrDemoError, match=r"Cannot read .*cut\.jpg: .*cut short"):
        open_photo(tmp_path / "cut.jpg")


def write_black_png(path, width, height):
    """Without ever holding its pixels."""

    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    packer, row = zlib.compressobj(1), bytes(1 + (width + 7) // 8)
    rows = b"".join(packer.compress(row) for _ in range(height)) + packer.flush()
    header = struct.pack(">IIBBBBB", width, height, 1, 0, 0, 0, 0)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b""))


CAPPED = """
import resource, sys
from corr_demo.images import photo_or_problem
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 500_000_000,) * 2)
for path in sys.argv[1:]:
    print(getattr(found := photo_or_problem(path), "size", found))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_the_limits_hold_under_a_cap_on_memory(tmp_path):
    sizes = {"phone.png": (16320, 12240), "over.png": (15000, 15000), "bomb.png": (60000, 60000)}
    for name, size in sizes.items():
        write_black_png(tmp_path / name, *size)
    with (tmp_path / "film.jpg").open("wb") as file:
        file.truncate(2 << 30)
    command = [sys.executable, "-W", "ignore", "-c", CAPPED, *sizes, "film.jpg"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout.splitlines() == [
        "(16320, 12240)",
        "Cannot read over.png: it has more than the limit of 210 megapixels",
        "Cannot read bomb.png: it has more than the limit of 210 megapixels",
        "Cannot read film.jpg: its 2048.0 MB are over the limit of 100 MB",
    ]
