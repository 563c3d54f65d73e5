import os
import sys
from collections import Counter
from pathlib import Path

import pytest

from corr_demo import CorrDemoError
from corr_demo.datasets.names import labels_among
from corr_demo.datasets.photos import spread_sample
from corr_demo.datasets.sources import list_photos


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def listing(folder, split="train"):
    return [(photo.source, photo.label) for photo in list_photos(folder, split)]


def test_class_folders_without_their_clutter(tmp_path):
    make(tmp_path, "a_b/1.JPG", "a_b/more/2.png", "a_b/Thumbs.db", "a_b/._1.JPG", ".git/x", "notes.txt", "c/3.jpg")
    assert listing(tmp_path) == [("a_b/1.JPG", "a_b"), ("a_b/more/2.png", "a_b"), ("c/3.jpg", "c")]


def test_split_folders_are_not_classes(tmp_path):
    make(tmp_path, "train/a/1.jpg", "val/a/2.jpg", "annotations/a.txt")
    assert listing(tmp_path, "train") == [("a/1.jpg", "a")]
    assert listing(tmp_path, "test") == [("a/2.jpg", "a")]


def test_splits_are_not_mistaken_for_classes_beside_empty_or_unlabelled_folders(tmp_path):
    make(tmp_path, "train/a/1.jpg", "val/a/2.jpg", "testing/3.jpg", "New folder/.DS_Store", "test/a/Thumbs.db")
    assert listing(tmp_path, "train") == [("a/1.jpg", "a")]
    assert listing(tmp_path, "test") == [("a/2.jpg", "a")]


def test_splits_without_classes_point_to_a_table(tmp_path):
    make(tmp_path, "train/1.jpg", "test/2.jpg", "train.csv")
    with pytest.raises(CorrDemoError, match=r"No labelled photos in .*train: .* or a table"):
        listing(tmp_path)


def test_a_folder_that_may_not_be_read_does_not_stop_the_rest(tmp_path, monkeypatch):
    def iterdir(folder, real=Path.iterdir):
        if folder.name == "locked":
            raise PermissionError
        return real(folder)

    make(tmp_path, "a/1.jpg", "a/locked/2.jpg", "b/3.jpg")
    monkeypatch.setattr(Path, "iterdir", iterdir)
    assert [photo.path.name for photo in list_photos(tmp_path, "train")] == ["1.jpg", "locked", "3.jpg"]


def test_train_may_be_a_class(tmp_path):
    make(tmp_path, "train/steam/1.jpg", "bus/2.jpg")
    assert [label for _, label in listing(tmp_path)] == ["bus", "train"]


def test_a_link_does_not_lend_a_class_the_photos_of_another(tmp_path):
    make(tmp_path, "a/1.jpg", "b/2.jpg")
    (tmp_path / "a" / "up").symlink_to(tmp_path)
    assert [source for source, _ in listing(tmp_path)] == ["a/1.jpg", "a/up", "b/2.jpg"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_utf8_become_text(tmp_path):
    make(tmp_path, os.fsdecode(b"fruit/p\xeache.jpg"))
    assert listing(tmp_path) == [(r"fruit/p\xeache.jpg", "fruit")]
    assert list_photos(tmp_path, "train")[0].path.exists()
    make(tmp_path, os.fsdecode(b"p\xeache/1.jpg"))
    with pytest.raises(CorrDemoError, match=r"encoding of a class's name .* rename it"):
        listing(tmp_path)


def test_cubs_layout_gives_each_split(tmp_path):
    make(tmp_path, "images/016.Painted_Bunting/1.jpg", "images/017.Cardinal/2.jpg")
    (tmp_path / "images.txt").write_text("1 016.Painted_Bunting/1.jpg\n2 017.Cardinal/2.jpg\n")
    (tmp_path / "train_test_split.txt").write_text("1 1\n2 0\n")
    assert listing(tmp_path, "train") == [("016.Painted_Bunting/1.jpg", "Painted Bunting")]
    assert listing(tmp_path, "test") == [("017.Cardinal/2.jpg", "Cardinal")]
    (tmp_path / "train_test_split.txt").write_text("1 1\n")
    with pytest.raises(CorrDemoError, match="same image ids"):
        listing(tmp_path)


def test_classes_that_differ_only_by_number_stay_apart(tmp_path):
    make(tmp_path, "001.Bolt/1.jpg", "002.Bolt/1.jpg")
    assert [label for _, label in listing(tmp_path)] == ["001.Bolt", "002.Bolt"]


def test_wordnet_ids_get_their_names_and_namesakes_stay_apart(tmp_path):
    make(tmp_path, "n02115641/1.jpg", "n02012849/1.jpg", "n00000001/1.jpg")
    assert [label for _, label in listing(tmp_path)] == ["n00000001", "crane (n02012849)", "dingo"]


def test_a_test_set_finds_its_classes_however_the_gallery_spells_them():
    found = labels_among(["dingo", "Tape Measure", "gull"], ["n02115641", "tape_measure"])
    assert found == {"dingo": "n02115641", "Tape Measure": "tape_measure"}


def test_splits_may_have_long_names_and_a_missing_one_is_named(tmp_path):
    make(tmp_path, "Training/a/1.jpg")
    (tmp_path / "Training/empty").mkdir()
    assert listing(tmp_path) == [("a/1.jpg", "a")]
    with pytest.raises(CorrDemoError, match="no test split, only Training"):
        listing(tmp_path, "test")


def test_a_folder_without_classes_is_refused(tmp_path):
    make(tmp_path, "1.jpg")
    with pytest.raises(CorrDemoError, match="one folder of photos for each class"):
        listing(tmp_path)


def test_a_sample_is_seeded_and_spread_over_the_classes(tmp_path):
    make(tmp_path, *(f"large/{number}.jpg" for number in range(50)), "small/1.jpg", "small/2.jpg")
    photos = list_photos(tmp_path, "test")
    assert spread_sample(photos, 5) == spread_sample(photos, 5)
    assert Counter(photo.label for photo in spread_sample(photos, 5)) == {"large": 3, "small": 2}
