import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from photos import FISH, WINDMILL
from PIL import Image

from corr_demo import Explainer, build_gallery, evaluate
from corr_demo.datasets.keypoints import CUB_PARTS, AnnotatedPhoto
from corr_demo.datasets.sources import list_photos
from corr_demo.evaluation.analyses import calibration_error
from corr_demo.evaluation.parts import same_parts
from corr_demo.images.photos import Photo
from corr_demo.research.faithfulness import blanking_drops
from corr_demo.research.pck import matcher_pck
from corr_demo.research.stamps import stamped
from corr_demo.research.two_birds import focus_accuracy

LEFT_EYE, RIGHT_EYE, TAIL = 6, 10, 13


def test_calibration_error_is_taken_bin_by_bin():
    assert calibration_error([0.5, 0.5, 1.0, 1.0], [True, False, True, True]) == 0
    assert calibration_error([0.25, 0.75], [True, False]) == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("part", "offset", "same"),
    [(LEFT_EYE, 0, True), (RIGHT_EYE, 0.06, True), (LEFT_EYE, 0.07, False), (TAIL, 0, False)],
)
def test_a_part_must_be_near_both_centres(explainer, part, offset, same):
    def bird(box, part, shift):
        points = np.full((CUB_PARTS, 2), np.nan)
        points[part] = np.reshape(box, (2, 2)).mean(0) + shift
        return AnnotatedPhoto(FISH, "fish", points)

    result = explainer.explain(FISH)
    neighbor = replace(result.neighbors[0], pairs=result.neighbors[0].pairs[:1])
    birds = {
        "query": bird(neighbor.pairs[0].query_box, LEFT_EYE, 0),
        neighbor.source: bird(neighbor.pairs[0].neighbor_box, part, offset * min(neighbor.size)),
    }
    assert same_parts(replace(result, neighbors=(neighbor,)), "query", birds) == [same]


def test_the_measures_on_a_few_species_of_cub(data, tmp_path):
    whole, cub = data / "CUB_200_2011", tmp_path / "cub"
    cub.mkdir()
    for name in ("images", "parts", "bounding_boxes.txt"):
        (cub / name).symlink_to(whole / name)
    tables = {name: (whole / name).read_text().splitlines() for name in ("images.txt", "train_test_split.txt")}
    ids = {line.split()[0] for line in tables["images.txt"] if "Kingfisher/" in line}
    for name, lines in tables.items():
        (cub / name).write_text("\n".join(line for line in lines if line.split()[0] in ids))
    assert len({photo.label for photo in list_photos(cub, "test")}) == 5

    explainer = Explainer.load(build_gallery(cub, tmp_path / "gallery", frame="subject", layers="last", resolution=224))
    figures = evaluate(cub, explainer, method="emd")["methods"]["emd"]
    assert min(figures["top1"], figures["top1_boxes_alone"]) >= 85
    assert figures["same_part"] >= 45
    untouched, without_boxes, without_others = blanking_drops(cub, explainer, "emd", 10).values()
    assert without_boxes < min(untouched, without_others)
    plain, bundled = (scores[0.1] for scores in matcher_pck(cub, None, str(tmp_path / "gallery")).values())
    assert bundled > plain
    unfocused, *focused = focus_accuracy(cub, explainer, "emd", 5).values()
    assert unfocused.birds <= 50
    assert min(each.birds for each in focused) >= 70


@pytest.mark.usefixtures("tiny")
def test_a_survey_prints_a_column_for_each_set(small_source, tmp_path, run):
    for name in ("first", "second"):
        shutil.copytree(small_source, tmp_path / name / "train")
    for photo in (FISH, WINDMILL):
        for name in ("first", "second"):
            (folder := tmp_path / name / "test" / photo.parent.name).mkdir(parents=True)
            shutil.copy(photo, folder / f"{name}.jpg")
        (tmp_path / "masks" / photo.parent.name).mkdir(parents=True)
    Image.new("L", (8, 8), "white").save(tmp_path / "masks" / "fish" / "first.png")
    Image.new("L", (8, 8), "black").save(tmp_path / "masks" / "windmill" / "first.png")
    asked = ["survey", tmp_path / "first", tmp_path / "second", "--out", tmp_path / "out", "--method", "knn,emd"]
    table = run(*asked, "--masks", tmp_path / "masks")[1].splitlines()
    assert table[0] == "|  | first | second |"
    assert {"| Tested | 2 | 2 |", "| First box on mask | 100.0 |  |"} < set(table)
    rows = json.loads(run(*asked, "--stamp", "--json")[1])
    gallery = tmp_path / "out" / "first" / "gallery"
    assert rows["first"]["EMD"] == evaluate(tmp_path / "first", gallery, method="emd")["methods"]["emd"]["top1"]
    assert rows["first"]["Changed by stamp"] in (0, 1)
    shutil.copytree(gallery, theirs := tmp_path / "kept" / "first" / "stamped")
    assert (
        "would remove" in run("survey", tmp_path / "first", "--out", tmp_path / "kept", "--method", "knn", "--stamp")[0]
    )
    assert (theirs / "manifest.json").read_text() == (gallery / "manifest.json").read_text()
    assert json.loads(run(*asked, "--stamp", "--json")[1]) == rows
    assert "same name" in run("survey", tmp_path / "first", tmp_path / "first", "--out", tmp_path / "out")[0]


def test_a_stamp_lies_in_the_box_that_is_given_for_it():
    image, box = stamped(Photo(Image.new("RGB", (200, 100)), (400, 200)), "seed")
    assert [2 * edge for edge in image.getbbox()] == pytest.approx(box, abs=3)
