"""Read a table of authors and licences, whatever its columns are."""

from collections import Counter
from collections.abc import Iterable

from corr_demo.datasets.names import path_spelling
from corr_demo.datasets.spreadsheets import readings


def credit_rows(text: str) -> list[list[str]]:
    return list(readings(text, "the credits")[0].values())


def credits_by_photo(rows: Iterable[list[str]], sources: Iterable[str]) -> dict[str, list[str]]:
    """Return, for each photo, the other cells of the row that names it by its path or by a unique file name."""
    by_path = {path_spelling(source): source for source in sources}
    names = Counter(path[-1:] for path in by_path)
    by_path |= {path[-1:]: source for path, source in by_path.items() if names[path[-1:]] == 1}
    found: dict[str, list[str]] = {}
    for row in rows:
        for cell in row:
            path = path_spelling(cell)
            # The table's paths may start at a folder above the classes, such as `train`.
            endings = (path[start:] for start in range(max(len(path) - 1, 1)))
            if source := next((by_path[ending] for ending in endings if ending in by_path), None):
                found.setdefault(source, [other for other in row if other and other != cell])
                break
    return found
