"""Each encoding that an owner can fix, the rule that chooses between them, and repeated shots."""

import pickle

import pytest
import torch
import torch.nn.functional as F
from photos import FISH, STARTER, WINDMILL
from PIL import Image, ImageEnhance

from corr_demo import CorrClassifier, CorrDemoError, Explainer, build_gallery
from corr_demo.classify import shots, trials
from corr_demo.classify.groups import connected
from corr_demo.classify.methods import METHODS
from corr_demo.datasets.photos import LabelledPhoto
from corr_demo.gallery.vectors import Vectors
from corr_demo.models.encoding import Encoding
from corr_demo.render import html
from corr_demo.render.layout import lay_out
from corr_demo.render.overview import overview
from corr_demo.render.views import VIEWS


def seeded():
    return torch.Generator().manual_seed(0)


@pytest.mark.parametrize(
    "options", [{"frame": "whole", "patches": False}, {"recipe": "dino-base", "layers": "mixed"}], ids=str
)
def test_a_fixed_encoding_serves_every_question(small_source, tmp_path, options):
    explainer = Explainer.load(build_gallery(small_source, tmp_path, resolution=336, **options))
    encoding, query = (
        Encoding(options.get("frame", "subject"), options.get("layers", "last"), 336),
        explainer.embed(FISH),
    )
    for method in METHODS:
        result = explainer.why_not(query, explainer.explain(query, method, focus=[(150, 110)]))
        assert (result.label, result.rival.label, result.encoding) == ("fish", "windmill", encoding)
    result = pickle.loads(pickle.dumps(explainer.explain(query)))
    assert result.neighbors[0].importance.shape == (23, 23)
    left, _, right, _ = result.neighbors[0].pairs[0].query_box
    assert right - left == pytest.approx((result.frame[2] - result.frame[0]) / 12)
    values = {"nearest": None, "example": None, "name": "", "possible": explainer.classes, "album": html.Album()}
    page = html.render("evidence", page=overview(lay_out(result, VIEWS["EMD-Corr"], heat=True)), **values)
    assert ("outlined subject" in page) == (encoding.frame == "subject")
    assert ('class="subject"' in page) == (encoding.frame == "subject")
    assert str((result.frame[2] - result.frame[0]) / 24) in page


def test_an_option_stays_until_auto_and_a_query_is_of_one_encoding(small_source, gallery_copy):
    query = Explainer.load(gallery_copy).embed(FISH)
    assert build_gallery(small_source, gallery_copy, frame="whole").embedded == 6
    with pytest.raises(CorrDemoError, match="embed the photo again"):
        Explainer.load(gallery_copy).explain(query)
    again = build_gallery(small_source, gallery_copy)
    assert (again.embedded, again.encoding.frame) == (0, "whole")
    assert build_gallery(small_source, gallery_copy, frame="auto").encoding == Encoding()


def test_the_papers_recipe_drops_a_fixed_frame_and_keeps_a_fixed_share(small_source, gallery_copy):
    build_gallery(small_source, gallery_copy, frame="subject", whole_photo=0.3)
    for recipe in ("paper", None):
        built = build_gallery(small_source, gallery_copy, recipe=recipe)
        assert (built.encoding, built.whole_photo, built.fixed) == (None, 0.3, ("whole_photo",))


def test_the_estimator_takes_the_same_options(small_source):
    photos = sorted(small_source.glob("*/*"))
    model = CorrClassifier(frame="whole", layers="mixed").fit(photos, [photo.parent.name for photo in photos])
    result = pickle.loads(pickle.dumps(model)).explainer_.explain(WINDMILL)
    assert (result.label, result.encoding) == ("windmill", Encoding("whole", "mixed"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--frame", "middle"], "frame must be subject, whole or auto, not 'middle'"),
        (["--resolution", "300"], "resolution must be 224, 336, 448 or auto, not 300"),
        (["--resolution", "big"], "--resolution takes a whole number or auto, not 'big'"),
        (["--whole-photo", "50"], "whole_photo must be a number from 0 to 1"),
        (["--recipe", "paper", "--layers", "mixed"], "The paper recipe has no choice of layers"),
        (["--backbone", "resnet50.tv_in1k", "--layers", "mixed"], "Only a ViT's layers can be mixed"),
    ],
)
def test_a_bad_option_is_named_and_the_gallery_stays(small_source, gallery_copy, run, options, message):
    before = (gallery_copy / "manifest.json").read_text()
    assert message in run("build", small_source, "--out", gallery_copy, *options)[0]
    assert (gallery_copy / "manifest.json").read_text() == before


def test_only_a_clear_gain_counts():
    noise = torch.randn(400, generator=seeded())
    noise -= noise.mean()
    assert trials.is_clear_gain(0.2 + noise)
    assert not trials.is_clear_gain(0.03 + noise)  # within chance
    assert not trials.is_clear_gain(0.005 + noise / 1000)  # sure, but too small to pay for


def test_a_sample_has_enough_photos_of_each_class_whatever_their_names():
    def sample(prefix):
        photos = {
            LabelledPhoto(FISH, f"{prefix}{at}", f"{prefix}{at % 200}"): f"{at * 7919 % 6007}" for at in range(6000)
        }
        return trials._sample(photos)

    assert list(sample("a")) == list(sample("b"))
    labels = [photo.label for photo in sample("a").values()]
    assert (len(labels), len(set(labels))) == (640, 32)


@pytest.mark.parametrize("most_at_once", [1000, 130])
def test_shots_of_a_specimen_are_grouped_and_a_shared_pose_is_not(most_at_once, monkeypatch):
    monkeypatch.setattr(shots, "_MOST_AT_ONCE", most_at_once)
    generator, photos = seeded(), torch.arange(600)
    classes, specimens, poses = photos // 150, photos // 3, photos // 3 % 4

    def effect(keys, size):
        return size * F.normalize(torch.randn(600, 384, generator=generator))[keys]

    vectors = F.normalize(effect(classes, 1) + effect(poses, 1) + effect(specimens, 0.7) + effect(photos, 0.3))
    groups = connected(shots.shot_links(Vectors.of(vectors, torch.device("cpu")), classes, photos, photos), 600)
    assert (groups.view(-1, 3) == groups[::3, None]).all(1).float().mean() > 0.95
    assert len(groups.unique()) >= 190


def test_a_build_finds_repeated_shots_and_does_not_let_them_vouch_for_each_other(tmp_path, run):
    """The labels are arbitrary, so only another shot of the same thing could tell one."""
    things = [photo for kind in sorted(STARTER.glob("*/")) for photo in sorted(kind.iterdir())[:2]][:12]
    for number, thing in enumerate(things):
        (folder := tmp_path / "source" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        image = Image.open(thing)
        for shot, (angle, light) in enumerate([(0, 1), (25, 0.4), (-25, 1.8)]):
            ImageEnhance.Brightness(image.rotate(angle)).enhance(light).save(folder / f"{number}-{shot}.jpg")
    built = build_gallery(tmp_path / "source", tmp_path / "gallery")
    assert built.repeated_shots >= 30
    assert built.held_out > 20  # so they were not all taken for copies
    assert built.accuracy < 50
    assert "are repeated shots" in run("build", tmp_path / "source", "--out", tmp_path / "gallery")[1]
