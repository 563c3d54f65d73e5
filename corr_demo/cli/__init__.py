"""The command line. Each command imports what it needs, so that --help does not wait for torch."""

import sys
from collections.abc import Callable

import typer

from corr_demo.cli import asking, experiments, hosting, measuring, teaching, teams
from corr_demo.cli.options import takes_device
from corr_demo.errors import CorrDemoError, first_line, naming_gpu_faults

app = typer.Typer(
    help="Classify photos by their nearest neighbours in a labelled gallery, and show the patches that match.",
    add_completion=False,
    pretty_exceptions_enable=False,
)

_PANELS: dict[str, list[Callable[..., None]]] = {
    "Your own classifier": [hosting.build, hosting.audit, hosting.recalibrate, hosting.serve, hosting.publish],
    "Teaching it": [
        teaching.label,
        teaching.add,
        teaching.relabel,
        teaching.remove,
        teaching.rename,
        teaching.undo,
        teaching.refit,
        teaching.save,
    ],
    "Photos": [asking.explain, asking.compare],
    "The paper's experiments": [
        experiments.evaluate,
        experiments.sweep,
        experiments.patch,
        teams.review,
        teams.export_review,
        teams.team,
    ],
    "Speed, boxes and matchers": [
        measuring.benchmark,
        measuring.survey,
        measuring.strangers,
        measuring.learn_class,
        measuring.learn_edits,
        measuring.learn_pile,
        measuring.faithfulness,
        measuring.two_birds,
        measuring.pck,
        measuring.train_matcher,
        measuring.embed_background,
    ],
}
_WITHOUT_NETWORKS = (hosting.publish, teams.export_review, teams.team)
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command if command in _WITHOUT_NETWORKS else takes_device(command))


def main(arguments: list[str] | None = None) -> None:
    """Run a command. A user's mistake ends in one line on standard error."""
    try:
        with naming_gpu_faults():
            sys.exit(app(arguments or sys.argv[1:] or ["--help"], prog_name="corr-demo", standalone_mode=False))
    except CorrDemoError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f"{error.filename}: {first_line(error)}" if error.filename else first_line(error))
    except typer.TyperException as error:
        sys.exit(error.format_message())
