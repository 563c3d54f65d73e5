"""Summarises a result in a few lines for a terminal."""

from collections.abc import Iterable

from corr_demo.render import text
from corr_demo.render.layout import Landing, Layout
from corr_demo.results import Comparison, Match, Neighbor


def summarise(layout: Layout) -> str:
    result = layout.result
    matcher = f", matcher {result.matcher}" if result.matcher else ""
    familiarity = f"familiarity {text.familiarity(result.familiarity)}"
    lines = [f"{text.headline(result, result.label)} ({text.tally(result, result.settings.k)}, {familiarity}{matcher})"]
    if layout.focus_change:
        lines.append(layout.focus_change)
    if result.unfamiliar_regions:
        lines.append(f"unfamiliar regions: {', '.join(map(_pixels, result.unfamiliar_regions))}")
    if result.runners_up and not result.unfamiliar:
        rivals = (f"{vote.label} {text.percent(vote.confidence)}" for vote in result.runners_up[:3])
        lines.append(f"runners-up: {', '.join(rivals)}")
    lines += map(_neighbor_line, result.neighbors)
    if rival := result.rival:
        lines += [f"Why not {rival.label}? {text.why_rival_lost(result, rival)}", *map(_neighbor_line, rival.neighbors)]
        lines += (
            f"{_pixels(each.query_box)} {text.what_a_box_favours(result, rival, each)}" for each in rival.contrasts
        )
    return "\n  ".join(lines)


def summarise_comparison(result: Comparison, landings: Iterable[Landing]) -> str:
    lines = [f"{text.how_compared(result)} Score {text.score_of(result.match)}{_parts(result.match)}"]
    for pair in result.match.pairs:
        lines.append(f"{pair.number}  {_pixels(pair.query_box)} ↔ {_pixels(pair.neighbor_box)}  {pair.similarity:.2f}")
    lines += (f"{_pixels(first)} lands at {_pixels(second)}" for first, second in landings)
    return "\n  ".join(lines)


def _neighbor_line(neighbor: Neighbor) -> str:
    return f"{text.score_of(neighbor)}  {neighbor.source}{_parts(neighbor)}"


def _parts(match: Match) -> str:
    parts = text.as_sum(text.score_parts(match))
    return f"  ({parts})" if parts else ""


def _pixels(values: Iterable[float]) -> str:
    return str(tuple(map(round, values)))
