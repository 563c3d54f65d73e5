"""The steps that `evaluate` and `sweep` share, from reading the test set to writing the table of results."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from corr_demo.classify.settings import Settings
from corr_demo.common.outputs import check_output
from corr_demo.datasets.keypoints import cub_birds, has_parts
from corr_demo.datasets.names import as_shown
from corr_demo.datasets.sources import SourceLike, name_of
from corr_demo.datasets.truth import GroundTruth
from corr_demo.errors import CorrDemoError
from corr_demo.evaluation.corruptions import Corruption
from corr_demo.evaluation.figures import Figures
from corr_demo.evaluation.runs import Run, claim_folder
from corr_demo.evaluation.table import Results, write_results
from corr_demo.evaluation.variants import Variant
from corr_demo.explainer import Explainer

PathLike = str | os.PathLike[str]


class Experiment:
    """A test set and a gallery to classify it with. Results go to `name`.csv, and `report` is the report's file."""

    def __init__(
        self,
        name: str,
        report: str,
        source: SourceLike,
        gallery: PathLike | Explainer | None,
        *,
        limit: int | None = None,
        settings: Settings | None = None,
        out: PathLike | None = None,
        labels: PathLike | None = None,
        tested_classes: bool = False,
        without_duplicates: bool = False,
        noise: int = 0,
        blur: int = 0,
    ) -> None:
        corruption, folder = Corruption(noise, blur), Path(name_of(source)).expanduser()
        explainer = gallery if isinstance(gallery, Explainer) else Explainer.load(gallery)
        self.tests = GroundTruth.of(source, explainer.gallery, limit=limit, labels=labels)
        self.explainer = explainer.only(self.tests.classes) if tested_classes else explainer
        self.settings = settings or explainer.settings
        if tested_classes and self.settings.n > (photos := self.explainer.photos):
            self.settings = self.settings.replace(n=photos, k=min(self.settings.k, photos))
        self.out = claim_folder(Path(out).expanduser()) if out else None
        self.report = self.out / report if self.out else None
        if self.out:
            check_output(self.out / f"{name}.csv", "results")
            check_output(self.out / report, "report")
        self.run = Run(self.explainer, name, self.out, corruption, cub_birds(folder) if has_parts(folder) else {})
        self._source, self._without_duplicates = name_of(source), without_duplicates

    def results(self, variants: Sequence[Variant]) -> tuple[Results, Figures]:
        """Return the table, and a description of what ran on which photos."""
        results = self.run.results(self.tests.truths, variants)
        rows, has_chm = results[variants[0].name], any(each.method == "chm" for each in variants)
        duplicates = [{"image": row.image, "duplicate_of": row.duplicate_of} for row in rows if row.duplicate_of]
        if not rows:
            raise CorrDemoError(f"No readable photos in {self._source}")
        answered = {row.image for row in rows}
        if self._without_duplicates:
            if len(duplicates) == len(rows):
                raise CorrDemoError(f"Every photo of {self._source} is a duplicate of one in the gallery")
            results = {name: [row for row in some if not row.duplicate_of] for name, some in results.items()}
        if self.out:
            write_results(results, self.out / f"{self.run.purpose}.csv")
        return results, {
            "gallery": self.explainer.name,
            "source": as_shown(self._source),
            "skipped": len(self.tests.photos) - len(rows),
            "skipped_photos": [as_shown(photo.source) for photo in self.tests.photos if photo.source not in answered],
            "unlabelled": self.tests.unlabelled,
            "duplicates": duplicates,
            "without_duplicates": self._without_duplicates,
            "tested_classes": len(self.tests.classes),
            "possible_classes": len(self.explainer.classes),
            **asdict(self.run.corruption),
            "recipe": self.explainer.recipe.name,
            "matcher": self.explainer.gallery.encoder.matcher.name if has_chm else None,
            "settings": asdict(self.settings),
        }
