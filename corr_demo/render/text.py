"""An explanation in words."""

from corr_demo.explanation import Explanation, Neighbor, Vote

UNFAMILIAR = "Unlike anything in the gallery"


def readable(label: str) -> str:
    return label.replace("_", " ")


def percent(confidence: float) -> str:
    """Rounded, but never to a certainty that is not there."""
    if 0.995 <= confidence < 1:
        return ">99%"
    return "<1%" if 0 < confidence <= 0.005 else f"{confidence:.0%}"


def tally(vote: Explanation | Vote, k: int) -> str:
    return f"{vote.votes} of {k} votes"


def headline(result: Explanation, label: str) -> str:
    return f"{UNFAMILIAR}; nearest: {label}" if result.unfamiliar else f"{label}, {percent(result.confidence)}"


def score_parts(neighbor: Neighbor) -> dict[str, float]:
    """What a neighbour's score is the sum of, with its boxes taken together."""
    parts = {
        "boxes": sum(pair.term for pair in neighbor.pairs),
        "other patches": neighbor.undrawn_term,
        "whole photo": neighbor.whole_photo_term,
    }
    return {name: value for name, value in parts.items() if value}


def as_sum(parts: dict[str, float]) -> str:
    """Empty where there is nothing to add up."""
    return " + ".join(f"{name} {value:.3f}" for name, value in parts.items()) if len(parts) > 1 else ""


def summarise(result: Explanation) -> str:
    """A few lines for a terminal."""
    matcher = f", matcher {result.matcher}" if result.matcher else ""
    lines = [f"{headline(result, result.label)} ({tally(result, result.settings.k)}{matcher})"]
    if result.runners_up and not result.unfamiliar:
        rivals = (f"{vote.label} {percent(vote.confidence)}" for vote in result.runners_up[:3])
        lines.append(f"runners-up: {', '.join(rivals)}")
    for neighbor in result.neighbors:
        parts = as_sum(score_parts(neighbor))
        lines.append(f"{neighbor.score:#.3g}  {neighbor.source}" + (f"  ({parts})" if parts else ""))
    return "\n  ".join(lines)
