"""Content hashes, which name photos, weights and a gallery's files."""

import hashlib
from pathlib import Path


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def file_digest(path: Path) -> str:
    return digest(path.read_bytes())
