"""SQLite files, for what has to survive a crash the moment that it is known."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from corr_demo.errors import CorrDemoError, first_line

_VERSION = 1


@contextmanager
def transaction(path: Path, schema: str) -> Iterator[sqlite3.Connection]:
    """A connection of its own, so that any thread or process may have one. A new file gets the `schema`."""
    try:
        with closing(sqlite3.connect(path, timeout=30)) as connection, connection:
            [version] = connection.execute("PRAGMA user_version").fetchone()
            if version > _VERSION:
                raise CorrDemoError(
                    f"{path} has format {version}, and this release reads {_VERSION}; upgrade corr-demo"
                )
            if not version:
                connection.executescript(f"BEGIN IMMEDIATE; {schema}; PRAGMA user_version = {_VERSION}; COMMIT")
            yield connection
    except sqlite3.Error as error:
        raise CorrDemoError(f"Cannot use {path}: {first_line(error)}") from error
