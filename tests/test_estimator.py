"""`CorrClassifier` in scikit-learn's own tools."""

import pickle

import numpy as np
import pandas as pd
import pytest
from photos import FISH, STARTER, WINDMILL
from PIL import Image, ImageOps
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, PredefinedSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from corr_demo import CorrClassifier, CorrDemoError, Explainer, audit, evaluate

pytestmark = pytest.mark.usefixtures("tiny")

PHOTOS = [photo for label in ("fish", "windmill") for photo in sorted((STARTER / label).iterdir())[:3]]
LABELS = [photo.parent.name for photo in PHOTOS]


@pytest.fixture(scope="module")
def model():
    return CorrClassifier().fit(PHOTOS, LABELS)


@pytest.mark.parametrize("method", ["knn", "emd", "chm", "linear"])
def test_it_answers_as_a_gallery_on_disk_does(model, real_gallery, method, monkeypatch):
    monkeypatch.setattr(model, "method", method)
    expected = list(Explainer.load(real_gallery).explain_many([FISH, WINDMILL], method))
    assert list(model.explainer_.explain_many([FISH, WINDMILL], method)) == expected
    assert model.predict([FISH, WINDMILL]).tolist() == model.classes_.tolist() == ["fish", "windmill"]
    assert model.predict_proba([FISH, WINDMILL]).tolist() == [list(each.probabilities.values()) for each in expected]


def test_a_pickle_holds_no_network_and_answers_alike(model):
    assert len(stored := pickle.dumps(model)) < 3e6
    assert np.array_equal(pickle.loads(stored).predict_proba([FISH]), model.predict_proba([FISH]))


def test_its_vectors_give_the_knn_scores(model):
    [query], gallery = model.transform([FISH]), model.transform(PHOTOS)
    assert (gallery @ query).max() == pytest.approx(model.explainer_.explain(FISH, "knn").neighbors[0].score, abs=0.01)
    assert (model.transform([]).shape, model.predict([]).shape, model.predict_proba([]).shape) == (
        (0, 256),
        (0,),
        (0, 2),
    )


def test_its_explainer_is_evaluated_and_audited_and_shares_queries(model, explainer, tmp_path):
    report = evaluate([(FISH, "fish"), (WINDMILL, "fish")], model.explainer_, method="emd", out=tmp_path)
    assert report["methods"]["emd"]["top1"] == 50
    assert audit(model.explainer_).accuracy == 100
    assert model.predict([explainer.embed(WINDMILL)]) == ["windmill"]


def test_fitting_writes_and_prints_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    CorrClassifier("tiny").fit(PHOTOS, LABELS)
    assert (list(tmp_path.iterdir()), *capsys.readouterr()) == ([], "", "")


def test_labels_keep_their_type_and_their_spelling():
    arrays = np.stack([Image.open(photo).resize((64, 64)) for photo in PHOTOS])
    for labels in ([10, 10, 10, 2, 2, 2], ["a", "a", "a", "A", "A", "A"], [True] * 3 + [False] * 3):
        model = CorrClassifier("tiny", k=1).fit(arrays, labels)
        assert (model.classes_.tolist(), model.predict(arrays).tolist()) == (sorted(set(labels)), labels)
        assert model.predict_proba(arrays).argmax(1).tolist() == [1, 1, 1, 0, 0, 0]
    assert model.explainer_.nearest(arrays[4], 1) == ["False/4"]


def test_it_is_cloned_cross_validated_and_searched():
    model = CorrClassifier("tiny", "knn", k=1)
    assert is_classifier(model)
    assert clone(model.fit(PHOTOS, LABELS)).get_params() == model.get_params()
    assert not hasattr(clone(model), "explainer_")
    photos = [*PHOTOS, *(ImageOps.mirror(Image.open(photo)) for photo in PHOTOS)]
    halves = PredefinedSplit([0] * 6 + [1] * 6)
    assert cross_val_score(model, photos, LABELS * 2, cv=halves, error_score="raise").tolist() == [1, 1]
    grid = {"method": ["knn", "emd"], "k": [1, 3]}
    search = GridSearchCV(model, grid, cv=halves, scoring="neg_log_loss", error_score="raise").fit(photos, LABELS * 2)
    assert len(set(search.cv_results_["mean_test_score"])) == 4
    assert search.best_estimator_.explainer_.settings.k == search.best_params_["k"]


def test_it_is_the_first_or_the_last_step_of_a_pipeline():
    table = pd.DataFrame({"photo": PHOTOS}, index=range(10, 16))
    first = make_pipeline(CorrClassifier("tiny"), LogisticRegression())
    last = make_pipeline(FunctionTransformer(lambda rows: list(map(Image.open, rows["photo"]))), CorrClassifier("tiny"))
    assert [each.fit(table, pd.Series(LABELS)).score(table, LABELS) for each in (first, last)] == [1, 1]


def test_settings_and_groups_reach_the_gallery():
    model = CorrClassifier("tiny", k=2, n=4, boxes=3, whole_photo=0.1).fit(PHOTOS, LABELS, groups=[7, 7, 7, 1, 2, 3])
    assert vars(model.explainer_.settings).items() >= {"k": 2, "n": 4, "boxes": 3, "whole_photo": 0.1}.items()
    assert audit(model.explainer_).unchecked_classes == ("fish",)


@pytest.mark.parametrize(
    ("options", "photos", "labels", "message"),
    [
        ({}, PHOTOS, LABELS[1:], "6 photos and 5 labels"),
        ({}, PHOTOS, ["fish"] * 6, "at least 2 classes"),
        ({}, PHOTOS, [*LABELS[:5], None], "Photo 5 has no label"),
        ({}, [*PHOTOS[:5], b"text"], LABELS, "Cannot read photo 5: not a photo"),
        ({}, [*PHOTOS[:5], 7], LABELS, "photo 5: A photo must be"),
        ({}, np.zeros((6, 784)), LABELS, "784 columns"),
        ({"method": "svm"}, PHOTOS, LABELS, "Unknown method"),
        ({"k": 7}, PHOTOS, LABELS, "cannot exceed the 6"),
        ({"k": 0}, PHOTOS, LABELS, "at least 1"),
        ({"boxes": 99}, PHOTOS, LABELS, "64 cells"),
        ({"device": "gpu"}, PHOTOS, LABELS, "Unknown device 'gpu'"),
    ],
)
def test_a_mistake_is_named_and_leaves_it_unfitted(options, photos, labels, message):
    with pytest.raises(CorrDemoError, match=message):
        (model := CorrClassifier("tiny", **options)).fit(photos, labels)
    for use in (model.predict, model.predict_proba, model.transform):
        with pytest.raises(NotFittedError):
            use([FISH])
