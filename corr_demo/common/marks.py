"""Remember what this user's earlier runs did, as empty files in the cache. Losing them loses no work."""

from contextlib import suppress

from huggingface_hub import cached_assets_path


def leave_mark(kind: str, name: str) -> None:
    with suppress(OSError):  # the cache may be read-only
        (cached_assets_path("corr-demo", kind) / name).touch()


def has_mark(kind: str, name: str) -> bool:
    with suppress(OSError):
        return (cached_assets_path("corr-demo", kind) / name).exists()
    return False
