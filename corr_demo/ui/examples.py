"""The photos that a visitor can try without having one."""

from collections.abc import Callable, Mapping
from functools import cache, cached_property, partial
from itertools import islice
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from corr_demo.classify.groups import DuplicateGroups, least_copy_cosine
from corr_demo.common.bundled import EXAMPLES
from corr_demo.common.numbering import grouped, in_turn
from corr_demo.datasets.credits import credit_rows, credits_by_photo
from corr_demo.datasets.sources import CREDITS_FILE
from corr_demo.errors import CorrDemoError
from corr_demo.explainer import Explainer
from corr_demo.gallery.gallery import Gallery
from corr_demo.images.photos import Photo, open_photo
from corr_demo.queries import Query
from corr_demo.render.layout import Credits
from corr_demo.ui.visit import Visit
from corr_demo.ui.workers import NETWORKS, BusyError

_EXAMPLES = 8
_SEARCHED_WHOLE, _NEAREST = 2000, 250  # in a larger gallery, only an example's nearest photos can be its other shots

Size = tuple[int, int]
Embed = Callable[[bytes, Size | None], Query]
"""Takes what `example_photo` does."""


class Example(NamedTuple):
    label: str
    jpeg: bytes


class Examples:
    """The starter has examples that it has never seen. Any other gallery offers its own photos."""

    def __init__(self, explainer: Explainer, embed: Embed, *, are_unseen: bool) -> None:
        self._explainer, self._gallery, self._embed, self.are_unseen = explainer, explainer.gallery, embed, are_unseen
        self.credit_rows = credit_rows((EXAMPLES / CREDITS_FILE).read_text("utf-8-sig")) if self.are_unseen else []
        self.offered: Mapping[str, Example] = _bundled() if self.are_unseen else _own(self._gallery)
        self._duplicates = cache(lambda name: NETWORKS(self._duplicates_of, name))
        self.visit = cache(partial(self.visit_with, explainer, has_gallery=True))

    @cached_property
    def opening(self) -> str:
        """The example that the page opens with: the first that is answered rightly, if any is."""
        for name, example in self.offered.items():
            try:
                result = self.visit(name).result("emd", (), self._explainer.settings)
            except BusyError:
                raise
            except CorrDemoError:  # the gallery holds nothing but its copies
                continue
            if result.label == example.label and not result.unfamiliar:
                return name
        return next(iter(self.offered))

    @cached_property
    def credits(self) -> Credits:
        """Those of the examples, and of all the gallery's photos."""
        return self._explainer.credits | credits_by_photo(self.credit_rows, self.offered)

    def has(self, name: str) -> bool:
        return name in self.offered or name in self._gallery.numbers

    def photo(self, name: str) -> Photo:
        """Return an example, or any photo of the gallery."""
        return example_photo(*self._copy_of(name))

    def visit_with(self, other: Explainer, name: str, *, has_gallery: bool) -> Visit:
        """Answer an example by another explainer. If that `has_gallery`, its own photos come after the gallery's."""
        if has_gallery and not self.are_unseen:
            duplicates = self._duplicates(name)
            other = other.among(~F.pad(duplicates, (0, other.photos - len(duplicates))))
        return Visit(other, self._embed(*self._copy_of(name)))

    def _copy_of(self, name: str) -> tuple[bytes, Size | None]:
        if self.are_unseen and name in self.offered:
            return self.offered[name].jpeg, None
        photos, number = self._gallery.photos, self._gallery.numbers[name]
        return photos.jpeg(number), photos.frame(number).size

    def _duplicates_of(self, name: str) -> Tensor:
        """Mark a photo, its copies in any class, and the rest of its group or its repeated shots."""
        embeddings, photo = self._gallery.embeddings, self._gallery.numbers[name]
        near, groups = self._groups
        marked = torch.zeros(len(self._gallery), dtype=torch.bool)
        copies = (embeddings[near] @ embeddings[torch.tensor(photo)]).cpu() >= self._least_copy_cosine
        marked[near[copies | (groups == groups[near == photo])]] = True
        if given := self._gallery.index.groups:
            marked |= torch.tensor(given) == given[photo]
        return marked

    @cached_property
    def _least_copy_cosine(self) -> float:
        return least_copy_cosine(self._gallery.embeddings)

    @cached_property
    def _groups(self) -> tuple[Tensor, Tensor]:
        """Some photos, the examples among them, and the group of each."""
        gallery, near = self._gallery, torch.arange(len(self._gallery))
        if len(gallery) > _SEARCHED_WHOLE:
            own = torch.tensor([gallery.numbers[name] for name in self.offered])
            near = torch.cat([own, gallery.embeddings.nearest(gallery.embeddings[own], _NEAREST)[1].flatten()]).unique()
        return near, DuplicateGroups.find(gallery.subset(near)).groups


@cache
def _bundled() -> dict[str, Example]:
    paths = sorted(EXAMPLES.glob("*/*.jpg"))
    return {path.relative_to(EXAMPLES).as_posix(): Example(path.parent.name, path.read_bytes()) for path in paths}


def _own(gallery: Gallery) -> dict[str, Example]:
    """Take photos from the classes in turn. They go by their hashes, so an edit changes the choice little.

    A class's only photo could not be answered rightly.
    """
    index, hashes = gallery.index, gallery.photos.hashes
    shuffled = sorted(range(len(gallery)), key=lambda photo: hashes[index.rows[photo]])
    classes = list(grouped(shuffled, index.labels.__getitem__).values())
    photos = islice(in_turn([each for each in classes if len(each) > 1] or classes), _EXAMPLES)
    return {index.sources[photo]: Example(index.labels[photo], gallery.photos.jpeg(photo)) for photo in photos}


def example_photo(jpeg: bytes, size: Size | None) -> Photo:
    """Open a bundled photo, or else the display copy of a gallery photo of that `size`."""
    return Photo.from_copy(jpeg, size) if size else open_photo(jpeg)
