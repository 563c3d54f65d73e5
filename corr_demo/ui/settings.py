"""The collapsed panel that sets N, k, T and the number of boxes."""

from collections.abc import Sequence
from typing import Any

import gradio as gr

from corr_demo.classify.settings import Settings
from corr_demo.errors import CorrDemoError
from corr_demo.explainer import Explainer
from corr_demo.ui.parts import PRIVATE

_MOST_CANDIDATES, _MOST_BOXES = 200, 10  # so that one visitor cannot keep the server busy for long


class SettingsPanel:
    def __init__(self, explainer: Explainer) -> None:
        self._usual = usual = explainer.settings
        most = max(min(_MOST_CANDIDATES, len(explainer.gallery)), usual.n)
        self._ranges = {
            "n": ("N, candidates", "Nearest photos to re-rank", 1, most, 1),
            "k": ("k, voters", "Best ones that vote; at most N", 1, most, 1),
            "threshold": ("T, threshold", "CHM skips less important cells", 0, 1, 0.05),
            "boxes": ("Boxes", "Most patch pairs to score and draw", 1, _MOST_BOXES, 1),
        }
        defaults = [getattr(usual, name) for name in self._ranges]
        with gr.Accordion("Settings", open=False, elem_id="settings"):
            with gr.Row():
                self.sliders = [
                    gr.Slider(low, high, value, step=step, label=label, info=info, buttons=[], min_width=220)
                    for (label, info, low, high, step), value in zip(self._ranges.values(), defaults, strict=True)
                ]
            with gr.Row(elem_classes="toolbar"):
                gr.Button("Reset", size="sm").click(
                    lambda: defaults, None, self.sliders, show_progress="hidden", **PRIVATE
                )

    def read(self, values: Sequence[Any]) -> Settings:
        """Turn the sliders' values into settings. A field is empty while it is typed in, and then gives its default."""
        for (label, _, low, high, _), value in zip(self._ranges.values(), values, strict=True):
            if value is not None and not low <= value <= high:
                raise CorrDemoError(f"In Settings, {label.split(',')[0]} must be from {low} to {high}, not {value}")
        given = zip(self._ranges, values, strict=True)
        chosen = vars(self._usual) | {name: value for name, value in given if value is not None}
        return Settings(**chosen | {"k": min(chosen["k"], chosen["n"])})
