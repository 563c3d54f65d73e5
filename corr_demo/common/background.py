"""Long work in the background, which gives way to whatever a person is waiting for."""

import atexit
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Condition, Thread, current_thread

_LONGEST_PAUSE = 1.0  # seconds, so that a steady stream of queries slows the work but does not stop it

_changed = Condition()
_waited_for: list[Thread] = []  # those that are in `foreground`


class _Interrupted(BaseException):
    """Ends a background thread, since one that is inside torch when Python exits aborts the process."""


class BackgroundThread(Thread):
    """A thread that starts at once. Its work has to call `give_way` often."""

    def __init__(self, work: Callable[[], object]) -> None:
        super().__init__(daemon=True)
        self._work, self.is_interrupted = work, False
        atexit.register(self._interrupt)
        self.start()

    def run(self) -> None:
        try:
            with suppress(_Interrupted):
                self._work()
        finally:
            if not self.is_interrupted:
                atexit.unregister(self._interrupt)

    def _interrupt(self) -> None:
        self.is_interrupted = True
        self.join()


@contextmanager
def foreground() -> Iterator[None]:
    """Mark work that a person is waiting for. A background thread does so while it holds a lock that others need."""
    with _changed:
        _waited_for.append(thread := current_thread())
    try:
        yield
    finally:
        with _changed:
            _waited_for.remove(thread)
            _changed.notify_all()


def give_way() -> None:
    """In a background thread, pause while there is work in the foreground. Any other thread goes straight on."""
    if isinstance(thread := current_thread(), BackgroundThread) and thread not in _waited_for:
        with _changed:
            _changed.wait_for(lambda: not _waited_for, _LONGEST_PAUSE)
        if thread.is_interrupted:
            raise _Interrupted
