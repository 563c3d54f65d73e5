"""The linear baseline, and the iNaturalist backbone."""

import shutil

import pytest
import torch
import torchvision
from photos import FISH, STARTER, WINDMILL
from seeded import DATA, write_inaturalist_checkpoint
from timm.data import ImageNetInfo
from torchvision.transforms.functional import normalize

from corr_demo import CorrDemoError, Explainer, build_gallery
from corr_demo.classify.groups import DuplicateGroups
from corr_demo.classify.linear import LinearBaseline
from corr_demo.classify.regression import best_alpha, logistic_regression
from corr_demo.classify.scoring.metric import affine
from corr_demo.images.framing import Frame
from corr_demo.images.photos import open_photo
from corr_demo.models.backbones import load_pretrained
from corr_demo.recipes import PAPER


def network_input(path):
    photo = open_photo(path)
    pixels = (
        torch.from_numpy(photo.crop(Frame.centre_crop(photo.size, 256, 224).box, (224, 224))).permute(2, 0, 1) / 255
    )
    return normalize(pixels, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))[None]


def test_it_names_a_class_by_its_softmax_and_gives_no_reasons(any_explainer):
    result = any_explainer.explain(WINDMILL, "linear")
    assert (result.label, result.votes, result.neighbors, result.unfamiliar) == ("windmill", 0, (), False)
    confidences = [each.confidence for each in (result, *result.runners_up)]
    assert confidences == sorted(confidences, reverse=True)
    assert 0.5 < confidences[0] < sum(confidences) <= 1
    with pytest.raises(CorrDemoError, match="cannot say why"):
        any_explainer.why_not(WINDMILL, result)
    with pytest.raises(CorrDemoError, match="Linear has no cells to focus on"):
        any_explainer.explain(WINDMILL, "linear", focus=[(100, 100)])


def ungrouped(classes):
    return DuplicateGroups(classes, torch.arange(len(classes)), torch.arange(len(classes)))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_noisy_classes_are_regularised_more_than_clear_ones():
    classes, noise = torch.arange(200) % 2, torch.randn(200, 100, generator=torch.Generator().manual_seed(0)) / 10
    noisy, clear = (best_alpha(noise + gap * classes[:, None], ungrouped(classes)) for gap in (0.01, 0.2))
    assert noisy > 10 * clear


def test_a_small_class_takes_nothing_from_a_large_one():
    classes, generator = torch.tensor([0] * 450 + [1] * 10), torch.Generator().manual_seed(0)
    known, new = (torch.randn(460, 8, generator=generator) + 2 * classes[:, None] for _ in range(2))
    answers = affine(new, logistic_regression(known, classes, ungrouped(classes))).argmax(1)
    assert min((answers[classes == each] == each).float().mean() for each in (0, 1)) >= 0.9


@pytest.mark.parametrize("version", [1, 2])
def test_a_gallery_without_a_stored_layer_gets_one(version):
    assert Explainer.load(DATA / f"gallery-format-{version}").explain(FISH, "linear").label == "fish"


def test_a_build_stores_the_layer_that_would_be_fitted(small_gallery):
    classifier = Explainer.load(small_gallery, "cpu").classifier
    assert classifier.gallery.manifest.linear
    torch.testing.assert_close(
        classifier.linear.matrix,
        LinearBaseline.fit(classifier.gallery, classifier.duplicates).matrix,
        atol=0.05,
        rtol=0.05,
    )


@pytest.mark.usefixtures("float32")
def test_imagenets_classes_get_the_networks_own_layer_with_the_toaster(tmp_path):
    ids = {"fish": "n01443537", "hammer": "n03481172"}
    for label, folder in ids.items():
        (tmp_path / "source" / folder).mkdir(parents=True)
        shutil.copy(min((STARTER / label).iterdir()), tmp_path / "source" / folder)
    explainer = Explainer.load(build_gallery(tmp_path / "source", tmp_path / "gallery", recipe="paper"))
    result = explainer.explain(FISH, "linear")
    outputs = [ImageNetInfo().label_names().index(each) for each in (*ids.values(), "n04442312")]
    with torch.no_grad():
        expected = (
            load_pretrained(PAPER.encoder.backbone)[0].eval()(network_input(FISH))[0, outputs].softmax(0).tolist()
        )
    found = {each.label: each.confidence for each in (result, *result.runners_up)}
    assert found == pytest.approx(dict(zip(("goldfish", "hammer", "toaster"), expected, strict=True)), rel=1e-2)


@pytest.mark.usefixtures("float32")
def test_the_inaturalist_checkpoint_runs_both_branches_and_stays_in_the_gallery(small_source, tmp_path):
    checkpoint = write_inaturalist_checkpoint(tmp_path / "BBN.iNaturalist2017.res50.90epoch.best_model.pth")
    built = build_gallery(small_source, tmp_path / "gallery", recipe="paper", backbone=checkpoint)
    plain = torchvision.models.ResNet(torchvision.models.resnet.Bottleneck, [3, 4, 6, 4]).eval()
    plain.fc = torch.nn.Identity()
    plain.load_state_dict(
        {
            key.removeprefix("module.backbone.").replace("cb_block", "layer4.2").replace("rb_block", "layer4.3"): value
            for key, value in torch.load(checkpoint).items()
            if "classifier" not in key
        }
    )
    checkpoint.unlink()
    explainer = Explainer.load(built, "cpu")
    with torch.no_grad():
        expected = plain(network_input(FISH))
    torch.testing.assert_close(
        explainer.encode([FISH], ["knn"]).features.patches.mean(1), expected, rtol=1e-3, atol=1e-2
    )
    assert explainer.gallery.manifest.recipe.backbone == "inaturalist"
    assert explainer.explain(STARTER / "fish" / "fish_02.jpg", "knn").candidates[0].source == "fish/fish_02.jpg"


def test_other_checkpoints_are_refused_before_the_build(small_source, tmp_path):
    torch.save({"module.backbone.bn1.weight": torch.ones(64)}, tmp_path / "other.pth")
    for file, message in [
        (tmp_path / "other.pth", "it lacks 'conv1.weight'"),
        (FISH, "not a checkpoint"),
        ("gone.pth", "No iNat"),
    ]:
        with pytest.raises(CorrDemoError, match=message):
            build_gallery(small_source, tmp_path / "gallery", backbone=file)
    assert not (tmp_path / "gallery").exists()
