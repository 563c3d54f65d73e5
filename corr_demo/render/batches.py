"""Writes the answers for many photos to one file: JSON Lines, CSV or an HTML report."""

import json
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from corr_demo.common.outputs import check_output, write_output
from corr_demo.datasets.spreadsheets import write_csv
from corr_demo.errors import CorrDemoError
from corr_demo.render import html
from corr_demo.render.layout import Layout

Answers = Iterable[tuple[str, Layout | str]]
"""Each photo's name, with its answer or an error message."""

_COLUMNS = (
    "photo",
    "label",
    "confidence",
    "unfamiliar",
    "votes",
    "runner_up",
    "runner_up_confidence",
    "neighbor",
    "score",
    "error",
    "familiarity",
)


def writer_for(path: Path, about: Callable[[], dict[str, str]]) -> Callable[[Answers, Path], None]:
    """Once all the answers are in, `about` gives a report its `gallery`, its `source` and any `notice`."""
    writers: dict[str, Callable[[Answers, Path], None]] = {
        ".jsonl": _write_json_lines,
        ".csv": _write_csv,
        ".html": partial(_write_report, about=about),
    }
    if path.suffix.lower() not in writers:
        raise CorrDemoError(f"Cannot tell what to write in {path}: end its name in {' or '.join(writers)}")
    check_output(path, "answers")
    return writers[path.suffix.lower()]


def json_line(photo: str, answer: Layout | str) -> str:
    return json.dumps({"photo": photo} | ({"error": answer} if isinstance(answer, str) else answer.to_dict()))


def _write_json_lines(answers: Answers, path: Path) -> None:
    write_output(path, "answers", (f"{json_line(photo, answer)}\n".encode() for photo, answer in answers))


def _write_csv(answers: Answers, path: Path) -> None:
    rows = ({"photo": photo} | _cells(answer) for photo, answer in answers)
    write_csv(path, "answers", _COLUMNS, (map(row.get, _COLUMNS) for row in rows))


def _cells(answer: Layout | str) -> dict[str, Any]:
    if isinstance(answer, str):
        return {"error": answer}
    result, best = answer.result.as_reported(), answer.result.neighbors[0]
    cells = {name: getattr(result, name) for name in ("label", "familiarity", "unfamiliar", "votes")}
    cells |= {"confidence": round(result.confidence, 4), "neighbor": best.source, "score": round(best.score, 4)}
    if result.runners_up:
        second = result.runners_up[0]
        cells |= {"runner_up": second.label, "runner_up_confidence": round(second.confidence, 4)}
    return cells


def _write_report(answers: Answers, path: Path, about: Callable[[], dict[str, str]]) -> None:
    """Write an HTML report. Each answer is rendered as it arrives, because keeping a result costs a megabyte."""
    album, entries = html.Album(), []
    for photo, answer in answers:
        evidence = html.render("answer", layout=answer, album=album) if isinstance(answer, Layout) else ""
        entries.append({"photo": photo, "evidence": evidence} | _cells(answer))
    counts = Counter(entry["label"] for entry in entries if "label" in entry and not entry["unfamiliar"])
    page = html.render("answers", entries=entries, counts=counts, album=album, **about())
    write_output(path, "answers", page.encode())
