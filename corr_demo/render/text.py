"""An explanation in words."""

from corr_demo.explanation import Explanation, Vote


def readable(label: str) -> str:
    return label.replace("_", " ")


def tally(vote: Explanation | Vote, k: int) -> str:
    return f"{vote.votes} of {k} votes"


def summarise(result: Explanation) -> str:
    """A few lines for a terminal."""
    matcher = f", matcher {result.matcher}" if result.matcher else ""
    lines = [f"{result.label}, {result.confidence:.0%} ({tally(result, result.settings.k)}{matcher})"]
    if result.runners_up:
        lines.append(
            "runners-up: " + ", ".join(f"{vote.label} {vote.confidence:.0%}" for vote in result.runners_up[:3])
        )
    lines += [f"{neighbor.score:#.3g}  {neighbor.source}" for neighbor in result.neighbors]
    return "\n  ".join(lines)
