"""Only a small mark in a corner tells these classes apart. A build has to find that out, and the boxes to show it."""

import json
import random
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from photos import STARTER
from PIL import Image, ImageDraw, ImageOps

from corr_demo import CorrClassifier, Explainer, build_gallery
from corr_demo.building import suiting
from corr_demo.classify import trials
from corr_demo.classify.ranking import OutOfFold
from corr_demo.models.encoding import Encoding
from corr_demo.render import html
from corr_demo.render.figure import draw_figure
from corr_demo.render.layout import lay_out
from corr_demo.render.overview import overview
from corr_demo.render.terminal import summarise
from corr_demo.render.views import VIEWS

MARKS = {"disc": ImageDraw.ImageDraw.ellipse, "square": ImageDraw.ImageDraw.rectangle}
COLOURS = {"disc": "blue", "square": "red"}
THINGS = [photo for kind in ("fish", "bird", "hoofed_mammal") for photo in sorted((STARTER / kind).iterdir())]
random.Random(0).shuffle(THINGS)
TRAINING = 40
patch_methods = pytest.mark.parametrize("method", ["emd", "chm"])


def marked(number, label):
    """An animal in the middle of a wide canvas, and the mark at one end."""
    generator, picture = random.Random(number), Image.new("RGB", (480, 300), "silver")
    picture.paste(ImageOps.fit(Image.open(THINGS[number]), (200, 200)), (140, 50))
    left, top = generator.choice([10, 434]), generator.randrange(10, 250)
    MARKS[label](ImageDraw.Draw(picture), box := (left, top, left + 36, top + 36), COLOURS[label])
    return picture, box


def new_photos():
    return [(label, *marked(TRAINING + number, label)) for number in range(2) for label in MARKS]


def touches(first, second):
    return (np.minimum(first[2:], second[2:]) > np.maximum(first[:2], second[:2])).all()


def mark_in(source):
    label, name = source.split("/")
    return marked(int(name.removesuffix(".png")), label)[1]


@pytest.fixture(scope="module", autouse=True)
def few_photos_are_enough():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trials, "FEWEST_PHOTOS", TRAINING - 4)
        yield


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("marked")
    for number in range(TRAINING):
        (folder / (label := list(MARKS)[number % 2])).mkdir(exist_ok=True)
        marked(number, label)[0].save(folder / label / f"{number}.png")
    return folder


@pytest.fixture(scope="module")
def built(source, tmp_path_factory):
    return build_gallery(source, tmp_path_factory.mktemp("gallery"), resolution=224, layers="mixed")


@pytest.fixture(scope="module")
def marks(built):
    return Explainer.load(built)


@pytest.fixture(scope="module")
def queries(marks):
    return [(label, marks.embed(picture), box) for label, picture, box in new_photos()]


@pytest.fixture
def copies(source, built, tmp_path):
    return shutil.copytree(source, tmp_path / "source"), shutil.copytree(built.folder, tmp_path / "gallery")


@pytest.fixture
def trials_asked(monkeypatch):
    """Notes each request for trials, and answers that the gallery's own encoding won."""
    asked = []

    def choose(recipe, encoder, hashes, fixed, quiet):
        asked.append(fixed)
        return trials.Trial(encoder.config.encoding, [], torch.zeros(0), 0)

    monkeypatch.setattr(suiting, "choose_encoding", choose)
    return asked


def test_the_build_gives_up_the_crop_that_cuts_the_mark_off(built, marks):
    assert (built.encoding, built.tried) == (Encoding("whole", "mixed", 224), True)
    assert built.accuracy > 90
    result = marks.explain(new_photos()[0][1])
    assert (result.encoding, result.frame) == (built.encoding, (0, 0, 480, 300))


@patch_methods
def test_the_first_box_is_on_the_mark_and_the_answer_is_right(marks, queries, method):
    for label, query, box in queries:
        result = marks.explain(query, method)
        assert result.label == label
        assert touches(result.neighbors[0].pairs[0].query_box, box)
        assert len(result.neighbors[0].pairs) < 5


def test_the_marks_partner_is_the_neighbours_mark(marks, queries):
    for _, query, _ in queries:
        neighbor = marks.explain(query).neighbors[0]
        assert touches(neighbor.pairs[0].neighbor_box, mark_in(neighbor.source))


def test_a_class_with_the_right_part_is_not_lost_because_its_photos_differ_overall(marks, queries):
    label, query, _ = queries[0]
    classes = marks.gallery.embeddings[torch.arange(TRAINING)].view(2, -1, query.features[0].shape[1]).mean(1)
    unlike_its_class = classes.mean(0) + 50 * (classes[1] - classes[0])
    misleading = replace(query, features=(unlike_its_class[None].numpy(), *query.features[1:]))
    settings = marks.settings.replace(n=13, k=1, whole_photo=0)
    assert label not in {each.label for each in marks.explain(misleading, "knn", settings=settings).candidates}
    result = marks.explain(misleading, settings=settings)
    assert (result.label, len({each.source for each in result.candidates})) == (label, 13)
    others = marks.only(set(MARKS) - {label}).explain(misleading, settings=settings)
    assert label not in {each.label for each in others.candidates}


@patch_methods
def test_why_not_puts_the_mark_first_and_its_shares_add_up(marks, queries, method):
    _, query, box = queries[0]
    result = marks.why_not(query, marks.explain(query, method))
    first, *others = contrasts = result.rival.contrasts
    assert touches(first.query_box, box)
    assert first.share > max(abs(each.share) for each in others)
    assert sum(abs(each.share) for each in contrasts) == pytest.approx(1)
    for each in contrasts:
        assert each.margin == pytest.approx(each.answer.similarity - each.rival.similarity, abs=1e-6)
        assert each.answer.source in [neighbor.source for neighbor in result.neighbors]
        assert each.rival.source in [neighbor.source for neighbor in result.rival.neighbors]
    assert json.loads(json.dumps(result.to_dict()))["rival"]["contrasts"][0]["share"] == first.share


def test_a_box_that_favours_the_rival_says_so_in_every_output(marks, queries):
    picture, _ = marked(TRAINING, "disc")
    left = 434 if queries[0][2][0] == 10 else 10
    ImageDraw.Draw(picture).rectangle((left, 130, left + 36, 166), COLOURS["square"])
    result = marks.why_not(query := marks.embed(picture), marks.explain(query))
    assert {each.share > 0 for each in result.rival.contrasts[:2]} == {True, False}
    layout = lay_out(result, VIEWS["EMD-Corr"])
    figure = " ".join(line.get_text() for line in draw_figure(overview(layout)).texts)
    for words in (summarise(layout), html.render("close_ups", page=overview(layout), album=html.Album()), figure):
        assert "favours disc" in words
        assert "favours square" in words


def test_a_class_with_less_evidence_counts_for_less_exactly_as_calibration_assumes(marks, queries):
    with torch.inference_mode():
        batch = marks.encode([new_photos()[0][1]], ["emd"])
        plain, weighed = (
            marks.classifier.scorer.rank(marks.request(batch, "emd", marks.settings.replace(evidence=each)))[0]
            for each in (0, 0.1)
        )
    assumed = OutOfFold(0, plain, plain.matches.shortfalls).discounted(0.1).ranking
    torch.testing.assert_close(weighed.patch_scores, assumed.patch_scores)
    is_right = torch.tensor([marks.gallery.index.labels[each] == queries[0][0] for each in plain.candidates])
    assert torch.equal(weighed.patch_scores == plain.patch_scores, is_right)


def test_the_estimator_chooses_too_and_embeds_each_photo_once_for_each_trial(source, embedded):
    photos = sorted(source.glob("*/*"))
    model = CorrClassifier(resolution=224, layers="mixed").fit(photos, [photo.parent.name for photo in photos])
    assert len(embedded) == 2 * TRAINING
    labels, pictures, _ = zip(*new_photos(), strict=True)
    assert tuple(model.predict(pictures)) == labels


def test_an_unchanged_rebuild_tries_nothing_and_changes_nothing(built, copies, trials_asked, run):
    out = run("build", copies[0], "--out", copies[1])[1]
    assert "Uses the whole photo at 224 px, mixed layers;" in out
    assert "(fixed: --layers, --resolution)" in out
    assert not trials_asked
    assert (copies[1] / "manifest.json").read_text() == (built.folder / "manifest.json").read_text()


def test_small_changes_add_up_until_the_choice_is_made_again(copies, trials_asked):
    source, gallery = copies
    discs = sorted((source / "disc").iterdir())
    for some, tried in ((discs[:4], False), (discs[4:8], True)):
        for photo in some:
            photo.rename(source / "square" / photo.name)
        assert build_gallery(source, gallery).tried == tried
    assert trials_asked == [{"layers": "mixed", "resolution": 224}]


def test_auto_frees_an_option_and_chooses_again(copies, trials_asked):
    assert build_gallery(*copies, layers="auto", whole_photo=0.1).fixed == ("resolution", "whole_photo")
    assert trials_asked == [{"resolution": 224}]
    assert Explainer.load(copies[1]).settings.whole_photo == 0.1


def test_an_unreadable_photo_is_kept_rather_than_lost_to_another_encoding(built, copies, trials_asked):
    (copies[0] / "disc" / "0.png").write_bytes(b"")
    again = build_gallery(*copies, frame="auto")
    assert (again.kept_unread, again.photos, again.encoding) == (1, TRAINING, built.encoding)
    assert not trials_asked


def test_an_interrupted_build_goes_on_in_the_encoding_that_it_chose(built, copies, trials_asked):
    (copies[1] / "manifest.json").unlink()
    again = build_gallery(*copies)
    assert (again.embedded, again.encoding) == (0, built.encoding)
