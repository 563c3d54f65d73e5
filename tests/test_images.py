import io
import struct

import numpy as np
import pytest
from photos import WINDMILL, save_turned
from PIL import Image

from corr_demo import CorrDemoError
from corr_demo.images.photos import Photo, open_photo


def assert_shows(photo, expected, tolerance=3):
    assert photo.size == expected.size
    assert np.abs(np.asarray(photo.image, float) - np.asarray(expected.convert("RGB"))).mean() < tolerance


@pytest.mark.parametrize("suffix", ["jpg", "heic", "png", "tiff", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_photos_come_out_upright(tmp_path, suffix, orientation):
    upright = Image.open(WINDMILL).resize((120, 180))
    path = save_turned(upright, tmp_path / f"photo.{suffix}", orientation)
    assert_shows(open_photo(path), upright, 5)
    assert_shows(open_photo(Image.open(path)), upright, 5)


def test_deep_grey_is_scaled_rather_than_clipped(tmp_path):
    grey = Image.open(WINDMILL).convert("L")
    Image.fromarray(np.asarray(grey, np.uint16) * 257).save(tmp_path / "deep.png")
    Image.fromarray(np.asarray(grey, np.float32) / 255).save(tmp_path / "float.tiff")
    assert_shows(open_photo(tmp_path / "deep.png"), grey)
    assert_shows(open_photo(tmp_path / "float.tiff"), grey)


@pytest.mark.parametrize(("mode", "white"), [("F", 1), ("I", 65535), ("I;16", 65535)])
def test_values_on_an_unknown_scale_are_refused(mode, white):
    with pytest.raises(CorrDemoError, match=f"values reach 200, and white is {white}"):
        open_photo(Image.new(mode, (4, 4), 200))


def test_a_malformed_tag_does_not_stop_the_turn(tmp_path):
    orientation, resolution_as_text = (0x112, 3, 1, b"\6\0\0\0"), (0x11A, 2, 3, b"72\0\0")
    entries = b"".join(struct.pack("<HHI4s", *entry) for entry in (orientation, resolution_as_text))
    Image.new("RGB", (40, 20)).save(tmp_path / "photo.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0\2\0" + entries + bytes(4))
    assert open_photo(tmp_path / "photo.jpg").size == (20, 40)


def test_transparency_lies_over_white():
    assert_shows(open_photo(Image.new("RGBA", (4, 4))), Image.new("RGB", (4, 4), "white"))


def test_a_display_copy_has_no_metadata(tmp_path):
    exif = Image.Exif()
    exif[0x010E] = "at my house"
    Image.open(WINDMILL).save(tmp_path / "photo.jpg", exif=exif, comment="at my house")
    jpeg = open_photo(tmp_path / "photo.jpg").display_jpeg()
    assert b"my house" not in jpeg
    assert not Image.open(io.BytesIO(jpeg)).getexif()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (b"<svg/>", "an SVG drawing"),
        (WINDMILL.read_bytes()[:5000], "cut short"),
        (None, "No such file"),
    ],
    ids=["empty", "svg", "truncated", "missing"],
)
def test_an_unreadable_file_is_named_with_its_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(CorrDemoError, match=rf"Cannot read .*bad\.jpg: .*{cause}"):
        open_photo(tmp_path / "bad.jpg")


def test_postscript_is_never_handed_to_ghostscript(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "program.jpg", "EPS")
    with pytest.raises(CorrDemoError, match="not a photo in a known format"):
        open_photo(tmp_path / "program.jpg")


def test_a_huge_picture_is_reduced_once_to_the_size_of_its_sharp_copy():
    photo = open_photo(Image.new("RGB", (6000, 4000)))
    assert (photo.size, photo.image.size) == ((6000, 4000), (1200, 800))
    assert Photo.from_copy(photo.sharp_jpeg(), photo.size).image.size == (1200, 800)
