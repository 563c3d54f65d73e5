"""Photos and labels as a program holds them."""

import io
import os
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from photos import FISH, WINDMILL, files
from PIL import Image
from torchvision.transforms.functional import normalize, pil_to_tensor, to_tensor

from corr_demo import CorrDemoError, Explainer, audit, build_gallery, evaluate
from corr_demo.datasets.sources import list_photos
from corr_demo.images.photos import open_photo

pytestmark = pytest.mark.usefixtures("tiny")

PICTURE = Image.open(FISH).convert("RGB")
PIXELS = np.asarray(PICTURE)
FORMS = {
    "bytes": FISH.read_bytes,
    "bytearray": lambda: bytearray(FISH.read_bytes()),
    "file at its end": lambda: (file := io.BytesIO(FISH.read_bytes())).seek(0, io.SEEK_END) and file,
    "array": lambda: PIXELS,
    "reversed view": lambda: np.ascontiguousarray(PIXELS[..., ::-1])[..., ::-1],
    "channels first": lambda: PIXELS.transpose(2, 0, 1),
    "floats to 1": lambda: PIXELS / 255,
    "floats to 255": lambda: PIXELS.astype(np.float32),
    "int64": lambda: PIXELS.astype(int),
    "16 bits": lambda: PIXELS.astype(np.uint16) * 257,
    "RGBA": lambda: np.asarray(PICTURE.convert("RGBA")),
    "RGBA floats": lambda: np.asarray(PICTURE.convert("RGBA")) / 255,
    "byte tensor": lambda: pil_to_tensor(PICTURE),
    "contiguous tensor": lambda: pil_to_tensor(PICTURE).contiguous(),
    "tensor with a gradient": lambda: to_tensor(PICTURE).requires_grad_(),
    "half tensor": lambda: to_tensor(PICTURE).half(),
    "batch of one": lambda: to_tensor(PICTURE)[None],
    "tensor with channels last": lambda: torch.tensor(PIXELS),
}


@pytest.mark.parametrize("make", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_files_pixels(make):
    assert np.array_equal(open_photo(make()).image, PIXELS)


def test_grey_masks_and_transparency_look_as_in_a_file():
    grey, mask, clear = PICTURE.convert("L"), PICTURE.convert("1"), PICTURE.copy()
    clear.putalpha(grey)
    for picture in (grey, mask, clear):
        for form in (np.asarray, to_tensor):
            assert open_photo(form(picture)) == open_photo(picture)


def test_a_home_path_an_open_file_and_a_pipe_are_read(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    shutil.copy(FISH, tmp_path / "a.png")
    reader, writer = os.pipe()
    with open(writer, "wb") as pipe:  # noqa: PTH123
        pipe.write(FISH.read_bytes())
    with FISH.open("rb") as file, open(reader, "rb") as pipe:  # noqa: PTH123
        assert all(np.array_equal(open_photo(each).image, PIXELS) for each in ("~/a.png", file, file, pipe))
        assert not file.closed
    with FISH.open() as file, pytest.raises(CorrDemoError, match='open it with "rb"'):
        open_photo(file)


@pytest.mark.parametrize(
    ("photo", "message"),
    [
        (normalize(to_tensor(PICTURE), [0.5] * 3, [0.25] * 3), "not normalised"),
        (PIXELS / 127.5 - 1, "from -1 to"),
        (np.zeros((2, 9, 9, 3)), r"shape is \(2, 9, 9, 3\)"),
        (np.zeros((9, 9, 7)), "1, 3 or 4 channels"),
        (np.zeros((0, 9, 3)), "no pixels"),
        (np.full((9, 9), np.nan), "are NaN"),
        (np.array([["a"]]), "not numbers"),
        (b"", "the file is empty"),
        (None, "not NoneType"),
        ([FISH], "not list"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_photo_is_named(photo, message):
    with pytest.raises(CorrDemoError, match=message):
        open_photo(photo)


def test_every_method_of_an_explainer_takes_them(explainer):
    result, content, tensor = explainer.explain(FISH), FISH.read_bytes(), to_tensor(PICTURE)
    assert explainer.explain(PIXELS) == explainer.explain(explainer.embed(content)) == result
    assert explainer.why_not(tensor, result).rival.is_strongest
    assert explainer.nearest(content, 1) == [next(each.source for each in result.candidates if each.rank_before == 1)]
    assert explainer.compare(PIXELS, content).match.score > 0.95
    np.testing.assert_allclose(explainer.transfer(tensor, content, [(150, 110)]), [(150, 110)], atol=10)


def test_explain_many_takes_one_photo_a_stack_and_queries(small_gallery):
    explainer, fish, windmill = Explainer.load(small_gallery), "fish", "windmill"
    stack = np.stack([Image.open(each).resize((64, 64)) for each in (FISH, WINDMILL)])

    def reused():
        buffer = np.empty_like(stack[0])
        for each in stack:
            buffer[:] = each
            yield buffer
        with FISH.open("rb") as file:
            yield file

    for photos, labels in [
        *(
            (each, [fish])
            for each in (str(FISH), FISH, FISH.read_bytes(), PIXELS, to_tensor(PICTURE), explainer.embed(FISH))
        ),
        *(
            (each, [fish, windmill])
            for each in (stack, torch.tensor(stack).permute(0, 3, 1, 2), np.array([str(FISH), str(WINDMILL)]))
        ),
        ([WINDMILL, explainer.embed(FISH), WINDMILL], [windmill, fish, windmill]),
        (reused(), [fish, windmill, fish]),
    ]:
        assert [each.label for each in explainer.explain_many(photos)] == labels


def test_pairs_and_data_frames_build_the_gallery_that_folders_do(small_source, small_gallery, tmp_path):
    pairs = [(photo, photo.parent.name) for photo in sorted(small_source.glob("*/*"), reverse=True)]
    table = pd.DataFrame([(str(photo), 1, label) for photo, label in pairs], columns=["File path", "age", "Species"])
    for number, source in enumerate([pairs, iter(pairs), dict(pairs), table, pd.DataFrame(pairs)]):
        assert files(build_gallery(source, tmp_path / str(number)).folder) == files(small_gallery)


def test_photos_in_memory_are_built_rebuilt_evaluated_and_audited(small_source, tmp_path, capsys):
    forms = [Image.open, lambda path: path.read_bytes(), lambda path: np.asarray(Image.open(path))] * 2
    rows = [
        (form(path), torch.tensor(at // 3), at // 2)
        for at, (form, path) in enumerate(zip(forms, sorted(small_source.glob("*/*")), strict=True))
    ]
    built = build_gallery([*rows, (b"text", 1, None)], tmp_path)
    assert (built.labels, built.skipped) == (("0", "1"), 1)
    assert "Cannot read photo 6: not a photo" in capsys.readouterr().err
    index = Explainer.load(built).gallery.index
    assert (index.sources[2:4], index.groups) == (["0/2", "1/3"], [0, 0, 1, 1, 2, 2])
    assert build_gallery(rows, tmp_path).embedded == 0
    table = pd.DataFrame(
        {"image": [PICTURE, WINDMILL, PICTURE], "label": [0.0, 1.0, 1.0], "split": ["test", "test", "train"]}
    )
    figures = evaluate(table, built, method="emd")["methods"]["emd"]
    assert (figures["top1"], figures["n"]) == (100, 2)
    assert [each.identical for each in audit(built, against=pd.DataFrame(rows[:1]).iloc[:, :2]).test_duplicates] == [
        True
    ]


def test_namesakes_get_sources_of_their_own():
    assert [each.source for each in list_photos([("a/1.jpg", "x"), ("b/1.jpg", "x"), ("2.jpg", "x")], "train")] == [
        "x/0_1.jpg",
        "x/1_1.jpg",
        "x/2.jpg",
    ]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (7, "pairs or a DataFrame, not int"),
        ([], "No labelled photos"),
        ([FISH, WINDMILL], r"Item 0 .* must be \(photo, label\)"),
        ([(FISH, "fish"), (WINDMILL, None)], "Item 1 .* has no label"),
        ([(FISH, ["fish", "sea"])], "text or a number, not list"),
        ([("fish", PICTURE)], "text or a number, not Image"),
        ([(0, FISH)], "text or a number"),
        (pd.DataFrame({"path": [FISH], "label": [np.nan]}), "has no label"),
        (pd.DataFrame({"a": [FISH], "b": [1], "c": [2]}), 'name one "photo" and another "label"'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_in_a_source_is_named_before_anything_is_written(source, message, tmp_path):
    with pytest.raises(CorrDemoError, match=message):
        build_gallery(source, tmp_path / "gallery")
    assert not any(tmp_path.iterdir())
