"""Runs visitors' work. Each kind has its own thread, so slow work does not delay quick work and memory stays flat."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from threading import BoundedSemaphore

from corr_demo.common.background import BackgroundThread
from corr_demo.errors import CorrDemoError

MOST_WAITING = 32  # in each queue


class BusyError(CorrDemoError):
    """A queue is full, so the same request may succeed later."""


class Worker:
    """One thread, with a queue of limited length."""

    def __init__(self) -> None:
        self._thread, self._places = ThreadPoolExecutor(1), BoundedSemaphore(MOST_WAITING)

    def __call__[**P, T](self, work: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
        if not self._places.acquire(blocking=False):
            raise BusyError("The server is busy: its queue is full. Try again in a moment.")
        try:
            context = copy_context()  # ZeroGPU identifies the visitor by context variables
            return self._thread.submit(lambda: context.run(work, *arguments, **keywords)).result()
        finally:
            self._places.release()


# Figures are drawn one at a time, since matplotlib's settings are global.
DECODING, NETWORKS, DRAWING, FITTING, RANKING, _MATCHING = WORKERS = tuple(Worker() for _ in range(6))


class Job[T]:
    """Long work that the browser starts, and then asks after."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._outcome: Future[T] = Future()
        BackgroundThread(partial(self._run, work))

    @property
    def is_running(self) -> bool:
        return not self._outcome.done()

    def result(self) -> T:
        return self._outcome.result()

    def _run(self, work: Callable[[], T]) -> None:
        try:
            self._outcome.set_result(work())
        except Exception as error:
            self._outcome.set_exception(error)


def worker_for(method: str) -> Worker:
    """The linear baseline may first have to be fitted."""
    return {"chm": _MATCHING, "linear": FITTING}.get(method, RANKING)
