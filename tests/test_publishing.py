import shutil
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path

import pytest
from huggingface_hub import DatasetCard, SpaceCard
from local_hub import READER
from markdown_it import MarkdownIt
from packaging.requirements import Requirement
from photos import FISH, files

from corr_demo import CorrDemoError, Explainer, build_gallery, publish

pytestmark = pytest.mark.usefixtures("tiny")
ROOT = Path(__file__).parents[1]


def test_a_gallery_goes_up_private_and_comes_back_whole(hub, gallery_copy, small_gallery, run):
    (gallery_copy / "notes.txt").write_text("not for the Hub")
    code, out, _ = run("publish", gallery_copy, "lab/fish")
    assert not code
    assert "--gallery hf://lab/fish" in out
    assert "HF_TOKEN" in out
    [data_set] = hub.repositories.values()
    assert data_set.private
    assert data_set.files.keys() - files(small_gallery).keys() == {"README.md", ".gitattributes"}
    assert files(Explainer.load("hf://lab/fish").gallery.folder) == files(small_gallery)


def test_a_dry_run_writes_exactly_what_is_uploaded(hub, small_gallery, tmp_path, run):
    assert not run("publish", small_gallery, "lab/fish", "--space", "--dry-run", tmp_path / "dry")[0]
    assert not hub.repositories
    assert "secret named HF_TOKEN" in run("publish", small_gallery, "hf://lab/fish", "--space")[1]
    for kind in ("dataset", "space"):
        repository = hub.repositories[f"{kind}s/lab/fish"]
        assert repository.private
        assert repository.files == files(tmp_path / "dry" / kind) | {".gitattributes": b""}
        assert not any(b"hf_writer" in content for content in repository.files.values())
    assert "is not empty" in run("publish", small_gallery, "lab/fish", "--dry-run", tmp_path / "dry")[0]


def test_publishing_again_replaces_the_gallery_in_one_commit_and_restarts_the_space(hub, source_copy, gallery_copy):
    publish(gallery_copy, "lab/fish", space=True, public=True)
    data_set, space = hub.repositories.values()
    assert not data_set.private
    assert not space.private
    data_set.commit(data_set.files | {"LICENSE": b"CC0"})
    commits, card = len(data_set.commits), space.files["README.md"]
    min(source_copy.glob("fish/*")).unlink()
    publish(build_gallery(source_copy, gallery_copy), "lab/fish", space=True, public=True)
    assert data_set.files.keys() == files(gallery_copy).keys() | {"README.md", ".gitattributes", "LICENSE"}
    assert b"5 photos" in data_set.files["README.md"]
    assert len(data_set.commits) == commits + 1
    assert space.files["README.md"] != card


def test_a_large_gallery_goes_up_in_whole_shards_with_its_manifest_last(hub, small_source, tmp_path, monkeypatch):
    monkeypatch.setattr("corr_demo.gallery.shards.SHARD_PHOTOS", 2)
    monkeypatch.setattr("corr_demo.publishing._FILES_A_COMMIT", 6)
    gallery, hub.commits_left = build_gallery(small_source, tmp_path / "gallery").folder, 2
    with pytest.raises(CorrDemoError, match="Not now"):
        publish(gallery, "lab/fish")
    [data_set] = hub.repositories.values()
    assert "manifest.json" not in data_set.files
    hub.commits_left = -1
    publish(gallery, "lab/fish")
    added = [after.keys() - before.keys() for before, after in pairwise(data_set.commits.values())]
    assert max(map(len, added)) <= 6
    assert "manifest.json" in added[-1]
    for names in added:
        shards = [{Path(name).stem for name in names if name.startswith(part)} for part in ("patches", "checksums")]
        assert shards[0] == shards[1]
    assert files(Explainer.load("hf://lab/fish").gallery.folder) == files(gallery)


def test_a_card_of_the_owners_own_is_kept(hub, small_gallery):
    data_set = hub.add("datasets/lab/fish", {"README.md": b"Our fish"}, private=True)
    publish(small_gallery, "lab/fish")
    assert data_set.files == files(small_gallery) | {"README.md": b"Our fish"}


def test_a_free_account_gets_zero_gpu(hub, small_gallery):
    hub.is_free_account = True
    publish(small_gallery, "lab/fish", space=True)
    assert hub.repositories["spaces/lab/fish"].settings == {"sdk": "gradio", "hardware": "zero-a10g"}


def test_a_space_that_was_made_on_the_website_is_filled(hub, small_gallery):
    space = hub.add("spaces/lab/fish", {".gitattributes": b"", "README.md": b"---\nsdk: gradio\n---"}, private=True)
    publish(small_gallery, "lab/fish", space=True)
    assert ("app.py" in space.files, len(space.commits)) == (True, 2)


@pytest.mark.parametrize(
    ("name", "content", "private", "public", "message"),
    [
        ("datasets/lab/fish", {}, False, False, "is public: add --public"),
        ("spaces/lab/fish", {}, False, False, "is public: add --public"),
        ("datasets/lab/fish", {}, True, True, "is private, and its history"),
        ("datasets/lab/fish", {"manifest.json": b"{}", "train.csv": b""}, True, False, "holds something else"),
        ("spaces/lab/fish", {"app.py": b""}, True, False, "holds something else"),
    ],
)
def test_nothing_is_exposed_or_overwritten(hub, small_gallery, name, content, private, public, message):
    existing = hub.add(name, content, private=private)
    with pytest.raises(CorrDemoError, match=message):
        publish(small_gallery, "lab/fish", space=True, public=public)
    assert (list(hub.repositories), len(existing.commits), hub.large_files) == ([name], 1, {})


@pytest.mark.parametrize(("token", "message"), [("", "hf auth login"), (READER, "no permission to write")])
@pytest.mark.usefixtures("hub")
def test_a_token_that_cannot_write_is_named(small_gallery, monkeypatch, token, message):
    monkeypatch.setenv("HF_TOKEN", token)
    with pytest.raises(CorrDemoError, match=message):
        publish(small_gallery, "lab/fish")


def test_labels_stay_text_in_the_card(source_copy, gallery_copy, tmp_path):
    shutil.move(source_copy / "fish", source_copy / "<img src=x>\n\n![a](b) | **c**")
    publish(build_gallery(source_copy, gallery_copy), "lab/2024", space=True, dry_run=tmp_path / "dry")
    card = DatasetCard.load(tmp_path / "dry/dataset/README.md")
    assert card.data.task_categories == ["image-classification"]
    assert "6 photos in 2 classes" in card.text
    assert "<td>&lt;img src=x&gt; ![a](b) | **c**</td><td>3</td>" in MarkdownIt().render(card.text)
    assert Explainer.load(tmp_path / "dry/dataset").explain(FISH).label.startswith("<img")
    space = SpaceCard.load(tmp_path / "dry/space/README.md").data
    assert (space.title, space.sdk_version, space.datasets) == ("2024", version("gradio"), ["lab/2024"])


def test_the_repository_is_itself_a_space():
    card = SpaceCard.load(ROOT / "README.md").data
    required = {
        each.name: each.specifier for each in map(Requirement, (ROOT / "requirements.txt").read_text().splitlines())
    }
    assert (card.sdk, card.app_file, card.python_version) == ("gradio", "app.py", "3.12")
    assert len(card.short_description) <= 60
    assert card.sdk_version in required["gradio"]
    assert all(each in required["torch"] for each in ("2.8.0", "2.11.0"))  # what ZeroGPU offers
    assert "spaces" not in required
