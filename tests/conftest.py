import os
import shutil
from pathlib import Path

import pytest
from photos import STARTER

from corr_demo import Explainer, build_gallery


@pytest.fixture(scope="session")
def explainer():
    return Explainer.load()


@pytest.fixture(scope="session")
def paper(tmp_path_factory):
    """The starter's photos under the paper's recipe."""
    return Explainer.load(build_gallery(STARTER, tmp_path_factory.mktemp("paper"), recipe="paper"))


@pytest.fixture(params=["explainer", "paper"])
def any_explainer(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def small_source(tmp_path_factory):
    """Three photos each of two classes. Copy it before changing it."""
    source = tmp_path_factory.mktemp("source")
    for label in ("fish", "windmill"):
        (source / label).mkdir()
        for photo in sorted((STARTER / label).iterdir())[:3]:
            shutil.copy(photo, source / label)
    return source


@pytest.fixture(scope="session")
def small_gallery(small_source, tmp_path_factory):
    return build_gallery(small_source, tmp_path_factory.mktemp("gallery")).folder


@pytest.fixture
def source_copy(small_source, tmp_path):
    return shutil.copytree(small_source, tmp_path / "source")


@pytest.fixture
def gallery_copy(small_gallery, tmp_path):
    return shutil.copytree(small_gallery, tmp_path / "gallery")


@pytest.fixture(scope="session")
def data():
    if "CORR_DEMO_DATA" not in os.environ:
        pytest.skip("set CORR_DEMO_DATA to a folder that holds CUB_200_2011, PF-PASCAL and imagewoof")
    return Path(os.environ["CORR_DEMO_DATA"])


@pytest.fixture
def float32(monkeypatch):
    monkeypatch.setenv("CORR_DEMO_PRECISION", "float32")
