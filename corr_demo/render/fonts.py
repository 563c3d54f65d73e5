"""Finds installed fonts that can draw a text."""

from contextlib import suppress
from functools import cache

from matplotlib.font_manager import FontEntry, FontProperties, findSystemFonts, fontManager, get_font

_USUAL = "DejaVu Sans"  # comes with matplotlib


def families_for(text: str) -> list[str]:
    """Return the default font family, followed by any fallbacks that the text's characters need."""
    families, missing = [_USUAL], _lacking(_USUAL, {ord(character) for character in text if not character.isspace()})
    for family in _installed() if missing else ():
        if (left := _lacking(family, missing)) != missing:
            families, missing = [*families, family], left
        if not missing:
            break
    return families


def _lacking(family: str, characters: set[int]) -> set[int]:
    font = get_font(fontManager.findfont(FontProperties(family=[family])))
    return {character for character in characters if not font.get_char_index(character)}


@cache
def _installed() -> list[str]:
    # matplotlib lists the system's fonts only once, and never sees one that is installed later.
    for path in set(findSystemFonts()) - {entry.fname for entry in fontManager.ttflist}:
        with suppress(OSError, RuntimeError):  # matplotlib cannot draw bitmap and colour fonts
            fontManager.addfont(path)
    return sorted(
        {entry.name for entry in fontManager.ttflist if _is_plain(entry)}, key=lambda name: ("Sans" not in name, name)
    )


def _is_plain(entry: FontEntry) -> bool:
    """Return whether a font is upright and of regular weight. Last Resort is left out: it has only placeholders."""
    return (
        entry.style == "normal"
        and entry.weight in (400, "normal")
        and "lastresort" not in entry.name.lower().replace(" ", "")
    )
