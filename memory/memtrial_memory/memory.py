"""The engine's front door."""

import os
from typing import Self

from memtrial_memory.db import open_database
from memtrial_memory.namespace import Namespace
from memtrial_memory.versions import Versions


class Memory:
    """One namespace of one database. Safe to share between threads."""

    def __init__(self, namespace: Namespace) -> None:
        self.namespace = namespace
        self.versions = Versions(namespace)

    @classmethod
    def open(cls, url: str | os.PathLike[str], *, namespace: str = "default") -> Self:
        """Open a sqlite://, postgresql:// or cockroachdb:// URL, making or upgrading its tables."""
        database = open_database(url)
        try:
            return cls(Namespace.open(database, namespace))
        except BaseException:
            database.close()
            raise

    def close(self) -> None:
        self.namespace.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
