import numpy as np
import torch
import torch.nn.functional as F
from photos import FISH, STARTER, WINDMILL
from PIL import Image, ImageDraw

from corr_demo.common.bundled import MATCHER_WEIGHTS
from corr_demo.datasets.keypoints import CUB_PARTS, AnnotatedPhoto, cub_birds, pascal_pairs
from corr_demo.images.photos import open_photo
from corr_demo.models.matching.weights import load_matcher, serialise_matcher
from corr_demo.models.runtime import Runtime
from corr_demo.research.pck import pck, plain_matching
from corr_demo.research.training import BUNDLED_HEAD, Schedule, train_matcher
from corr_demo.research.training_pairs import TrainingPairs

RUNTIME = Runtime.choose()


def annotated(path, point):
    return AnnotatedPhoto(path, "thing", np.tile(point, (CUB_PARTS, 1)).astype(float))


def test_augmented_points_stay_on_their_part(tmp_path):
    picture = Image.new("RGB", (300, 200))
    ImageDraw.Draw(picture).circle((190, 70), 6, "white")
    picture.save(tmp_path / "dot.png")
    photos = [annotated(tmp_path / "dot.png", (190, 70))]
    torch.manual_seed(0)
    batch = TrainingPairs(photos, photos, RUNTIME.device).draw(objects=8, birds=8, warps=0, side=224)
    images, points = batch.pixels.flatten(0, 1).permute(0, 3, 1, 2), batch.points.flatten(0, 1)[:, None]
    brightness = F.grid_sample(images, points, align_corners=False)[:, 0, 0].unflatten(0, (2, -1))
    assert batch.visible.sum() > 100
    assert (brightness[:, batch.visible] > 100).all()


def test_training_moves_the_hough_kernels_and_the_file_loads(tmp_path):
    photos = [annotated(FISH, (200, 150)), annotated(WINDMILL, (150, 250))]
    schedule = Schedule(steps=3, object_pairs=1, bird_pairs=1, warp_pairs=1)
    trained = train_matcher(TrainingPairs(photos, photos, RUNTIME.device), BUNDLED_HEAD, schedule, RUNTIME)
    for layer in (trained.head.vote6d, trained.head.vote4d):
        assert layer.weight.count_nonzero() > 50
    (tmp_path / "matcher.safetensors").write_bytes(serialise_matcher(trained))
    loaded, photo = load_matcher(tmp_path / "matcher.safetensors", RUNTIME), open_photo(FISH)
    np.testing.assert_allclose(
        loaded.transfer(photo, photo, [(200, 150)]), trained.transfer(photo, photo, [(200, 150)]), atol=1
    )


def test_the_bundled_weights_are_small_and_their_kernels_vote():
    assert MATCHER_WEIGHTS.stat().st_size < 10e6
    head = load_matcher(MATCHER_WEIGHTS, RUNTIME).head
    for layer in (head.vote6d, head.vote4d):
        taps = layer.kernel().abs()
        assert taps.max() < 0.5 * taps.sum()


def test_the_bundled_matcher_follows_a_warp_of_things_it_was_not_trained_on(tmp_path):
    pairs = []
    for number, label in enumerate(["fish", "hammer", "monument", "solar_collector", "tape_measure", "windmill"] * 2):
        path = sorted((STARTER / label).iterdir())[number // 6]
        image = Image.open(path)
        angle, shift = (-1) ** number * 0.25, np.multiply(image.size, 0.08)
        linear = 0.8 * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        centre = np.divide(image.size, 2)
        matrix = np.column_stack([linear, centre + shift - linear @ centre])
        image.transform(image.size, Image.Transform.AFFINE, matrix.ravel()).save(tmp_path / f"{number}.png")
        landed = np.random.default_rng(number).uniform(0.25, 0.65, (20, 2)) * image.size
        source = AnnotatedPhoto(path, label, landed @ linear.T + matrix[:, 2])
        pairs.append((source, AnnotatedPhoto(tmp_path / f"{number}.png", label, landed)))
    bundled = pck(load_matcher(MATCHER_WEIGHTS, RUNTIME).transfer, pairs)
    assert bundled[0.05] >= max(90, pck(plain_matching(RUNTIME), pairs)[0.05])


def test_training_photos_are_not_validation_or_test_photos(data):
    train, val = (
        {photo.path for pair in pascal_pairs(data / "PF-PASCAL", split) for photo in pair} for split in ("train", "val")
    )
    assert train.isdisjoint(val)
    assert len(cub_birds(data / "CUB_200_2011", ["train"])) == 5994


def test_the_bundled_matcher_beats_plain_matching(data):
    pairs = pascal_pairs(data / "PF-PASCAL", "val")[::10]
    bundled = pck(load_matcher(MATCHER_WEIGHTS, RUNTIME).transfer, pairs)[0.1]
    assert bundled >= max(78, pck(plain_matching(RUNTIME), pairs)[0.1] + 5)
