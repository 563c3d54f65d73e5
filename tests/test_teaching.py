"""Edits count at once, can be undone, and are followed by a refit."""

import pickle
import shutil
import time
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from photos import FISH, STARTER, WINDMILL, files, fish_and_windmill
from PIL import Image
from tiny import TINY

from corr_demo import CorrClassifier, CorrDemoError, Explainer, build_gallery, recalibrate, undo_recalibration
from corr_demo.classify.methods import METHOD_NAMES
from corr_demo.classify.updating import is_refit_due
from corr_demo.editing import editor, operations
from corr_demo.research.strangers import without_classes

pytestmark = pytest.mark.usefixtures("tiny")
HAMMERS = sorted(STARTER.glob("hammer/*"))
FISHES = sorted(STARTER.glob("fish/*"))


@pytest.fixture
def taught(gallery_copy, no_background_refits):
    return Explainer.load(gallery_copy)


@pytest.fixture
def starter(explainer, no_background_refits):
    return Explainer(explainer.classifier)


def answers(explainer):
    """Each method's probabilities and its neighbours' scores. A photo that is prepared again may round differently."""
    results = [explainer.explain(FISH, method) for method in ("knn", "emd", "chm")]
    return [each.probabilities | {near.source: near.score for near in each.neighbors} for each in results]


@pytest.mark.parametrize("method", ["knn", "emd", "chm"])
def test_a_corrected_photo_gets_its_label_however_many_vote_against_it(starter, method):
    assert starter.add(FISH, "Bird") == ["bird/fish_01.jpg"]
    result = starter.explain(Image.open(FISH), method)
    assert (result.label, result.taught, result.unfamiliar) == ("bird", True, False)
    assert result.neighbors[0].source == "bird/fish_01.jpg"
    assert sum(result.probabilities.values()) == pytest.approx(1)
    other = starter.explain(FISHES[3], method)
    assert (other.label, other.taught) == ("fish", False)


def test_a_few_photos_teach_a_new_class_at_once_and_leave_the_others_alone(starter):
    without = without_classes(starter, ["fish"], None)
    assert without.explain(FISH).unfamiliar
    without.add(FISHES[:5], "fish")
    results = list(without.explain_many([FISH, *FISHES[5:10]]))
    assert [(each.label, each.unfamiliar) for each in results] == [("fish", False)] * 6
    assert without.explain(WINDMILL).label == "windmill"
    assert without.why_not(FISH, without.explain(FISH), "bird").rival.contrasts
    assert {without.explain(FISH, method).label for method in METHOD_NAMES} == {"fish"}


def test_the_papers_recipe_takes_edits_too(paper, no_background_refits):
    taught = Explainer(paper.classifier)
    taught.add(FISH, "carp")
    assert taught.explain(FISH).label == "carp"
    taught.refit()
    assert (taught.settings, taught.explain(FISH).label) == (paper.settings, "carp")


def test_a_focus_chooses_the_subject_and_is_kept(starter, tmp_path):
    picture, points = fish_and_windmill()
    [source] = starter.add(picture, "mill", focus=[points["windmill"]])
    for explainer in (starter, Explainer.load(starter.save(tmp_path / "copy"))):
        gallery = explainer.gallery
        photo = gallery.numbers[source]
        assert np.array_equal(gallery.index.focus[photo], [points["windmill"]])
        assert gallery.photos.frame(photo).holds(list(points.values())).tolist() == [False, True]
        plain = gallery.photos.as_queries([photo], describe=False).attention
        assert gallery.photos.attention([photo]).topk(4).values.sum() > 0.5 * plain.sum() > plain.topk(4).values.sum()
        assert explainer.explain(picture, focus=[points["windmill"]]).label == "mill"


def test_a_known_photo_is_relabelled_and_not_added_twice(taught):
    assert taught.add([FISHES[0], FISH, FISH], "carp") == ["fish/fish_02.jpg", "carp/fish_01.jpg", "carp/fish_01.jpg"]
    assert taught.add(FISH.read_bytes(), "fish", focus=[(20, 20)]) == ["carp/fish_01.jpg"]
    assert taught.gallery.classes == {"carp": 1, "fish": 3, "windmill": 3}


def test_renaming_a_class_does_not_make_its_photos_taught(taught):
    taught.rename("fish", "trout")
    taught.relabel("fish_03.jpg", "windmill")
    assert [taught.explain(each).taught for each in FISHES[:2]] == [False, True]


def test_two_photos_of_one_name_get_different_sources(taught, tmp_path):
    assert taught.add(shutil.copy(HAMMERS[0], tmp_path / "fish_02.jpg"), "fish") == ["fish/fish_02-2.jpg"]


def test_undoing_every_kind_of_edit_gives_the_same_answers_back(taught, small_gallery):
    before = answers(taught)
    taught.add(HAMMERS[:2], "hammer")
    taught.relabel("fish_02.jpg", "windmill")
    taught.remove([STARTER / "fish/fish_04.jpg"])
    taught.rename("windmill", "Mill")
    taught.rename("hammer", "mill")
    assert taught.gallery.classes == {"Mill": 6, "fish": 1}
    taught = Explainer.load(taught.save())
    assert [taught.undo() for _ in range(5)] == [
        "Merged hammer into Mill",
        "Renamed windmill to Mill",
        "Removed fish_04.jpg",
        "Relabelled fish_02.jpg as windmill",
        "Added 2 photos to hammer",
    ]
    assert answers(taught) == [pytest.approx(each, abs=1e-5) for each in before]
    assert Explainer.load(taught.save()).gallery.index == Explainer.load(small_gallery).gallery.index
    with pytest.raises(CorrDemoError, match="no edit to undo"):
        taught.undo()


def test_undoing_an_earlier_edit_does_not_bring_back_a_renamed_class(taught):
    taught.remove("fish_02.jpg")
    taught.rename("fish", "trout")
    taught.editor.apply(lambda gallery: operations.undo(gallery, gallery.edits[0].id))
    assert taught.gallery.classes == {"trout": 3, "windmill": 3}


def test_renaming_a_class_changes_nothing_but_the_name(starter):
    before = [starter.explain(FISH, method) for method in ("emd", "linear")]
    starter.rename("Fish", "carp")
    after = [starter.explain(FISH, method) for method in ("emd", "linear")]
    assert [(each.label, each.confidence) for each in after] == [("carp", each.confidence) for each in before]
    assert not starter.classifier.fitted.edited


def test_a_removed_class_is_never_the_answer_and_an_old_result_is_refused(starter):
    old = starter.explain(FISH)
    starter.remove([source for source in starter.gallery.index.sources if source.startswith("fish/")])
    assert "fish" not in {label for method in METHOD_NAMES for label in starter.explain(FISH, method).probabilities}
    assert starter.explain(WINDMILL).confidence > 0.8
    with pytest.raises(CorrDemoError, match="from before an edit"):
        starter.why_not(FISH, old)


@pytest.mark.parametrize(
    "typed", ["Pétrel géant", " pétrel  GÉANT\u00a0", unicodedata.normalize("NFD", "Pétrel_géant")]
)
def test_any_spelling_of_a_class_is_that_class(taught, typed):
    taught.add(HAMMERS[:2], ["Pétrel géant", typed])
    taught.relabel("fish_02.jpg", typed)
    assert taught.gallery.classes["Pétrel géant"] == 3


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda each: each.add([FISH, b"no photo"], "fish"), "Cannot read"),
        (lambda each: each.add(FISH, " "), "needs a name"),
        (lambda each: each.add(FISH, float("nan")), "needs a name"),
        (lambda each: each.add(FISH, "a\0b"), "no control characters"),
        (lambda each: each.add([FISH], ["a", "b"]), "1 photos and 2 labels"),
        (lambda each: each.add([FISH, FISH], ["carp", "pike"]), "given twice"),
        (lambda each: each.add([FISH, WINDMILL], ["Aa", "AA"]), "spell 'AA' alike"),
        (lambda each: each.add(FISH, "fish", focus=[(-1, 0)]), "outside"),
        (lambda each: each.add([FISH, WINDMILL], "fish", focus=[(1, 1)]), "one at a time"),
        (lambda each: each.relabel(["fish_02.jpg", "fish_99.jpg"], "carp"), "no photo 'fish_99.jpg'"),
        (lambda each: each.remove(FISH), "no photo"),
        (lambda each: each.remove(3), "not by int"),
        (lambda each: each.remove(FISHES[:3]), "at least 2 classes"),
        (lambda each: each.rename("fish", "windmill"), "at least 2 classes"),
        (lambda each: each.rename("fsh", "carp"), "did you mean 'fish'"),
        (lambda each: each.save("hf://lab/fish"), "local folder"),
    ],
)
def test_a_bad_edit_names_its_cause_and_changes_nothing(taught, edit, words):
    before = taught.classifier
    with pytest.raises(CorrDemoError, match=words):
        edit(taught)
    assert taught.classifier is before


def test_the_refit_gives_what_a_fresh_build_does(taught, source_copy, tmp_path):
    taught.add(HAMMERS[:4], "hammer")
    taught.remove("fish_02.jpg")
    taught.refit()
    (source_copy / "fish/fish_02.jpg").unlink()
    (source_copy / "hammer").mkdir()
    for photo in HAMMERS[:4]:
        shutil.copy(photo, source_copy / "hammer")
    fresh = Explainer.load(build_gallery(source_copy, tmp_path / "fresh"))
    assert taught.settings == fresh.settings
    assert taught.explain(FISH).probabilities == pytest.approx(fresh.explain(FISH).probabilities, abs=1e-4)
    assert not taught.classifier.fitted.edited


def test_a_refit_follows_by_itself_keeps_later_edits_and_is_saved(gallery_copy, monkeypatch):
    taught, refitted, fits = Explainer.load(gallery_copy), editor.refitted, []

    def with_an_edit_meanwhile(old, **options):
        fits.append(len(old.gallery))
        if len(fits) == 1:
            with ThreadPoolExecutor() as pool:  # it would time out if a refit held edits up
                pool.submit(lambda: (taught.add(HAMMERS[1], "hammer"), taught.save())).result(60)
        return refitted(old, **options)

    monkeypatch.setattr(editor, "refitted", with_an_edit_meanwhile)
    monkeypatch.setattr(editor, "_QUIET_SECONDS", 0)
    taught.add(HAMMERS[0], "hammer")
    while taught.editor.is_refitting:
        assert taught.explain(HAMMERS[0]).label == "hammer"
        time.sleep(0.2)
    saved = Explainer.load(gallery_copy)
    assert (fits, saved.photos, saved.classifier.fitted.edited) == ([7, 8], 8, {})
    assert "new_classes" not in saved.classifier.fitted.scorer


def test_one_photo_among_many_is_no_reason_to_refit_but_a_new_class_is(starter):
    starter.add(FISH, "fish")
    assert not is_refit_due(starter.classifier)
    starter.relabel("fish_01.jpg", "carp")
    assert is_refit_due(starter.classifier)


def test_a_refit_keeps_the_owners_settings_and_recalibration(source_copy, tmp_path, no_background_refits):
    gallery = build_gallery(source_copy, tmp_path / "gallery", k=2, whole_photo=0.1)
    recalibrate([(photo, photo.parent.name) for photo in [*FISHES, *STARTER.glob("windmill/*")]], gallery)
    taught = Explainer.load(gallery)
    votes = taught.classifier.fitted.votes
    taught.add(HAMMERS[:3], "hammer")
    taught.refit()
    assert Explainer.load(taught.save()).classifier.fitted.votes == votes
    undo_recalibration(gallery)
    fitted = Explainer.load(gallery).classifier.fitted
    assert (fitted.settings.k, fitted.settings.whole_photo, len(fitted.classes)) == (2, 0.1, 3)
    assert fitted.votes != votes


def test_queries_are_answered_whole_while_another_thread_edits(taught):
    query = taught.embed(FISH)

    def edit():
        for turn in range(15):
            sources = taught.add(HAMMERS[:2], f"tool {turn}")
            taught.remove(["fish_02.jpg", *sources])
            taught.add(FISHES[0], "fish")

    with ThreadPoolExecutor() as pool:
        editing, results = pool.submit(edit), []
        while not (editing.done() and results):
            results.append(taught.explain(query))
        editing.result()
    assert all(each.source.startswith(f"{each.label}/") for result in results for each in result.candidates)


@pytest.mark.parametrize("options", [{"compress": True}, {"patches": False}])
def test_compressed_and_patchless_galleries_take_edits(source_copy, tmp_path, options, no_background_refits):
    taught = Explainer.load(build_gallery(source_copy, tmp_path / "gallery", **options))
    taught.remove("fish_02.jpg")
    taught.add(HAMMERS[:2], "hammer")
    for step in (lambda: None, taught.save, taught.refit):
        step()
        for explainer in (taught, Explainer.load(taught.save())):
            gallery = explainer.gallery
            nearest = gallery.embeddings.nearest(gallery.embeddings[torch.arange(7)], 1)[1]
            assert nearest.flatten().tolist() == list(range(7))
            assert explainer.explain(HAMMERS[1]).neighbors[0].source == f"hammer/{HAMMERS[1].name}"
            assert set(explainer.nearest(FISH, 7)) == set(gallery.index.sources)
            assert bool(gallery.searches) == ("compress" in options)


def test_a_compressed_copy_can_lose_the_new_class_that_it_was_saved_with(source_copy, tmp_path, no_background_refits):
    taught = Explainer.load(build_gallery(source_copy, tmp_path / "gallery", compress=True))
    [source] = taught.add(HAMMERS[0], "hammer")
    copy = Explainer.load(taught.save(tmp_path / "copy"))
    copy.remove(source)
    assert copy.nearest(FISHES[0], 1) == ["fish/fish_02.jpg"]


def test_an_estimator_follows_its_explainer_through_a_pickle(no_background_refits, tmp_path):
    model = CorrClassifier("tiny").fit([*FISHES[:2], *HAMMERS[:2]], [1, 1, 2, 2])
    model.explainer_.add(WINDMILL, 10)
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert (each.classes_.tolist(), each.predict([WINDMILL]).tolist()) == ([1, 2, 10], [10])
        assert each.predict_proba([WINDMILL]).argmax() == 2
    assert Explainer.load(model.explainer_.save(tmp_path / "saved")).photos == 5


def test_the_commands_edit_a_gallery(gallery_copy, run, tmp_path):
    def edit(*arguments):
        code, out, _ = run(*arguments, "--gallery", gallery_copy)
        return code or out

    (folder := tmp_path / "more" / "hammer").mkdir(parents=True)
    (folder / "broken.jpg").write_bytes(b"no photo")
    for photo in HAMMERS[:2]:
        shutil.copy(photo, folder)
    out = edit("add", folder, "--label", "hammer")
    assert out.startswith(f"Added 2 photos to hammer. Saved {gallery_copy}: 8 photos in 3 classes.")
    assert "accuracy: " in out
    assert "fitted to all of its photos already" in edit("refit")
    assert "--label" in edit("add", FISH)
    assert "Added fish_01.jpg to fish" in edit("add", FISH, "--label", "Fish", "--focus", "30,40", "--no-refit")
    assert "Relabelled fish_01.jpg as carp" in edit("relabel", FISH, "--label", "carp", "--no-refit")
    assert "Merged carp into fish" in edit("rename", "carp", "fish", "--no-refit")
    assert "Removed 2 photos" in edit("remove", "fish_01.jpg", "fish/fish_02.jpg", "--no-refit")
    assert edit("undo", "--list").splitlines()[:2] == ["Removed 2 photos", "Merged carp into fish"]
    assert "Undone: Removed 2 photos" in edit("undo", "--no-refit")
    assert "Cross-validated accuracy" in edit("refit")
    edit("undo", "--clear")
    assert "no edit to undo" in edit("undo")
    assert "9 photos in 3 classes" in edit("save", tmp_path / "copy")
    before = files(tmp_path / "copy")
    assert "holds a gallery already" in edit("save", tmp_path / "copy")
    assert files(tmp_path / "copy") == before


def test_the_measures_of_teaching_run(small_source, tmp_path, run, monkeypatch):
    monkeypatch.setattr("corr_demo.research.teaching.DEFAULT_RECIPE", TINY)
    for split in ("train", "test"):  # with the same photos, so that each one that was taught has to be right
        shutil.copytree(small_source, tmp_path / "set" / split)
        (tmp_path / "set" / split / "hammer").mkdir()
        for photo in HAMMERS[:3]:
            shutil.copy(photo, tmp_path / "set" / split / "hammer")
    options = "--gallery", build_gallery(source := tmp_path / "set", tmp_path / "gallery").folder, "--seeds", 1
    assert "hammer at once 100.0" in run("learn-class", source, "hammer", "--photos", 3, *options)[1]
    figures = dict(
        each.rsplit(" ", 1) for each in run("learn-edits", source, "--edits", 4, *options)[1].strip().split("; ")
    )
    assert figures["after the refit"] == figures["fresh build"]
    assert "chosen, 7 " in run("learn-pile", source, "--chosen", 7, "--random", 8, "--seeds", 1)[1]
    assert "too few photos" in run("learn-pile", source)[0]
