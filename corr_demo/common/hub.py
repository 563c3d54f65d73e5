"""Parse addresses on the Hugging Face Hub, and turn its errors into readable messages."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from huggingface_hub.errors import GatedRepoError, LocalEntryNotFoundError, RevisionNotFoundError

from corr_demo.errors import CorrDemoError, first_line

_NAME = r"\w[\w.-]*"


def is_address(name: str) -> bool:
    return name.startswith("hf:/")  # one slash is enough, since `Path` turns "//" into "/"


@dataclass(frozen=True)
class Address:
    """The address of a data set on the Hub."""

    repository: str
    config: str | None = None
    revision: str | None = None

    @classmethod
    def parse(cls, text: str, *, config: bool = False) -> "Address":
        name, _, revision = text.partition("@")
        found = re.fullmatch(rf"(?:hf:/+)?(?:datasets/)?({_NAME}/{_NAME})(?:/({_NAME}))?/?", name, re.ASCII)
        if not found or (found[2] and not config) or ".." in text or "--" in name:
            raise CorrDemoError(f"{text} is not an address on the Hub, such as hf://owner/name")
        return cls(found[1], found[2], revision or None)

    def __str__(self) -> str:
        name = "/".join(filter(None, (self.repository, self.config)))
        return f"hf://{name}@{self.revision}" if self.revision else f"hf://{name}"


@contextmanager
def downloading(address: Address) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the Hub client lets its HTTP library's errors through
        raise CorrDemoError(f"Cannot download {address}: {_cause(error)}") from error


def _cause(error: BaseException) -> str:
    if isinstance(error, RevisionNotFoundError):
        return "it has no such revision"
    if isinstance(error, GatedRepoError) or status_of(error) == 403:
        return "you have no permission to read it; ask its owner, and set HF_TOKEN or run `hf auth login`"
    if status_of(error) in (401, 404):
        return "there is no such data set, or it is private and needs HF_TOKEN or `hf auth login`"
    if isinstance(error, LocalEntryNotFoundError):
        return "the Hub is out of reach, and this machine has no whole copy"
    return first_line(error)


def status_of(error: BaseException | None) -> int | None:
    """Return the HTTP status of an error or of its cause, if there is one."""
    if error is None:
        return None
    return getattr(getattr(error, "response", None), "status_code", None) or status_of(error.__cause__)
