"""Commands for human-AI teams."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from corr_demo.cli.options import AsJson, Auth, Gallery, Limit, load, login_from
from corr_demo.errors import choose
from corr_demo.render.views import DEFAULT_VIEW, REVIEW_VIEWS


def review(
    photos: Annotated[str, Argument(help="A folder of photos, or labelled ones in any form that evaluate takes.")],
    gallery: Gallery = None,
    view: Annotated[str, Option(help=f"{', '.join(REVIEW_VIEWS)}, in any letter case.")] = DEFAULT_VIEW,
    out: Annotated[Path, Option(metavar="DIR", help="Where the answers are kept.")] = Path("review"),
    held_out: Annotated[
        str | None, Option(metavar="SOURCE", help="Tune the threshold on these. Default: held-out gallery photos.")
    ] = None,
    threshold: Annotated[
        float | None, Option(min=0, max=2, help="Set it yourself. Over 1, every photo goes to a person.")
    ] = None,
    limit: Limit = None,
    auth: Auth = None,
) -> None:
    """Serve a page on which people accept or reject the answers that the AI is unsure of."""
    shown, login, out = choose("view", view, REVIEW_VIEWS), login_from(auth), out.expanduser()

    from corr_demo.render.text import counted
    from corr_demo.review.review import Review

    planned = Review(photos, load(gallery), shown, out, threshold=threshold, held_out=held_out, limit=limit)
    tuned = f", tuned on {counted(planned.tuned_on, 'held-out photo')}" if planned.tuned_on else ""
    print(
        f"The threshold is {planned.threshold:g}{tuned}. The AI decides {planned.photos - planned.deferred} of "
        f"{counted(planned.photos, 'photo')} alone; its answers are in {planned.results_file}."
    )
    if not planned.deferred:
        print("Nothing is left for a person. A higher --threshold would leave some.")
        return
    unfamiliar = f", of which {planned.unfamiliar} unfamiliar" if planned.unfamiliar else ""
    print(
        f"People judge the other {planned.deferred}{unfamiliar}. `corr-demo export-review {out}` writes their answers.",
        flush=True,
    )

    from corr_demo.ui.review import serve_review

    serve_review(planned, login)


def export_review(
    folder: Annotated[Path, Argument(help="The review's folder.")] = Path("review"),
    out: Annotated[Path, Option(help="The CSV file to write.")] = Path("answers.csv"),
    seconds: Annotated[bool, Option("--seconds", help="Add how long each answer took.")] = False,
    labels: Annotated[bool, Option("--labels", help="Add the class that each answer accepted or rejected.")] = False,
) -> None:
    """Write a review's answers as CSV."""
    from corr_demo.render.text import counted
    from corr_demo.review.answers import Answers
    from corr_demo.review.judgements import write_judgements

    judgements = Answers.existing(folder).judgements()
    write_judgements(judgements, out, seconds=seconds, labels=labels)
    print(f"Wrote {out}: {counted(len(judgements), 'answer')}")


def team(
    answers: Annotated[Path, Argument(help="A CSV of people's answers, as export-review writes it.")],
    results: Annotated[
        list[Path] | None,
        Option(help="Per-photo results from evaluate or review, for the team table. Repeat for more."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Measure how people judge the AI's answers, and how the two do as a team."""
    from corr_demo.render.tables import as_lines
    from corr_demo.review.analysis import team_figures
    from corr_demo.review.judgements import read_judgements, read_predictions
    from corr_demo.review.report import team_tables

    report = team_figures(read_judgements(answers), read_predictions(results or ()))
    print(json.dumps(report) if as_json else as_lines(team_tables(report)))
    for view in (view for view, figures in report["methods"].items() if figures.get("tuned", True) is None):
        print(
            f"No best threshold for {view}: too few of its answers are about photos with a known label", file=sys.stderr
        )
