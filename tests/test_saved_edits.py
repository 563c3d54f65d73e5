"""A saved edit outlasts a crash, a full disk, another editor and a rebuild. A removed photo does not."""

import errno
import itertools
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from photos import FISH, STARTER, files
from PIL import Image
from test_formats import GALLERIES

from corr_demo import CorrDemoError, Explainer, build_gallery, publish
from corr_demo.common.bundled import STARTER_GALLERY
from corr_demo.gallery import writer
from corr_demo.gallery.checksums import damaged_files
from corr_demo.gallery.edits import UNDOABLE_EDITS

pytestmark = pytest.mark.usefixtures("tiny", "no_background_refits")
HAMMERS = sorted(STARTER.glob("hammer/*"))
ADDING = """
import sys, tiny
from corr_demo import Explainer, recipes
recipes.RECIPES["tiny"] = tiny.TINY
explainer = Explainer.load(sys.argv[1])
for photo in sys.argv[3:]:
    [source] = explainer.add(photo, sys.argv[2])
    explainer.save()
    print(source, flush=True)
"""


def labels(gallery):
    index = Explainer.load(gallery).gallery.index
    return dict(zip(index.sources, index.labels, strict=True))


def holds(folder, jpeg):
    return any(jpeg in content for content in files(folder).values())


def is_whole(gallery):
    return not any(damaged_files(gallery, Explainer.load(gallery).gallery.manifest))


def test_nothing_is_written_before_save_and_a_saved_gallery_answers_the_same(gallery_copy):
    before, explainer = files(gallery_copy), Explainer.load(gallery_copy)
    explainer.add(HAMMERS[:2], "hammer")
    explainer.relabel("fish_02.jpg", "hammer")
    explainer.remove("fish_03.jpg")
    assert files(gallery_copy) == before
    for folder in (explainer.save(), explainer.save(gallery_copy.with_name("copy"))):
        assert Explainer.load(folder).explain(FISH).to_dict() == explainer.explain(FISH).to_dict()
        assert is_whole(folder)


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_failure_at_any_write_loses_no_saved_edit(gallery_copy, monkeypatch, failure):
    explainer, write = Explainer.load(gallery_copy), writer.write_durably
    explainer.add(HAMMERS[0], "hammer")
    saved, before = labels(explainer.save()), files(gallery_copy)
    explainer.add(HAMMERS[1], "hammer")
    explainer.remove("fish_02.jpg")
    explainer.clear_undo()
    for fails_at in itertools.count():
        writes = itertools.count()

        def failing(path, chunks, writes=writes, fails_at=fails_at):
            if next(writes) == fails_at:
                path.write_bytes(b"half")
                raise failure
            write(path, chunks)

        monkeypatch.setattr(writer, "write_durably", failing)
        try:
            explainer.save()
            break
        except CorrDemoError as error:
            assert "No space left on device" in str(error)  # noqa: PT017
            assert files(gallery_copy) == before
        except KeyboardInterrupt:
            assert labels(gallery_copy) == saved
    assert fails_at > 3
    assert labels(gallery_copy).keys() ^ saved.keys() == {"fish/fish_02.jpg", f"hammer/{HAMMERS[1].name}"}
    assert is_whole(gallery_copy)


def test_two_programs_edit_at_once_and_one_is_killed(gallery_copy, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    photos = {label: sorted(STARTER.glob(f"{label}/*")) for label in ("bird", "monument")}
    birds, monuments = (
        subprocess.Popen([sys.executable, "-c", ADDING, gallery_copy, label, *some], stdout=subprocess.PIPE, text=True)
        for label, some in photos.items()
    )
    with birds, monuments:
        acknowledged = [birds.stdout.readline().strip() for _ in range(6)]
        birds.kill()
        acknowledged += birds.stdout.read().split() + monuments.stdout.read().split()
    assert monuments.returncode == 0
    assert labels(gallery_copy).keys() >= set(acknowledged)
    assert Explainer.load(gallery_copy).gallery.classes["monument"] == len(photos["monument"])
    assert is_whole(gallery_copy)


def test_an_edit_that_another_has_overtaken_is_refused_and_can_be_saved_elsewhere(gallery_copy, tmp_path):
    first, second = Explainer.load(gallery_copy), Explainer.load(gallery_copy)
    second.relabel("fish_02.jpg", "carp")
    first.remove("fish_02.jpg")
    first.save()
    with pytest.raises(CorrDemoError, match=r"changed meanwhile.*no longer has fish/fish_02\.jpg"):
        second.save()
    assert "fish/fish_02.jpg" not in labels(gallery_copy)
    assert labels(second.save(tmp_path / "copy"))["fish/fish_02.jpg"] == "carp"


@pytest.mark.parametrize("ending", ["clear", "later edits", "build"])
def test_a_removed_photo_leaves_no_copy_once_it_cannot_be_brought_back(gallery_copy, small_source, tmp_path, ending):
    explainer = Explainer.load(gallery_copy)
    jpeg = explainer.gallery.photos.jpeg(0)
    explainer.relabel("fish_02.jpg", "windmill")
    explainer.remove("fish_02.jpg")
    assert holds(explainer.save(), jpeg)
    publish(gallery_copy, "lab/fish", dry_run=tmp_path / "published")
    assert not holds(tmp_path / "published", jpeg)
    assert not holds(explainer.save(tmp_path / "copy"), jpeg)
    if ending == "clear":
        explainer.clear_undo()
    for turn in range(UNDOABLE_EDITS if ending == "later edits" else 0):
        explainer.relabel("fish_03.jpg", f"carp {turn}")
    explainer.save()
    if ending == "build":
        build_gallery(small_source, gallery_copy)
    assert not holds(gallery_copy, jpeg)
    assert not holds(gallery_copy, b"fish_02")
    assert len(labels(gallery_copy)) == 5


def test_many_additions_leave_few_shards(gallery_copy):
    explainer = Explainer.load(gallery_copy)
    for photo in sorted(STARTER.glob("bird/*"))[:12]:
        explainer.add(photo, "bird")
        explainer.save()
    assert len(list(gallery_copy.glob("photos/*"))) <= 9
    assert is_whole(gallery_copy)


@pytest.fixture
def edited(gallery_copy, tmp_path):
    explainer = Explainer.load(gallery_copy)
    explainer.add(gone := Path(shutil.copy(FISH, tmp_path)), "carp", focus=[(30, 40)])
    gone.unlink()
    explainer.relabel("fish_02.jpg", "carp")
    explainer.remove("fish_03.jpg")
    explainer.rename("windmill", "mill")
    return explainer.save()


def test_edits_survive_rebuilds_from_the_first_source(edited, source_copy, embedded, capsys):
    before = labels(edited)
    shutil.copy(HAMMERS[0], source_copy / "windmill")
    for _ in range(2):
        built = build_gallery(source_copy, edited)
        assert labels(edited) == before | {f"windmill/{HAMMERS[0].name}": "mill"}
        assert (built.removed, built.skipped, len(embedded)) == (0, 0, 1)
    assert "Keeping the gallery's edits: 1 added, 5 relabelled, 1 removed" in capsys.readouterr().err
    assert Explainer.load(edited).gallery.index.focus[-1] == [[30, 40]]


def test_edits_follow_photos_that_are_renamed_but_not_one_that_is_filed_anew(edited, source_copy):
    (source_copy / "fish/fish_03.jpg").rename(source_copy / "fish/renamed.jpg")
    (source_copy / "fish").rename(source_copy / "Fishes")
    build_gallery(source_copy, edited)
    assert {source: label for source, label in labels(edited).items() if source.startswith("Fishes")} == {
        "Fishes/fish_02.jpg": "carp",
        "Fishes/fish_04.jpg": "Fishes",
    }
    (source_copy / "Fishes/fish_02.jpg").rename(source_copy / "windmill/fish_02.jpg")
    assert labels(build_gallery(source_copy, edited))["windmill/fish_02.jpg"] == "mill"


def test_edits_follow_files_that_were_saved_again(edited, source_copy):
    before = labels(edited)
    for name in ("fish_02.jpg", "fish_03.jpg"):
        Image.open(source_copy / "fish" / name).save(source_copy / "fish" / name, comment="tagged")
    assert labels(build_gallery(source_copy, edited)) == before


def test_a_source_that_catches_up_with_swapped_names_is_not_swapped_back(source_copy, gallery_copy):
    explainer = Explainer.load(gallery_copy)
    for old, new in (("fish", "spare"), ("windmill", "fish"), ("spare", "windmill")):
        explainer.rename(old, new)
        (source_copy / old).rename(source_copy / new)
    explainer.save()
    for hammer in HAMMERS[:2]:
        shutil.copy(hammer, source_copy / "fish")
        built = labels(build_gallery(source_copy, gallery_copy))
        assert all(source.startswith(f"{label}/") for source, label in built.items())


def test_edits_of_added_photos_outlast_a_source_that_has_them_too(source_copy, gallery_copy, capsys):
    explainer = Explainer.load(gallery_copy)
    first, second, _ = explainer.add(HAMMERS[:3], "hammer")
    explainer.relabel(first, "mallet")
    explainer.remove(second)
    before = labels(explainer.save())
    (source_copy / "hammer").mkdir()
    for hammer in HAMMERS[:3]:
        shutil.copy(hammer, source_copy / "hammer")
    assert [labels(build_gallery(source_copy, gallery_copy)) for _ in range(2)] == [before] * 2
    assert f"Keeping the gallery's labels of {first}" in capsys.readouterr().err


def test_of_two_identical_files_only_the_removed_one_stays_out(source_copy, gallery_copy):
    shutil.copy(source_copy / "windmill" / min(source_copy.glob("windmill/*")).name, source_copy / "fish/copy.jpg")
    explainer = Explainer.load(build_gallery(source_copy, gallery_copy))
    explainer.remove("copy.jpg")
    before = labels(explainer.save())
    assert labels(build_gallery(source_copy, gallery_copy)) == before


def test_an_added_photo_is_embedded_again_from_its_copy_when_the_recipe_changes(edited, small_source):
    before = Explainer.load(edited).gallery
    after = Explainer.load(build_gallery(small_source, edited, recipe="dino-small")).gallery
    assert sorted(after.index.labels) == sorted(before.index.labels)
    assert after.photos.frame(-1).size == before.photos.frame(-1).size
    assert after.photos.frame(-1).holds([(30, 40)]).all()


@pytest.mark.parametrize("damaged", ["edits/*", "manifest.json"])
def test_a_build_asks_before_it_loses_edits_that_cannot_be_read(edited, small_source, damaged):
    next(edited.glob(damaged)).write_text("{")
    with pytest.raises(CorrDemoError, match="would lose edits"):
        build_gallery(small_source, edited)


@pytest.mark.parametrize("part", ["photos", "checksums"])
def test_an_unreadable_shard_costs_no_edit_outside_it(edited, small_source, part):
    before, explainer = labels(edited), Explainer.load(edited)
    path = explainer.gallery.path(part, explainer.gallery.manifest.shards[0])
    path.unlink()
    path.write_text("{")
    build_gallery(small_source, edited, allow_removal=part == "photos")
    assert labels(edited) == before


@pytest.mark.parametrize("version", GALLERIES)
def test_a_gallery_of_an_earlier_format_is_edited_without_its_source(version, tmp_path):
    gallery = shutil.copytree(GALLERIES[version], tmp_path / "gallery")
    explainer, before = Explainer.load(gallery), labels(gallery)
    answer = explainer.explain(FISH).to_dict()
    assert Explainer.load(explainer.save()).explain(FISH).to_dict() == answer
    [source] = explainer.add(HAMMERS[0], "hammer")
    for step in (explainer.save, explainer.refit):
        step()
        assert labels(gallery) == before | {source: "hammer"}
        assert Explainer.load(gallery).explain(HAMMERS[0]).label == "hammer"
    assert is_whole(gallery)


def test_the_starter_and_a_download_are_edited_in_a_copy(hub, small_gallery, tmp_path, run):
    publish(small_gallery, "lab/fish")
    explainer = Explainer.load("hf://lab/fish")
    cached = explainer.gallery.folder
    explainer.add(HAMMERS[0], "hammer")
    for save in (explainer.save, Explainer.load(cached).save, Explainer.load(STARTER_GALLERY).save):
        with pytest.raises(CorrDemoError, match="Make a copy first"):
            save()
    assert "Make a copy first" in run("remove", "fish_02.jpg", "--gallery", "hf://lab/fish")[0]
    explainer.save(tmp_path / "copy")
    explainer.remove("fish_02.jpg")
    assert len(labels(explainer.save())) == 6
    assert files(cached) == files(small_gallery)


@pytest.mark.parametrize("top", [".", "gallery"])
def test_a_zipped_gallery_opens(gallery_copy, tmp_path, top):
    archive = shutil.make_archive(tmp_path / "zipped", "zip", gallery_copy if top == "." else tmp_path, top)
    assert labels(archive) == labels(gallery_copy)
    with pytest.raises(CorrDemoError, match="Make a copy first"):
        Explainer.load(archive).save()
    with pytest.raises(CorrDemoError, match="is not one gallery"):
        Explainer.load(shutil.make_archive(tmp_path / "photos", "zip", STARTER / "hammer"))
