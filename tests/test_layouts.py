"""Sources as people really lay them out, on disk and in a zip."""

import re
import shlex
import shutil

import pytest

from corr_demo import CorrDemoError
from corr_demo.datasets.names import labels_among
from corr_demo.datasets.sources import Source, list_any_photos, list_photos

LABELS = {"p0": "bird", "p1": "bird", "p2": "fish", "p3": "fish"}
TESTS = {"t0": "bird", "t1": "fish"}


def filed(top, labels=LABELS):
    return {f"{top}{label}/{name}.jpg": "" for name, label in labels.items()}


def flat(top, labels=LABELS):
    return {f"{top}{name}.jpg": "" for name in labels}


def table(header, row, labels=LABELS):
    return "\n".join([header, *(row.format(name, label) for name, label in labels.items())])


CSV, TEST_CSV = (table("image_id,label", "{}.jpg,{}", each) for each in (LABELS, TESTS))


@pytest.fixture(params=["folder", "zip"])
def make(request, tmp_path):
    def make(files):
        for name, content in files.items():
            (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "data" / name).write_text(content)
        folder = tmp_path / "data"
        return folder if request.param == "folder" else shutil.make_archive(folder, "zip", folder)

    return make


def labels_of(photos):
    found = {photo.path.name.removesuffix(".jpg"): photo.label for photo in photos}
    assert len(found) == len(photos)
    assert all(photo.path.is_file() for photo in photos)
    return found


TRAINING = {
    "wrapper": filed("photos/") | {"README.md": "", "cover.jpg": ""},
    "doubled": filed("train/train/"),
    "images beside meta": filed("images/") | {"meta/classes.txt": "bird\nfish"},
    "images beside masks": filed("images/") | filed("masks/"),
    "images beside annotations": filed("Images/") | {"Annotation/bird/p0": "<xml/>"},
    "train and test1": filed("train/") | flat("test1/", TESTS),
    "train and unlabelled": filed("train/") | flat("unlabelled/", TESTS),
    "labelled and unlabelled": filed("labeled/") | flat("unlabeled/", TESTS),
    "classes and unlabelled": filed("") | flat("Unlabelled/", TESTS),
    "classes and test images": filed("") | flat("test_images/", TESTS),
    "sidecars": filed("")
    | dict.fromkeys(
        ["bird/p0.xmp", "bird/p0.CR2", "bird/p1.jpg.json", "fish/p2.txt", "fish/clip.MOV", "fish/README"], ""
    ),
    "beside models and code": filed("dataset/") | {"models/best.ckpt": "weights", "code/train.r": "x <- 1"},
    "splits beside samples": filed("train/") | flat("test/", "abcdef") | flat("samples/", "ab") | flat("Meta/", "ab"),
    "a copy inside itself": filed("flowers/") | filed("flowers/flowers/"),
    "a table and its checksums": flat("")
    | {"labels.csv": CSV, "sums.txt": table("", "{0}.jpg 1f{0}"), "sizes.csv": table("file,width", "{}.jpg,5")},
    "classes and their table": filed("") | {"labels.csv": CSV},
    "classes and notes": filed("") | {"notes.csv": "file,photographer\np0.jpg,Lee\np1.jpg,Ito"},
    "classes and our answers": filed("") | {"a.csv": "photo,label,runner_up_confidence\np0.jpg,a,0\np1.jpg,b,0"},
    "kaggle": flat("train_images/")
    | flat("test_images/", TESTS)
    | {"train.csv": CSV, "sample_submission.csv": TEST_CSV, "test.csv": "image_id\nt0.jpg"},
    "names that recur in test": flat("train/") | flat("test/") | {"train.csv": CSV},
    "ids that recur in test": flat("train/") | flat("test/") | {"trainLabels.csv": table("id,label", "{},{}")},
    "a table for the training folder": flat("train/") | flat("test/", TESTS) | {"labels.csv": CSV},
    "one table": flat("") | {"labels.csv": CSV, "classes.txt": "0 bird\n1 fish", "credits.csv": "p0.jpg,Lee"},
    "a table beside a folder": flat("pics/") | {"labels.csv": CSV},
    "a table in meta": flat("images/") | flat("masks/") | {"meta/list.txt": table("", "{}.jpg {}")},
    "a table in the split": flat("train/")
    | {"train/metadata.jsonl": table("", '{{"file_name": "{}.jpg", "label": "{}"}}')},
}
SPLIT = {
    "training_set": filed("training_set/") | filed("test_set/", TESTS) | flat("single_prediction/", ["x"]),
    "seg_train": filed("seg_train/seg_train/") | filed("seg_test/seg_test/", TESTS) | flat("seg_pred/", ["x"]),
    "TrainSet": filed("TrainSet/") | filed("testset/", TESTS),
    "unknown test": filed("train/") | filed("val/", TESTS) | flat("test/unknown/", ["x"]),
    "one folder in test": filed("train/") | filed("val/", TESTS) | flat("test/all/", ["x"]),
    "loose test": filed("a/train/") | filed("a/valid/", TESTS) | flat("a/test/", ["x"]) | flat("a/samples/", ["y"]),
    "test among the classes": filed("") | filed("test/", TESTS),
    "two tables": flat("images/", LABELS | TESTS) | {"train.csv": CSV, "val.csv": TEST_CSV},
    "lists of the splits": filed("images/", LABELS | TESTS)
    | {"meta/train.txt": table("", "{1}/{0}"), "meta/test.txt": table("", "{1}/{0}", TESTS)},
    "a column of splits": filed("", LABELS | TESTS)
    | {"all.csv": table("file,label,split", "{}.jpg,{},train") + table("", "{}.jpg,{},test", TESTS)},
    "one table for both": flat("train/")
    | flat("test/", TESTS)
    | {"labels.csv": table("image_id,label", "{}.jpg,{}", LABELS | TESTS)},
}


@pytest.mark.parametrize("layout", TRAINING | SPLIT)
def test_it_gives_the_training_photos_their_labels(make, layout):
    assert labels_of(list_photos(make((TRAINING | SPLIT)[layout]), "train")) == LABELS


@pytest.mark.parametrize("layout", SPLIT)
def test_it_gives_the_labelled_test_photos(make, layout):
    assert labels_of(list_photos(make(SPLIT[layout]), "test", ["bird", "fish"])) == TESTS


@pytest.mark.parametrize("layout", ["kaggle", "train and test1", "a table for the training folder"])
def test_the_training_photos_never_stand_in_for_a_test_set_without_labels(make, layout):
    with pytest.raises(CorrDemoError, match=r"No labelled photos|no test split"):
        list_photos(make(TRAINING[layout]), "test")


@pytest.mark.parametrize(
    "folders",
    [
        ["car", "plane", "test", "train/steam", "train/diesel"],
        ["bus", "train"],
        ["control", "test1", "test2"],
        ["freight_train", "test_tube"],
        ["masks", "no_masks"],
        ["drawings", "photos"],
        ["invoice", "label", "photos"],
        ["licence", "passport", "README"],
    ],
)
def test_classes_may_sound_like_splits(make, folders):
    listed = list_photos(make({f"{folder}/1.jpg": "" for folder in folders}), "train")
    assert sorted(photo.label for photo in listed) == sorted(folder.split("/")[0] for folder in folders)


def test_a_class_with_one_more_folder_is_no_wrapper(make):
    assert labels_of(list_photos(make(flat("gull/", "ab") | flat("gull/more/", "c")), "test")) == dict.fromkeys(
        "abc", "gull"
    )


def test_a_test_set_of_one_known_class_is_no_wrapper(make):
    assert set(labels_of(list_photos(make(filed("gull/")), "test", ["gull", "tern"])).values()) == {"gull"}


IN_BATCHES = flat("may/", ["p0", "p2"]) | flat("june/", ["p1", "p3"]) | {"labels.csv": CSV}
NAMED = {f"train/{label}.{name[1]}.jpg": "" for name, label in LABELS.items()} | flat("test1/", TESTS)


@pytest.mark.parametrize(
    ("files", "readings"),
    [
        (filed("train/") | flat("extra/", TESTS), [{"bird", "fish"}, {"train", "extra"}]),
        (filed("images/") | flat("extra/", TESTS), [{"bird", "fish"}, {"images", "extra"}]),
        (filed("train/") | flat("a/", "x") | flat("b/", "y"), [{"bird", "fish"}, {"train", "a", "b"}]),
        (IN_BATCHES | {"labels.csv": CSV.replace("label", "Art")}, [{"bird", "fish"}, {"may", "june"}]),
        (filed("set/") | flat("docs/", "x"), [{"bird", "fish"}, {"set", "docs"}]),
        (IN_BATCHES, [{"bird", "fish"}, {"may", "june"}]),
        (flat("") | {"a.csv": CSV, "b.csv": CSV.replace("fish", "eel")}, [{"bird", "fish"}, {"bird", "eel"}]),
        (
            flat("") | {"labels.csv": CSV, "meta/labels.csv": CSV.replace("fish", "eel")},
            [{"bird", "fish"}, {"bird", "eel"}],
        ),
        (IN_BATCHES | {"labels.txt": "Counted in May"}, [{"bird", "fish"}, {"may", "june"}]),
        (NAMED, [{"bird", "fish"}]),
        ({f"pets/Maine_Coon_{name[1]}.jpg": "" for name in LABELS} | {"pets/pug (1).jpg": ""}, [{"Maine_Coon", "pug"}]),
    ],
)
def test_what_is_ambiguous_stops_and_names_sources_that_work(make, files, readings):
    with pytest.raises(CorrDemoError, match="as the source") as stop:
        list_photos(source := make(files), "train")
    advice = re.split("[Gg]ive (?=['/])", str(stop.value), maxsplit=1)[1]
    offered = [word for word in shlex.split(advice) if word.startswith(str(source))]
    assert [{photo.label for photo in list_photos(each, "train")} for each in offered] == readings


def test_a_column_after_a_folder_goes_by_its_table(make):
    source = make(IN_BATCHES)
    assert labels_of(list_photos(f"{source}#label", "train")) == LABELS
    with pytest.raises(CorrDemoError, match="no column of labels called 'fodlers'"):
        list_photos(f"{source}#fodlers", "train")


def test_a_validation_table_does_not_take_the_test_photos_of_the_same_names(make):
    with pytest.raises(CorrDemoError, match=r"could be test/p0\.jpg or train/p0\.jpg"):
        list_photos(make(flat("train/") | flat("test/") | {"val.csv": CSV}), "test")


def test_letters_in_two_cases_are_two_classes_when_that_is_asked_for(make):
    with pytest.raises(CorrDemoError, match="add #folders"):
        list_photos(source := make(filed("", letters := {"p0": "A", "p1": "a"})), "train")
    assert labels_of(list_photos(f"{source}#folders", "train")) == letters


def test_it_says_how_it_was_read(make):
    summary = Source(source := make(TRAINING["kaggle"]), "train").summary()
    assert summary.startswith(f"Found 4 photos in 2 classes (bird, fish) by the table {source}/train.csv")
    assert "photos from 'image_id', labels from 'label'" in summary


@pytest.mark.parametrize(
    ("files", "labels"),
    [
        (filed("") | flat("unlabelled/", ["x"]) | flat("", ["y"]), LABELS | {"x": "", "y": ""}),
        (flat("", [*LABELS, "x"]) | {"labels.csv": CSV}, LABELS | {"x": ""}),
        (flat("images/", TESTS), dict.fromkeys(TESTS, "")),
        (SPLIT["training_set"], TESTS),
        (TRAINING["train and test1"], dict.fromkeys(TESTS, "")),
    ],
)
def test_a_review_gets_the_unlabelled_photos_too(make, files, labels):
    assert labels_of(list_any_photos(make(files))) == labels


def test_a_class_on_an_unplugged_drive_is_named(tmp_path):
    (tmp_path / "bird").mkdir()
    (tmp_path / "bird/1.jpg").touch()
    (tmp_path / "002.Fish").symlink_to("/media/gone/fish")
    with pytest.raises(CorrDemoError, match=r"002\.Fish is a link to /media/gone/fish, which is not there"):
        list_photos(tmp_path, "train")


@pytest.mark.parametrize("form", ["folders", "table"])
@pytest.mark.parametrize(
    ("written", "classes"),
    [
        (["Fish", "fish", "bird"], ["Fish", "Fish", "bird"]),
        (["caf\u00e9", "cafe\u0301", "tea"], ["café", "café", "tea"]),
        (["1", "1.0", "1.5", "2.0"], ["1", "1", "1.5", "2.0"]),
        (["141.Artic_Tern", "Artic Tern", "100.Euro"], ["Artic Tern", "Artic Tern", "100.Euro"]),
        (["100.Brown_Pelican", "Brown Pelican", "Gull"], ["Brown Pelican", "Brown Pelican", "Gull"]),
        (["100.Euro_note", "500.Yen", "747.Boeing"], ["100.Euro_note", "500.Yen", "747.Boeing"]),
        (["110.Geococcyx", "111.Loggerhead_Shrike"], ["Geococcyx", "Loggerhead Shrike"]),
        (["n02115641", "Dingo", "wolf"], ["Dingo", "Dingo", "wolf"]),
    ],
)
def test_folders_and_tables_name_their_classes_alike(form, written, classes, tmp_path):
    for number, label in enumerate(written):
        (folder := tmp_path / (label if form == "folders" else "")).mkdir(exist_ok=True)
        (folder / f"{number}.jpg").touch()
    if form == "table":
        (tmp_path / "t.csv").write_text(table("path,label", "{}.jpg,{}", dict(enumerate(written))), "utf-8")
    assert [label for _, label in sorted(labels_of(list_photos(tmp_path, "train")).items())] == classes


def test_a_test_set_finds_its_classes_with_or_without_their_numbers():
    found = labels_among(["110.Geococcyx", "100.Euro", "1.0"], ["Geococcyx", "100.Euro", "200.Euro", "1"])
    assert found == {"110.Geococcyx": "Geococcyx", "100.Euro": "100.Euro", "1.0": "1"}
