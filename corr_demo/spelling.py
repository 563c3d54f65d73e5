"""Names as people type them."""

from unicodedata import normalize


def label_spelling(label: str) -> tuple[str, ...]:
    """What stays the same however a label is typed."""
    return tuple(normalize("NFKC", str(label)).casefold().replace("_", " ").split())
