"""One picture in every form that phones and labs save, and files that are no photo."""

import io
import re
import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from photos import save_turned
from PIL import Image, ImageCms, PngImagePlugin

from corr_demo import CorrDemoError
from corr_demo.common.bundled import EXAMPLES
from corr_demo.images.photos import open_photo

# Its first box leads clearly. Where two cells nearly tie, any loss of detail may swap them.
CLEAN = Image.open(EXAMPLES / "tape_measure" / "tape_measure_01.jpg").convert("RGB")
GREY = CLEAN.convert("L")
BANDED = CLEAN.quantize()
DITHERED = CLEAN.quantize(palette=BANDED)


def swapped_profile():
    """sRGB's, with the red and the blue primaries exchanged."""
    content = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return content.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")


def with_profile(path, **options):
    Image.merge("RGB", CLEAN.split()[::-1]).save(path, icc_profile=swapped_profile(), **options)


def deep(white, dtype=np.uint16, picture=CLEAN):
    values = np.asarray(picture) / 255 * white
    return (values if white == 1 else values.round()).astype(dtype)


def tiff(values, photometric="rgb", **options):
    return lambda path: tifffile.imwrite(path, values, photometric=photometric, **options)


def png(values):
    return lambda path: path.write_bytes(imagecodecs.png_encode(values, level=1))


def in_planes(values, photometric="rgb", **options):
    return tiff(np.moveaxis(values, 2, 0), photometric, planarconfig="separate", **options)


def with_band(values, level):
    return np.dstack([values, np.full(values.shape[:2], level, values.dtype)])


def see_through(path):
    """Its white is transparent black."""
    pixels = np.array(CLEAN.convert("RGBA"))
    white = pixels.min(2) == 255
    assert white.any()
    pixels[white] = 0
    Image.fromarray(pixels).save(path)


def after_a_preview(path, **options):
    with tifffile.TiffWriter(path) as file:
        file.write(np.asarray(CLEAN.reduce(4)), subfiletype=1, subifds=1, **options)
        file.write(np.asarray(CLEAN))


def with_long_history(path):
    notes = PngImagePlugin.PngInfo()
    notes.add_itxt("XML:com.adobe.xmp", "<rdf:li>edited</rdf:li>" * 200_000, zip=True)
    CLEAN.save(path, pnginfo=notes)


def animation(path, first=CLEAN, **options):
    first.save(path, save_all=True, append_images=[Image.new("RGB", CLEAN.size, "red")], **options)


EXACT = {
    "photo.BMP": CLEAN.save,
    "photo.tiff": lambda path: CLEAN.save(path, compression="tiff_lzw"),
    "really-png.jpg": lambda path: CLEAN.save(path, "PNG"),
    "no-suffix": lambda path: CLEAN.save(path, "WEBP", lossless=True),
    "16-bit.png": png(deep(65535)),
    "16-bit.tiff": tiff(deep(65535), compression="lzw"),
    "float.tiff": tiff(deep(1, np.float32), compression="lzw"),
    "cmyk.tiff": lambda path: CLEAN.convert("CMYK").save(path),
    "profile.png": with_profile,
    "broken-profile.png": lambda path: CLEAN.save(path, icc_profile=b"not a profile"),
    "transparent.png": see_through,
    "animated.png": animation,
    "animated.webp": lambda path: animation(path, lossless=True),
    "turned.png": lambda path: save_turned(CLEAN, path, 7),
}
SAME_PIXELS = {
    "float-planes.tif": in_planes(deep(1, np.float32)),
    "half-planes.tif": in_planes(deep(1, np.float16), compression="zlib", tile=(64, 64)),
    "16-bit-planes.tif": in_planes(deep(65535), byteorder=">"),
    "8-bit-planes.tif": in_planes(np.asarray(CLEAN)),
    **{f"{bits}-bit.tif": tiff(deep(2**bits - 1), compression="lzw") for bits in (10, 12, 14)},
    **{f"{bits}-bit.png": png(deep(2**bits - 1)) for bits in (10, 12, 14)},
    "12-bit-alpha.png": png(with_band(deep(4095), 65535)),
    "12-bit-alpha.tif": tiff(with_band(deep(4095), 4095), extrasamples=["assocalpha"]),
    "12-bit-turned.tif": tiff(np.rot90(deep(4095)), extratags=[(274, "H", 1, 6)]),
    "12-bit-profile.tif": tiff(deep(4095)[..., ::-1], iccprofile=swapped_profile()),
    "infrared.tif": tiff(with_band(deep(65535), 9), extrasamples=["unspecified"]),
    "three-bands.tif": tiff(np.asarray(CLEAN), "minisblack", planarconfig="contig"),
    "three-planes.tif": in_planes(deep(65535), "minisblack"),
    "jpeg-2000.tif": tiff(np.asarray(CLEAN), compression="jpeg2000"),
    "preview-first.tif": after_a_preview,
    "long-history.png": with_long_history,
    "odd-exif.png": lambda path: CLEAN.save(path, exif=b"Exif" + bytes(14)),
    "odd-exif.webp": lambda path: CLEAN.save(path, exif=b"Exif\0\0II*\0\xff", lossless=True),
}
SAME_GREY = {
    "12-bit.tif": tiff(deep(4095, picture=GREY), "minisblack", compression="lzw"),
    "12-bit.png": png(deep(4095, picture=GREY)),
    "12-bit-alpha.png": png(with_band(deep(4095, picture=GREY), 65535)),
    "8-bit-white-is-zero.tif": tiff(255 - np.asarray(GREY), "miniswhite"),
    "16-bit-white-is-zero.tif": tiff(65535 - deep(65535, picture=GREY), "miniswhite"),
    "float-white-is-zero.tif": tiff(1 - deep(1, np.float32, GREY), "miniswhite"),
}
LOSSY = {
    "photo.heic": lambda path: CLEAN.save(path, quality=95, enc_params={"preset": "ultrafast"}),
    "turned.avif": lambda path: save_turned(CLEAN, path, 6),
    "progressive.JPG": lambda path: CLEAN.save(path, progressive=True, quality=95),
    "cmyk.jpg": lambda path: CLEAN.convert("CMYK").save(path, quality=95),
    "profile.jpg": lambda path: with_profile(path, quality=95),
    "profile.heic": lambda path: with_profile(path, quality=95, enc_params={"preset": "ultrafast"}),
    "palette.png": DITHERED.save,
    "animated.gif": lambda path: animation(path, DITHERED),
}


@pytest.fixture(scope="module")
def clean(explainer):
    return explainer.explain(CLEAN)


def difference(photo, expected):
    return np.abs(np.asarray(photo.image, float) - np.asarray(expected.convert("RGB"))).mean()


@pytest.mark.parametrize("name", EXACT | LOSSY)
def test_it_gets_the_clean_photos_label_and_boxes(explainer, clean, name, tmp_path):
    (EXACT | LOSSY)[name](tmp_path / name)
    assert difference(open_photo(tmp_path / name), CLEAN) <= (0 if name in EXACT else 3.5)
    result = explainer.explain(tmp_path / name)
    ours, theirs = (np.array([pair.query_box for pair in each.neighbors[0].pairs]) for each in (result, clean))
    assert (result.label, result.size) == (clean.label, clean.size)
    compared = slice(None if name in EXACT else 1)  # lost detail can tip lesser boxes of nearly equal weight
    np.testing.assert_allclose(ours[compared], theirs[compared], atol=0.5 if name in EXACT else 3)


@pytest.mark.parametrize(
    ("name", "write", "expected"),
    [(*each, CLEAN) for each in SAME_PIXELS.items()] + [(*each, GREY) for each in SAME_GREY.items()],
    ids=[*SAME_PIXELS, *(f"grey-{name}" for name in SAME_GREY)],
)
def test_it_has_the_clean_photos_pixels(name, write, expected, tmp_path):
    write(tmp_path / name)
    photo = open_photo(tmp_path / name)
    assert (photo.size, difference(photo, expected)) == (expected.size, 0)


@pytest.mark.parametrize(("name", "write"), [("a.png", BANDED.save), ("a.gif", lambda path: animation(path, BANDED))])
def test_a_palette_gives_exactly_its_colours(name, write, tmp_path):
    write(tmp_path / name)
    assert difference(open_photo(tmp_path / name), BANDED) == 0


@pytest.mark.parametrize("brightest", [40, 60])
def test_a_dark_16_bit_photo_stays_dark(brightest, tmp_path):
    dark = CLEAN.point(lambda value: value * brightest // 255)
    for name, write in (("dark.tif", tiff), ("dark.png", png)):
        write(deep(65535, picture=dark))(tmp_path / name)
        assert difference(open_photo(tmp_path / name), dark) == 0


def test_a_hot_pixel_does_not_turn_a_12_bit_photo_black(tmp_path):
    (values := deep(4095))[0, 0] = 65535
    for name, write in (("hot.tif", tiff), ("hot.png", png)):
        write(values)(tmp_path / name)
        assert np.array_equal(np.asarray(open_photo(tmp_path / name).image)[1:], np.asarray(CLEAN)[1:])


def jpeg(**options):
    CLEAN.save(stream := io.BytesIO(), "JPEG", **options)
    return stream.getvalue()


JPEG_KINDS = [{}, {"progressive": True}, {"restart_marker_rows": 1}]


@pytest.mark.parametrize("options", JPEG_KINDS)
@pytest.mark.parametrize("trailer", [b"", b"\0\0\1\x0aPanorama\xff\x05\xff\xda\0SEFT"], ids=["bare", "samsung"])
def test_a_jpeg_needs_no_end_marker(options, trailer, tmp_path):
    (tmp_path / "photo.jpg").write_bytes(jpeg(**options)[:-2] + trailer)
    assert difference(open_photo(tmp_path / "photo.jpg"), Image.open(io.BytesIO(jpeg(**options)))) == 0


@pytest.mark.parametrize("options", JPEG_KINDS)
def test_a_jpeg_that_lacks_pixels_too_is_refused(options, tmp_path):
    whole = jpeg(**options)
    before_markers = [found.start() for found in re.finditer(rb"\xff[\xd0-\xd7\xc4\xda]", whole)]
    for length in [*range(700, len(whole) - 40, 397), *before_markers]:
        for content in (whole[:length], whole[:length].ljust(len(whole), b"\0")):
            (tmp_path / "cut.jpg").write_bytes(content)
            with pytest.raises(CorrDemoError, match="cut short"):
                open_photo(tmp_path / "cut.jpg")


def starting(content):
    return lambda path: path.write_bytes(content + bytes(200))


def half_of(write):
    return lambda path: write(path) or path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: after_a_preview(path, extratags=[(50706, "B", 4, (1, 4, 0, 0))]), "RAW"),
        (tiff(deep(4095, picture=GREY), "cfa"), "RAW"),
        (starting(b"II*\0\x10\0\0\0CR\2\0"), "RAW"),
        (starting(b"\0\0\0\x18ftypcrx "), "RAW"),
        (starting(b"FUJIFILMCCD-RAW "), "RAW"),
        (starting(bytes(128) + b"DICM"), "DICOM"),
        (lambda path: path.write_bytes(imagecodecs.jpegxl_encode(np.asarray(GREY), effort=1)), "JPEG XL"),
        (lambda path: CLEAN.save(path, "PDF"), "PDF"),
        (in_planes(np.dstack([deep(65535)] * 2), "minisblack"), "6 bands"),
        (tiff(deep(1, np.float32) * 2 - 1), "values reach -1"),
        (tiff(deep(255)), "values reach 255, and white is 65535"),
        (half_of(in_planes(deep(1, np.float32))), "cut short"),
        (lambda path: tifffile.imwrite(path, shape=(8000, 8000, 3), dtype="f4", photometric="rgb"), "limit"),
    ],
)
def test_what_is_not_read_is_named(write, cause, tmp_path):
    write(tmp_path / "photo.jpg")
    with pytest.raises(CorrDemoError, match=cause):
        open_photo(tmp_path / "photo.jpg")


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
from corr_demo.images.photos import photo_or_problem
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
