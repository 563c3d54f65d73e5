"""A least-recently-used cache for features that are slow to get again."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from threading import Lock

from torch import Tensor

_MEMORY_SHARE = 0.6  # a smaller one would make a fit without stored patches run the network again and again

Fetch = Callable[[str, list[int]], Iterable[dict[str, Tensor]]]
"""A function that takes a key and rows, and gives each row's tensors, including at least the one for that key."""


class FeatureCache:
    """A thread-safe cache. It holds at most `capacity` rows, and fewer if they would fill much of the free memory."""

    def __init__(self, fetch: Fetch, capacity: int, free_memory: Callable[[], int]) -> None:
        self._fetch, self._capacity, self._lock = fetch, capacity, Lock()
        self._free_memory = cache(free_memory)  # as it was at the first fetch
        self._held: OrderedDict[int, dict[str, Tensor]] = OrderedDict()

    def fetching_by(self, fetch: Fetch) -> "FeatureCache":
        """Return a cache for a longer table, which starts with what this one holds."""
        longer = FeatureCache(fetch, self._capacity, self._free_memory)
        with self._lock:
            longer._held = self._held.copy()
        return longer

    def clear(self) -> None:
        with self._lock:
            self._held.clear()

    def get(self, key: str, rows: Sequence[int]) -> list[Tensor]:
        with self._lock:
            entries = {row: self._held.setdefault(row, {}) for row in rows}
            for row in entries:
                self._held.move_to_end(row)
            while len(self._held) > self._capacity:
                self._held.popitem(last=False)
        # Fetch outside the lock, so that a query whose rows are all cached does not wait for another's.
        if missing := [row for row, entry in entries.items() if key not in entry]:
            for row, tensors in zip(missing, self._fetch(key, missing), strict=True):
                entries[row].update(tensors)
            row_bytes = sum(each.nbytes for each in entries[missing[0]].values())
            self._capacity = min(self._capacity, int(_MEMORY_SHARE * self._free_memory() / row_bytes))
        return [entries[row][key] for row in rows]
