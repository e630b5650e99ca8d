"""Noticing that a store's files have gone from under it. SQLite would go on accepting writes, and lose them."""

import os
from functools import cache

from memtrial_memory.errors import StoreError

_Identity = tuple[int, int]
# Parts of the -shm file, from SQLite's "WAL-mode File Format".
_SALTS, _COPIED, _BEING_COPIED = slice(32, 40), slice(96, 100), slice(128, 132)


class StoreFiles:
    """The database, its log and the log's index, as they were while SQLite had them open."""

    def __init__(self, path: str) -> None:
        self._path = os.path.realpath(path)
        found = ((each, _stat(each)) for each in (self._path, f"{self._path}-wal", f"{self._path}-shm"))
        self._identities = {each: _identity(stat) for each, stat in found if stat}
        self._index: int | None = None
        self._settled: tuple[bytes, tuple[int, int]] | None = None
        """The last checkpoint, and the database's size and time after it."""
        self._is_overwritten = False

    def require_in_place(self) -> None:
        for path, identity in self._identities.items():
            if not (stat := _stat(path)) or _identity(stat) != identity:
                raise StoreError(
                    f"{path} has been {'replaced' if stat else 'deleted or moved'} since this process opened it, so "
                    "nothing can be saved. Put it back, or restart the process to use what is there now."
                )
        if self._index is not None and self._has_been_overwritten(self._index):
            raise StoreError(
                f"{self._path} has been overwritten while it was open, so nothing can be saved. To restore a backup, "
                "stop all that use the store, delete its -wal and -shm files, copy the backup again, and restart."
            )

    def watch_contents(self) -> None:
        """Also notice a file that is copied over the database, which keeps its identity."""
        path = f"{self._path}-shm"
        if (identity := self._identities.get(path)) and hasattr(os, "pread"):
            self._index = _descriptor(path, identity)
            self.require_in_place()

    def _has_been_overwritten(self, index: int) -> bool:
        """Only a checkpoint writes to the database, and it says so in the index before it starts."""
        settled, before = self._settled, _last_checkpoint(index)
        stat = _stat(self._path)
        contents = (stat.st_size, stat.st_mtime_ns) if stat else None
        if contents and before and before == _last_checkpoint(index):
            if settled and settled[0] == before and settled[1] != contents:
                self._is_overwritten = True
            self._settled = before, contents
        return self._is_overwritten


def _last_checkpoint(index: int) -> bytes | None:
    """None while one is under way."""
    header = os.pread(index, _BEING_COPIED.stop, 0)
    return header[_SALTS] + header[_COPIED] if header[_COPIED] == header[_BEING_COPIED] else None


@cache
def _descriptor(path: str, identity: _Identity) -> int:
    """It is never closed, since that would drop every lock that SQLite holds on the file in this process."""
    return os.open(path, os.O_RDONLY)


def _stat(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)  # noqa: PTH116, since every write passes here
    except OSError:
        return None


def _identity(stat: os.stat_result) -> _Identity:
    return stat.st_dev, stat.st_ino
