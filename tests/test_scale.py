"""Compressed search, and galleries that leave out their patch features."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from photos import FISH, STARTER, WINDMILL, files
from PIL import Image

from corr_demo import CorrDemoError, Explainer, audit, build_gallery, publish
from corr_demo.building import build
from corr_demo.classify.classifier import Classifier
from corr_demo.classify.groups import connected, copy_links
from corr_demo.classify.methods import METHODS
from corr_demo.common.bundled import EXAMPLES
from corr_demo.gallery import compression, store, vectors
from corr_demo.gallery.cache import FeatureCache
from corr_demo.gallery.vectors import Vectors
from corr_demo.models.encoders import SubjectEncoder

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def clustered():
    """6,000 unit vectors around 60 centres, and 20 queries."""
    generator = torch.Generator().manual_seed(0)
    centres, noise = (torch.randn(count, 600, generator=generator) for count in (60, 6020))
    values = F.normalize((centres[torch.arange(6020) % 60] + noise) / torch.arange(1, 601).sqrt())
    return values[:6000], values[6000:]


@pytest.fixture
def indexed(clustered, tmp_path, monkeypatch):
    monkeypatch.setattr(compression, "_LIST_PHOTOS", 100)
    monkeypatch.setattr(compression, "_PROBED_LISTS", 6)
    (path := tmp_path / "índex").write_bytes(compression.compress(Vectors.of(clustered[0], CPU)))
    assert path.stat().st_size < clustered[0].nbytes / 2.5
    return Vectors.of(clustered[0], CPU, hold=False, index=compression.CompressedIndex(path))


def test_a_compressed_search_finds_the_nearest_with_their_exact_cosines(clustered, indexed):
    values, queries = clustered
    cosines, photos = indexed.nearest(queries, 50)
    exact = queries @ values.T
    torch.testing.assert_close(cosines, exact.gather(1, photos))
    assert (cosines >= exact.topk(50).values[:, -1:] - 1e-6).float().mean() >= 0.98


@pytest.mark.parametrize(("count", "every"), [(3000, 1), (6, 1000), (50, 7)])
def test_it_looks_further_where_the_nearest_lists_hold_too_few(clustered, indexed, count, every):
    values, queries = clustered
    among = torch.arange(6000) % every == 0
    cosines, photos = indexed.nearest(queries[:2], count, among if every > 1 else None)
    assert among[photos].all()
    torch.testing.assert_close(cosines, (queries[:2] @ values[among].T).topk(count).values)


@pytest.mark.parametrize("among", [None, torch.arange(6000) % 3 == 0])
def test_vectors_that_are_not_held_are_searched_exactly(clustered, among):
    values, queries = clustered
    held, read = (Vectors.of(values, CPU, hold=hold).nearest(queries, 50, among) for hold in (True, False))
    torch.testing.assert_close(held[0], read[0])
    assert torch.equal(held[1].sort().values, read[1].sort().values)


@pytest.mark.parametrize("compared_whole", [6000, 100])
def test_copies_are_joined_across_blocks(clustered, compared_whole, monkeypatch):
    monkeypatch.setattr("corr_demo.classify.groups._COMPARED_WHOLE", compared_whole)
    values = clustered[0].clone()
    values[[2500, 5999]], values[4001] = values[7].clone(), values[4000].clone()
    groups = connected(copy_links(Vectors.of(values, CPU, hold=False), torch.arange(6000), 0.999), 6000)
    assert groups[7] == groups[2500] == groups[5999] != groups[4000] == groups[4001]
    assert len(groups.unique()) == 5997


def rebuilt(explainer, folder, **options):
    shutil.copytree(explainer.gallery.folder, folder, dirs_exist_ok=True)
    return Explainer.load(build_gallery(STARTER, folder, recipe=explainer.recipe.name, **options))


def test_a_compressed_gallery_answers_as_an_exact_one(any_explainer, tmp_path):
    compressed = rebuilt(any_explainer, tmp_path / "compressed", compress=True)
    manifest = shutil.copytree(compressed.gallery.folder, tmp_path / "exact") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"searches": {}}))
    exact = Explainer.load(manifest.parent)
    assert not exact.gallery.manifest.searches
    assert len(compressed.gallery.manifest.searches) == 1 + any_explainer.recipe.finds_subject
    for photo in (FISH, Image.new("RGB", (300, 200), "white")):
        ours, theirs = (each.why_not(photo, each.explain(photo), "hammer") for each in (compressed, exact))
        assert (ours.label, ours.unfamiliar, ours.candidates) == (theirs.label, photo != FISH, theirs.candidates)
        assert ours.confidence == pytest.approx(theirs.confidence, abs=1e-4)
        assert [each.source for each in ours.rival.neighbors] == [each.source for each in theirs.rival.neighbors]


def test_a_gallery_without_patches_answers_as_one_with_them(any_explainer, tmp_path):
    lean = rebuilt(any_explainer, tmp_path, patches=False)
    assert sum(path.stat().st_size for path in tmp_path.glob("[dp][ea]*/*")) < 5000 * len(lean.gallery)
    # A fit differs a little between machines, so the best neighbours are compared under the same one.
    fitted = any_explainer.classifier.fitted
    fitted = replace(
        fitted, scorer=lean.recipe.scorer.prepare(fitted.scorer, lean.gallery.photos, fitted.scorer.get("classes"))
    )
    same_fit = Explainer(Classifier(lean.recipe, lean.gallery, fitted))
    query = lean.embed(EXAMPLES / "monument" / "monument_01.jpg")  # whose best neighbour is clearly the best
    few = any_explainer.settings.replace(n=10, k=5)
    for method in METHODS:
        ours, alike, theirs = (each.explain(query, method, settings=few) for each in (lean, same_fit, any_explainer))
        assert (ours.label, alike.neighbors[0].source) == (theirs.label, theirs.neighbors[0].source)
        assert ours.neighbors[0].score == pytest.approx(theirs.neighbors[0].score, rel=0.15)
        assert len(ours.neighbors[0].pairs) == len(theirs.neighbors[0].pairs)
    assert lean.explain(WINDMILL, focus=[(100, 150)], settings=few).neighbors[0].pairs


def watch_close_looks(monkeypatch):
    seen, encode_frames = [], SubjectEncoder.encode_frames
    monkeypatch.setattr(
        SubjectEncoder,
        "encode_frames",
        lambda self, photos, *rest: seen.extend(photos) or encode_frames(self, photos, *rest),
    )
    return seen


def test_patches_are_computed_once_while_they_stay_in_a_bounded_cache(small_source, gallery_copy, monkeypatch):
    build_gallery(small_source, gallery_copy, patches=False)
    monkeypatch.setattr(store, "_FEW_CACHED", 3)
    explainer = Explainer.load(gallery_copy, "cpu")
    fish, windmill = map(explainer.embed, (FISH, WINDMILL))
    seen, counts = watch_close_looks(monkeypatch), []
    for query, method in ((fish, "knn"), (fish, "emd"), (fish, "chm"), (windmill, "emd"), (fish, "emd")):
        explainer.explain(query, method, settings=explainer.settings.replace(n=3, k=3))
        counts.append(len(seen))
    assert counts == [0, 3, 3, 6, 9]


def test_an_audit_computes_each_photo_once_however_small_the_gallerys_cache(small_source, gallery_copy, monkeypatch):
    build_gallery(small_source, gallery_copy, patches=False)
    monkeypatch.setattr(store, "_FEW_CACHED", 1)
    seen = watch_close_looks(monkeypatch)
    assert (audit(gallery_copy).held_out, len(seen)) == (6, 6)


def test_the_cache_serves_threads_that_ask_for_more_than_it_holds():
    cache = FeatureCache(lambda key, rows: ({key: torch.tensor(row)} for row in rows), 5, lambda: 10**9)
    asked = [[start, *range(start, start + 9)] for start in range(200)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda rows: torch.stack(cache.get("patches", rows)).tolist(), asked)) == asked


@pytest.mark.usefixtures("tiny")
def test_a_rebuild_keeps_both_choices_until_it_is_told_otherwise(source_copy, gallery_copy, embedded, run):
    _, out, _ = run("build", source_copy, "--out", gallery_copy, "--compress", "--no-patches")
    assert "compressed search; patch features on demand; embedded 0 new" in out
    shutil.copy(FISH, source_copy / "fish")
    built = build_gallery(source_copy, gallery_copy)
    assert (built.compressed, built.patches, len(embedded)) == (True, False, 1)
    assert Explainer.load(built).explain(FISH).neighbors[0].source == "fish/fish_01.jpg"
    built = build_gallery(source_copy, gallery_copy, compress=False, patches=True)
    assert (built.embedded, list(gallery_copy.glob("search/*"))) == (7, [])
    assert len(list(gallery_copy.glob("*/*.safetensors"))) == 7


@pytest.mark.usefixtures("tiny")
def test_a_large_gallery_is_compressed_and_fitted_without_being_held(
    small_source, small_gallery, gallery_copy, monkeypatch
):
    for module in (build, vectors):
        monkeypatch.setattr(module, "SMALL_GALLERY", 2)
    monkeypatch.setattr(vectors, "BLOCK", 2)
    assert build_gallery(small_source, gallery_copy).compressed
    ours, theirs = (Explainer.load(each) for each in (gallery_copy, small_gallery))
    assert ours.classifier.fitted.limits == pytest.approx(theirs.classifier.fitted.limits)
    assert ours.explain(FISH).confidence == pytest.approx(theirs.explain(FISH).confidence, abs=1e-3)


@pytest.mark.usefixtures("tiny")
def test_the_index_is_published_and_its_damage_is_named(small_source, gallery_copy, tmp_path):
    build_gallery(small_source, gallery_copy, compress=True, patches=False)
    uploaded = publish(gallery_copy, "lab/fish", dry_run=tmp_path / "dry")["dataset"]
    assert files(tmp_path / "dry" / "dataset").items() > files(gallery_copy).items()
    assert Explainer.load(uploaded).explain(FISH, "chm").label == "fish"
    next(gallery_copy.glob("search/*")).write_bytes(b"IxPT")
    with pytest.raises(CorrDemoError, match=r"damaged: search.* has been changed"):
        Explainer.load(gallery_copy)


def test_an_exact_gallery_never_imports_faiss(small_source, gallery_copy):
    program = (
        "import sys, corr_demo; built = corr_demo.build_gallery(*sys.argv[1:3]); "
        "corr_demo.Explainer.load(built).explain(sys.argv[3]); assert 'faiss' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, small_source, gallery_copy, FISH], check=True)
