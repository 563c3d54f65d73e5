"""Bursts, the accuracy's interval, the weakest classes, and the shortcuts that an audit finds."""

import io
import json
import shutil
from datetime import datetime, timedelta

import pytest
import torch
from photos import FORMAT_4, STARTER
from PIL import ExifTags, Image, ImageOps
from scipy.stats import binomtest

from corr_demo import Explainer, audit, build_gallery
from corr_demo.classify.assessment import ClassAccuracy, accuracy_interval, classes_needing_photos, weakest_classes
from corr_demo.classify.groups import DuplicateGroups
from corr_demo.datasets.bursts import find_bursts
from corr_demo.datasets.photos import LabelledPhoto
from corr_demo.images.photos import open_photo, snapshot
from corr_demo.research.stamps import stamped


def taken_at(seconds, image=None):
    """Returns a JPEG file's bytes. `seconds` may be the tag's text instead."""
    exif, is_text = Image.Exif(), isinstance(seconds, str)
    written = seconds if is_text else f"{datetime(2024, 5, 31, 23, 59) + timedelta(seconds=seconds):%Y:%m:%d %H:%M:%S}"
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = written
    (image or Image.new("RGB", (8, 8))).save(stream := io.BytesIO(), "JPEG", exif=exif)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ([0, 55, 65, 900, 2, 901], [0, 1, 1, 2, 0, 2]),
        ([0, 1, 2, 12, 13, 14], [0, 0, 0, 1, 1, 1]),
        ([0, 5, 10, 15, 20, 25], None),
        ([7] * 6, None),
        (["0000:00:00 00:00:00", "", "    :  :     :  :  ", 0, 1, 500], [0, 1, 2, 3, 3, 4]),
    ],
    ids=["pauses", "one sitting", "a production line", "a stopped clock", "unset tags"],
)
def test_bursts_are_cut_at_pauses(times, expected):
    photos = [LabelledPhoto(snapshot(taken_at(time)), str(at), "a") for at, time in enumerate(times)]
    assert find_bursts(photos) == expected


@pytest.mark.usefixtures("tiny")
def test_a_build_holds_out_a_burst_whole_and_keeps_no_time(tmp_path):
    photos = {label: sorted((STARTER / label).iterdir())[:6] for label in ("fish", "monument")}
    rows = [
        (taken_at(at // 2 * 600 + at, Image.open(path).convert("RGB")), label)
        for label, paths in photos.items()
        for at, path in enumerate(paths)
    ]
    built = build_gallery(rows, tmp_path)
    groups = Explainer.load(built).classifier.duplicates.groups
    assert (built.repeated_shots, groups[::2].tolist()) == (12, groups[1::2].tolist())
    assert not any(b"2024:" in path.read_bytes() for path in tmp_path.glob("*/*"))
    given = build_gallery([(*row, str(at)) for at, row in enumerate(rows)], tmp_path)
    duplicates = Explainer.load(given).classifier.duplicates
    assert duplicates.groups.tolist() == duplicates.copies.tolist()


def test_repeated_shots_do_not_narrow_the_interval():
    right = torch.arange(20) < 15
    wilson = [100 * end for end in binomtest(15, 20).proportion_ci(method="wilson")]
    assert accuracy_interval(right, torch.arange(20)) == pytest.approx(wilson, abs=0.01)
    repeated = right.repeat(6), torch.arange(20).repeat(6)
    assert accuracy_interval(*repeated) == pytest.approx(wilson, abs=0.01)
    assert accuracy_interval(torch.ones(120, dtype=torch.bool), repeated[1]) == pytest.approx((83.89, 100))


def test_the_weakest_classes_and_those_short_of_specimens_are_named():
    counts = {"good": (30, 30), "unlucky": (2, 3), "large": (30, 40), "poor": (4, 10)}
    weakest = weakest_classes([ClassAccuracy(label, *each) for label, each in counts.items()])
    assert [each.label for each in weakest] == ["poor", "large"]
    labels = [label for label, (_, size) in counts.items() for _ in range(size)]
    classes, own = torch.tensor(list(map(list(counts).index, labels))), torch.arange(len(labels))
    assert classes_needing_photos(labels, DuplicateGroups(classes, own, own), weakest) == ("unlucky", "poor")
    one_specimen = DuplicateGroups(classes, own, own.clamp_min(29))
    assert classes_needing_photos(labels, one_specimen, ()) == ("good", "unlucky")


def planted(change, tmp_path):
    """Builds a gallery whose two classes are alike but for a change to the photos of one."""
    for number, path in enumerate(sorted(STARTER.glob("monument/*"))):
        (folder := tmp_path / "source" / ("plain", "changed")[number % 2]).mkdir(parents=True, exist_ok=True)
        if number % 2:
            change(open_photo(path), path.name).save(folder / path.name, quality=90)
        else:
            shutil.copy(path, folder)
    return build_gallery(tmp_path / "source", tmp_path / "gallery", frame="whole").folder


def test_an_audit_shows_a_planted_stamp_and_gives_the_builds_figure(tmp_path, run):
    gallery = planted(lambda photo, name: stamped(photo, name)[0], tmp_path)
    found = json.loads(run("audit", "--gallery", gallery, "--out", tmp_path / "audit.html", "--json")[1])
    [shortcut] = found["shortcuts"]
    assert (shortcut["kind"], shortcut["label"]) == ("mark", "changed")
    for shown in shortcut["photos"]:
        name = shown["source"].split("/")[1]
        photo = open_photo(STARTER / "monument" / name)
        box = [share * side for share, side in zip(shown["box"], photo.size * 2, strict=True)]
        assert box == pytest.approx(stamped(photo, name)[1], abs=0.08 * min(photo.size))
    assert "A mark gives away changed" in (tmp_path / "audit.html").read_text()
    built = run("build", tmp_path / "source", "--out", gallery)[1].splitlines()[-1]
    assert built == run("audit", "--gallery", gallery, "--out", tmp_path / "audit.html")[1].splitlines()[-1]
    assert "95% interval" in built


def test_an_audit_finds_a_planted_border(tmp_path):
    gallery = planted(lambda photo, _: ImageOps.expand(photo.image, min(photo.size) // 20, "red"), tmp_path)
    assert ("border", "changed") in [(each.kind, each.label) for each in audit(gallery).shortcuts]


def test_an_earlier_releases_gallery_gets_an_interval_from_its_audit():
    found = audit(FORMAT_4)
    assert found.accuracy_interval[0] < found.accuracy <= found.accuracy_interval[1]
