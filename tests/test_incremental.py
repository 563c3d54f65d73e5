"""Building over a gallery, and builds that are cut short."""

import errno
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from photos import FISH, STARTER, WINDMILL, files

from corr_demo import CorrDemoError, Explainer, build_gallery
from corr_demo.building import build
from corr_demo.gallery import shards
from corr_demo.gallery.writer import GalleryWriter

pytestmark = pytest.mark.usefixtures("tiny")


def test_an_unchanged_rebuild_fits_nothing_and_any_change_is_fitted(source_copy, tmp_path, monkeypatch):
    first, fits = build_gallery(source_copy, gallery := tmp_path / "gallery"), []
    before, fit = files(gallery), build.fit
    monkeypatch.setattr(build, "fit", lambda *given: fits.append(given) or fit(*given))
    assert build_gallery(source_copy, gallery) == replace(first, embedded=0)
    assert (len(fits), files(gallery)) == (0, before)
    next(gallery.glob("fitted/*")).write_text("{")
    build_gallery(source_copy, gallery)
    assert (len(fits), files(gallery)) == (1, before)
    shutil.move(source_copy / "fish/fish_02.jpg", source_copy / "windmill")
    build_gallery(source_copy, gallery)
    assert build_gallery(source_copy, gallery, k=1).k == 1
    assert len(fits) == 3


def test_building_again_embeds_only_what_is_new(source_copy, gallery_copy, embedded):
    shutil.copy(FISH, source_copy / "fish")
    (source_copy / "windmill").rename(source_copy / "mill")
    built = build_gallery(source_copy, gallery_copy)
    assert len(embedded) == 1
    explainer = Explainer.load(built)
    assert explainer.gallery.classes == {"fish": 4, "mill": 3}
    assert explainer.explain(FISH).neighbors[0].source == "fish/fish_01.jpg"
    assert explainer.explain(WINDMILL).label == "mill"


def test_a_full_disk_keeps_the_old_gallery_and_the_finished_shards(source_copy, gallery_copy, monkeypatch, embedded):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    shutil.copy(FISH, source_copy / "fish")
    with monkeypatch.context() as patch:
        patch.setattr(GalleryWriter, "add", full)
        with pytest.raises(CorrDemoError, match="No space left"):
            build_gallery(source_copy, gallery_copy)
    assert len(Explainer.load(gallery_copy).gallery) == 6
    assert build_gallery(source_copy, gallery_copy).photos == 7
    assert len(embedded) == 1


def test_a_removed_photo_leaves_no_copy_and_the_rest_are_kept_as_they_were(
    source_copy, small_gallery, gallery_copy, embedded
):
    before = Explainer.load(small_gallery).gallery
    (source_copy / before.index.sources[0]).unlink()
    built = build_gallery(source_copy, gallery_copy)
    assert (built.photos, built.embedded, built.removed, embedded) == (5, 0, 1, [])
    assert not any(before.photos.jpeg(0) in content for content in files(gallery_copy).values())
    after = Explainer.load(built).gallery.photos
    for photo in range(5):
        assert (after.jpeg(photo), after.frame(photo)) == (
            before.photos.jpeg(photo + 1),
            before.photos.frame(photo + 1),
        )
        assert all(
            map(
                torch.equal,
                after.as_queries([photo], describe=True)[:4],
                before.photos.as_queries([photo + 1], describe=True)[:4],
            )
        )


def test_the_short_shards_of_many_additions_are_merged(source_copy, gallery_copy, monkeypatch):
    monkeypatch.setattr("corr_demo.gallery.shards._MOST_SHORT_SHARDS", 1)
    for photo in (FISH, WINDMILL):
        shutil.copy(photo, source_copy / photo.parent.name)
        assert build_gallery(source_copy, gallery_copy).embedded == 1
    explainer = Explainer.load(gallery_copy)
    assert len(list(gallery_copy.glob("photos/*"))) == 2
    assert explainer.explain(FISH).neighbors[0].source == "fish/fish_01.jpg"


def test_a_write_that_fails_halfway_frees_its_space(source_copy, gallery_copy, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = files(gallery_copy)
    min(source_copy.glob("fish/*")).unlink()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(CorrDemoError, match=r"No space left.*the same command will go on"):
        build_gallery(source_copy, gallery_copy)
    assert files(gallery_copy) == before


KILLED_IN_THE_SECOND_SHARD = """
import itertools, os, sys
from corr_demo import build_gallery
from corr_demo.gallery import shards
from corr_demo.recipes import RECIPES
from tiny import TINY
RECIPES["tiny"] = TINY
shards.SHARD_PHOTOS, writes = 2, itertools.count(1)
os.fsync = lambda _: next(writes) == 5 and os.kill(os.getpid(), 9)
build_gallery(*sys.argv[1:])
"""


def test_a_killed_build_leaves_the_old_gallery_and_resumes(source_copy, gallery_copy, monkeypatch):
    for photo in sorted(STARTER.glob("hammer/*"))[:5]:
        (source_copy / "hammer").mkdir(exist_ok=True)
        shutil.copy(photo, source_copy / "hammer")
    command = [sys.executable, "-c", KILLED_IN_THE_SECOND_SHARD, source_copy, gallery_copy]
    assert subprocess.run(command, cwd=Path(__file__).parent).returncode == -9
    assert len(Explainer.load(gallery_copy).gallery) == 6
    monkeypatch.setattr(shards, "SHARD_PHOTOS", 2)
    built = build_gallery(source_copy, gallery_copy)
    assert (built.photos, built.embedded) == (11, 3)
    assert not list(gallery_copy.glob(".*"))


def test_a_second_build_of_one_folder_is_refused(small_source, gallery_copy):
    with GalleryWriter(gallery_copy, "first"), pytest.raises(CorrDemoError, match="Another build is writing"):
        build_gallery(small_source, gallery_copy)
