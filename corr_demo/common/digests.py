"""Content hashes, which name photos, weights and a gallery's files."""

import hashlib
import json
from pathlib import Path


def digest(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def code_digest(package: Path) -> str:
    """Hash the Python files under a folder, so that what is cached from them ends when they change."""
    return digest(to_json([file_digest(path) for path in sorted(package.rglob("*.py"))]))


def to_json(value: object) -> bytes:
    """Serialise a value in the one way that galleries use, so that its hash stays the same."""
    return json.dumps(value, indent=1).encode() + b"\n"
