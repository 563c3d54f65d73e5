"""Which column of a table or a data set is which."""

import re
from collections.abc import Iterable

from corr_demo.errors import CorrDemoError

_IMAGE, _LABEL = "(image|img|photo|picture)", "(label|class|category|species)"
_NAMES = {
    "path": rf"({_IMAGE}(file)?|file)(path|name)?s?|paths",
    "label": rf"{_LABEL}(name)?s?",
    "group": r"(group|specimen)(id|name)?",
    "split": r"(data)?split|(sub)?set",
    # These stand in where a table has no path or no label.
    "image id": rf"({_IMAGE}|file)(id|uuid|key|code)",
    "id": r"id|idcode|uuid",
    "other label": rf"choice|breed|diagnosis|dx|disease|target|{_LABEL}(id|index|idx)",
    "prose": r"text|caption|prompt|description|notes?|comments?",
}


def headings_for(role: str, headings: Iterable[str]) -> list[str]:
    """Those that could head the role's column, ignoring case and punctuation. The role's own name beats the others."""
    spelt = [(heading, re.sub(r"[\W_]", "", heading.casefold())) for heading in headings]
    exact = [heading for heading, spelling in spelt if spelling == role]
    return exact or [heading for heading, spelling in spelt if re.fullmatch(_NAMES[role], spelling)]


def heading_for(role: str, headings: Iterable[str], source: object) -> str | None:
    found = headings_for(role, headings)
    if len(found) > 1:
        raise CorrDemoError(f'In {source}, the {role} could be {" or ".join(map(repr, found))}; call just one "{role}"')
    return found[0] if found else None
