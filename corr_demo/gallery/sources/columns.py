"""Which column of a table or a data set is which."""

import re
from collections.abc import Iterable

from corr_demo.errors import CorrDemoError

_NAMES = {
    "path": r"((image|img|photo|picture)(file)?|file)(path|name)?s?|paths",
    "label": r"(label|class|category|species)(name)?s?",
    "group": r"(group|specimen)(id|name)?",
    "split": r"(data)?split|(sub)?set",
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
