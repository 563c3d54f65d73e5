"""SQLite files, for data that must survive a crash as soon as it is written."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from corr_demo.errors import CorrDemoError, first_line

_VERSION = 1


@contextmanager
def transaction(path: Path, schema: str) -> Iterator[sqlite3.Connection]:
    """Open a transaction on a new connection, so any thread or process may call this. A new file gets the `schema`."""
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
