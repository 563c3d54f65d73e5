"""Arranges the figures of the `team` command as tables."""

from collections.abc import Iterable
from typing import Any

from corr_demo.evaluation.figures import Figures
from corr_demo.render.tables import Table

_RATES = {"trials": "Trials", "accepted": "Accepted", "accuracy": "Accuracy"}
_BY_AI = {"accuracy_ai_right": "where the AI is right", "accuracy_ai_wrong": "and wrong"}
_UNDER = {"trials": "Trials under T", "ai_right": "AI right", "ai_wrong": "AI wrong", "accuracy": "Human accuracy"}
_TEAM = {"by_ai": "Decided by the AI", "ai_accuracy": "Its accuracy", "team": "Team accuracy"}
_TUNED = {"threshold": "T", "photos": "Photos", "ai_without_people": "AI alone"} | _TEAM


def team_tables(report: Figures) -> list[Table]:
    views = report["methods"]
    everyone = [*views.items(), ("All", report["all"])] if len(views) > 1 else list(views.items())
    timed = {"median_seconds": "Median seconds"} if report["all"]["median_seconds"] is not None else {}
    levels = [((view, level), rates) for view, row in everyone for level, rates in row["difficulty"].items()]
    return [
        _table(
            "People’s answers, in percent (Table A6)",
            ["Method"],
            {"participants": "People"} | _RATES | _BY_AI | timed,
            (((view,), row) for view, row in everyone),
        ),
        _table(
            "By difficulty (Table A7)",
            ["Method", "Level"],
            _RATES | _BY_AI,
            (each for each in levels if each[1]["trials"]),
        ),
        *(
            _table(
                f"{view}, by threshold (Tables {'A10' if 'tuned' in row else 'A16'} to A17)",
                ["T"],
                _UNDER | (_TEAM if "tuned" in row else {}),
                (((each["threshold"],), each) for each in row["thresholds"]),
            )
            for view, row in views.items()
            if row["accuracy"] is not None
        ),
        _table(
            "The best T for a fifth of the photos, tested on the rest",
            ["Method"],
            _TUNED,
            (((view,), row["tuned"]) for view, row in views.items() if row.get("tuned")),
        ),
    ]


def _table(
    title: str, names: list[str], columns: dict[str, str], rows: Iterable[tuple[tuple[Any, ...], Figures]]
) -> Table:
    cells = [[*name, *(figures[key] for key in columns)] for name, figures in rows]
    return Table(title, [*names, *columns.values()], cells, names=len(names))
