"""Recognise the columns of a table or a data set by their headings."""

import re
from collections.abc import Iterable

from corr_demo.errors import CorrDemoError

LABELLED_BY, BY_A_PERSON, BY_THE_MODEL = "labelled_by", "person", "model"  # in the table that `label` writes
_IMAGE, _LABEL = "(image|img|photo|picture)", "(label|class|category|species)"
_NAMES = {
    "path": rf"({_IMAGE}(file)?|file)(path|name)?s?|paths",
    "label": rf"{_LABEL}(name)?s?",
    "group": r"(group|specimen)(id|name)?",
    "split": r"(data)?split|(sub)?set",
    "labeller": r"labelledby",
    # These roles are tried when a table has no path column or no label column.
    "image id": rf"({_IMAGE}|file)(id|uuid|key|code)",
    "id": r"id|idcode|uuid",
    "other label": rf"choice|breed|diagnosis|dx|disease|target|{_LABEL}(id|index|idx)",
    "prose": r"text|caption|prompt|description|notes?|comments?",
}


def headings_for(role: str, headings: Iterable[str]) -> list[str]:
    """Return the headings that could name the role's column, ignoring case and punctuation. An exact match wins."""
    spelt = [(heading, re.sub(r"[\W_]", "", heading.casefold())) for heading in headings]
    exact = [heading for heading, spelling in spelt if spelling == role]
    return exact or [heading for heading, spelling in spelt if re.fullmatch(_NAMES[role], spelling)]


def heading_for(role: str, headings: Iterable[str], source: object) -> str | None:
    """Return the heading of the role's column, or None if there is none. Raise if several could be meant."""
    found = headings_for(role, headings)
    if len(found) > 1:
        raise CorrDemoError(f'In {source}, the {role} could be {" or ".join(map(repr, found))}; call just one "{role}"')
    return found[0] if found else None
