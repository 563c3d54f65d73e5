"""Find the photos of a class that were taken within moments of each other, by their capture times."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from corr_demo.common.numbering import number_by_appearance
from corr_demo.datasets.photos import LabelledPhoto
from corr_demo.images.photos import capture_time

_LONGEST_PAUSE = 30  # seconds
_MOST_PHOTOS = 20


def find_bursts(photos: Sequence[LabelledPhoto]) -> list[int] | None:
    """Give the photos of each burst one number, or return None if there is no burst. The times are not kept."""
    classes, bursts = defaultdict(list), list(range(len(photos)))
    for place, photo in enumerate(photos):
        classes[photo.label].append((capture_time(photo.path), place))
    for members in classes.values():
        timed = sorted((time, place) for time, place in members if time is not None)
        for burst in _bursts(timed, min(len(members) // 2, _MOST_PHOTOS)):
            for _, place in burst:
                bursts[place] = burst[0][1]
    return number_by_appearance(bursts).tolist() if len(set(bursts)) < len(photos) else None


def _bursts(timed: list[tuple[float, int]], most: int) -> Iterator[list[tuple[float, int]]]:
    """Cut the photos at their longest pauses, until each run is short enough to show a single specimen.

    Evenly spaced photos, as from a production line or a stopped clock, fall apart altogether.
    """
    runs = [timed]
    while runs:
        run = runs.pop()
        pauses = [later - earlier for (earlier, _), (later, _) in pairwise(run)]
        longest = max(pauses, default=0)
        if len(run) < 2 or (len(run) <= most and longest <= _LONGEST_PAUSE):
            yield run
        else:
            cuts = [at for at, pause in enumerate(pauses, 1) if pause == longest or pause > _LONGEST_PAUSE]
            runs += (run[start:end] for start, end in pairwise([0, *cuts, len(run)]))
