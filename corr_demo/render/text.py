"""Describes results in words."""

import math
from collections import defaultdict
from collections.abc import Sequence

from corr_demo.classify.methods import METHOD_NAMES
from corr_demo.results import Candidate, Comparison, Contrast, Explanation, Match, Result, Rival, Vote, shared_boxes

UNFAMILIAR = "Unlike anything in the gallery"
SHIFTED = (
    "As a whole, these photos differ from the gallery’s, so its accuracy and confidence may not hold for them. "
    "Add some like them to the gallery, or label a few dozen and run corr-demo recalibrate."
)
POINTS_KEY = "Lettered points are moved by the CHM matcher, whichever method draws the boxes."
CLOSE_UPS = "Do the parts really look alike?"
HIDDEN_PART = "not found here"
_LABELS_NAMED = 8


def readable(label: str) -> str:
    return label.replace("_", " ")


def counted(count: int, noun: str, plural: str = "s") -> str:
    return f"{count:,} {noun}{'' if count == 1 else plural}"


def percent(confidence: float) -> str:
    """Format a confidence as a percentage, without rounding it to 0% or 100%."""
    if 0.995 <= confidence < 1:
        return ">99%"
    return "<1%" if 0 < confidence <= 0.005 else f"{confidence:.0%}"


def some_of(labels: Sequence[str]) -> str:
    shown = [readable(label) for label in labels[:_LABELS_NAMED]]
    return _listed([*shown, f"{len(labels) - len(shown):,} more"] if len(labels) > len(shown) else shown)


def cross_validated(
    accuracy: float | None, held_out: int, interval: tuple[float, float] | None, unchecked: Sequence[str] = ()
) -> str:
    if accuracy is None:
        return "Cross-validated accuracy: unknown, since no class has a second photo or group to hold out."
    spread = "; 95% interval {:.1f} to {:.1f}".format(*interval) if interval else ""
    left_out = f" It leaves out classes of one photo or group: {some_of(unchecked)}." if unchecked else ""
    photos = counted(held_out, "held-out photo")
    return f"Cross-validated accuracy: {accuracy:.1f}% of {photos}, by EMD{spread}.{left_out}"


def labels_written(path: object, by_people: int, by_the_model: int) -> str:
    return f"Wrote {path}: {counted(by_people, 'label')} by a person, and {by_the_model:,} by the model."


def marked_regions(result: Explanation) -> str:
    """Say what the pink on the query means. Return "" if there is none."""
    if not (count := len(result.unfamiliar_regions)):
        return ""
    return f"The pink {'region is' if count == 1 else 'regions are'} unlike anything in the gallery."


def familiarity(value: float) -> str:
    """Write it as no percentage, or it would be taken for a confidence. It is rounded down, so 0.50 is familiar."""
    return f"{math.floor(100 * value) / 100:.2f}"


def alike(similarity: float) -> str:
    return f"{similarity:z.2f} alike"


def score_of(match: Match) -> str:
    return f"{match.score:#.3g}"


def tally(vote: Vote, k: int) -> str:
    return f"{vote.votes} of {counted(k, 'vote')}"


def how_voted(result: Explanation) -> str:
    others = [f"{readable(vote.label)} {percent(vote.confidence)}" for vote in result.runners_up[:2]]
    rest = f" Next: {_listed(others)}." if others and not result.unfamiliar else ""
    return f"{tally(result, result.settings.k)} went to {readable(result.label)}.{rest}"


def headline(result: Explanation, label: str) -> str:
    return f"{UNFAMILIAR}; nearest: {label}" if result.unfamiliar else f"{label}, {percent(result.confidence)}"


def what_happened(result: Explanation, has_boxes: bool) -> str:
    start = headline(result, readable(result.label))
    return f"{start}, which is not a close match." if result.unfamiliar else f"{start}: {reason(result, has_boxes)}."


def reason(result: Explanation, has_boxes: bool) -> str:
    photos, patches = counted(len(result.shown), f"{readable(result.label)} photo"), len(shared_boxes(result.shown))
    if not has_boxes:
        return f"this photo is most like {photos}"
    match = {0: "the boxed patches match", 1: "this patch matches"}.get(patches, f"these {patches} patches match")
    return f"{match} {photos}"


def how_compared(result: Comparison) -> str:
    pairs = result.match.pairs
    mean = sum(pair.similarity for pair in pairs) / max(len(pairs), 1)
    patches = counted(len(pairs), "patch", "es")
    return f"{METHOD_NAMES[result.method]} pairs {patches}, with a mean similarity of {mean:.2f}."


def how_ranked(result: Result) -> str:
    return {
        "knn": f"Ranked by how alike the photos are {'around the focus' if result.focus else 'overall'}.",
        "emd": "Patches are matched by optimal transport (EMD).",
        "chm": f"Patches are matched by Convolutional Hough Matching (matcher: {result.matcher}).",
    }[result.method]


def focus_size(result: Result) -> str:
    return counted(len(set(result.focus_cells)), "cell")


def focus_change(result: Explanation, automatic: Explanation) -> str:
    before, after = (headline(each, readable(each.label)) for each in (automatic, result))
    verb = "keeps" if (result.label, result.unfamiliar) == (automatic.label, automatic.unfamiliar) else "changes"
    return f"Focus on {focus_size(result)} {verb} the answer: {before} → {after}."


def rank_change(candidate: Candidate, method: str) -> str:
    if candidate.rank_after is None:
        return "not a candidate"
    return f"rank {candidate.rank_before}" + ("" if method == "knn" else f" → {candidate.rank_after}")


def has_voted(candidate: Candidate, result: Explanation) -> bool:
    return candidate.rank_after is not None and candidate.rank_after <= result.settings.k


def standing(candidate: Candidate, result: Explanation) -> str:
    is_outranked = candidate.rank_after is not None and not has_voted(candidate, result)
    return rank_change(candidate, result.method) + (", no vote" if is_outranked else "")


def close_vote(result: Explanation, rival: Vote) -> str:
    """Explain why a rival lost although it had at least as many votes as the winner. Return "" if it had fewer."""
    if result.taught and rival.votes >= result.votes:
        return "A person has labelled this very photo, and that decides."
    if rival.confidence == result.confidence:
        rule = "the class with the better match" if result.settings.ties == "rank" else "the gallery’s earlier class"
        return f"The vote is tied, so {rule} wins."
    if rival.votes >= result.votes:
        return "A vote counts for more when its photo matches better, or its class has few photos."
    return ""


def why_rival_lost(result: Explanation, rival: Rival) -> str:
    winner, ours, theirs = readable(result.label), result.neighbors[0], rival.neighbors[0]
    subject = "The strongest rival" if rival.is_strongest else "It"
    sentences = [
        f"{subject} got {tally(rival, result.settings.k)}, against {result.votes} for the answer, {winner}.",
        close_vote(result, rival),
    ]
    scores = f"{score_of(theirs)} against {score_of(ours)}"
    if theirs.score < ours.score:
        sentences.append(f"Its best photo scores less, {scores}.")
    elif theirs.rank_after is None:
        candidates = counted(result.settings.n, "candidate")
        sentences.append(f"Its best photo scores {scores}, but was not among the {candidates}, so could not vote.")
    else:
        sentences.append(f"Its best photo scores {scores}, but one photo does not decide.")
    return " ".join(filter(None, sentences))


def table_key(result: Explanation, parts: Sequence[str], *, is_shared: bool) -> str:
    """Say how to read the table of close-ups, whose rows are the named `parts`."""
    photos = f"each {readable(result.label)} photo"
    if not is_shared:
        return f"Each pair shows a part of the photo on the left, and its partner in {photos} on the right."
    if not result.rival:
        return f"Each row shows a part of the photo, and then its partner in {photos}."
    lettered = " Lettered parts are others that tell the two apart." if not parts[-1].isdecimal() else ""
    return (
        f"Each row shows a part of the photo, its best match in {photos}, and then in each "
        f"{readable(result.rival.label)} photo. The bar leans to the side with the closest match.{lettered}"
    )


def what_a_box_favours(result: Explanation, rival: Rival, contrast: Contrast) -> str:
    if not contrast.margin:
        return "favours neither"
    label = result.label if contrast.margin > 0 else rival.label
    return f"favours {readable(label)}: {percent(abs(contrast.share))} of the difference"


def how_much_is_drawn(match: Match) -> str:
    """Say what share of a score its boxes make up. Return "" if they are all of it, or if a part is negative."""
    parts = score_parts(match)
    if "boxes" not in parts or len(parts) < 2 or min(parts.values()) < 0:
        return ""
    rest = _listed([f"the {name}" for name in parts if name != "boxes"])
    return f"The boxes make up {percent(parts['boxes'] / match.score)} of the best score, and {rest} the rest."


def agreement(results: Sequence[Explanation]) -> str:
    methods = defaultdict(list)
    for result in results:
        methods[result.label].append(METHOD_NAMES[result.method])
    claims = (
        f"{_listed(names)} {'says' if len(names) == 1 else 'say'} {readable(label)}" for label, names in methods.items()
    )
    return f"The methods {'agree' if len(methods) == 1 else 'disagree'}: {'; '.join(claims)}."


def score_parts(match: Match) -> dict[str, float]:
    """Return the non-zero parts that add up to a score. All the boxes count as one part."""
    parts = {
        "boxes": sum(pair.term for pair in match.pairs),
        "other patches": match.undrawn_term,
        "whole photo": match.whole_photo_term,
    }
    return {name: value for name, value in parts.items() if value}


def as_sum(parts: dict[str, float]) -> str:
    """Write the parts of a score as a sum. Return "" if there are fewer than two."""
    return " + ".join(f"{name} {value:.3f}" for name, value in parts.items()) if len(parts) > 1 else ""


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
