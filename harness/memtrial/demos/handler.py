"""The refund demo's handler, which still works once the demo has ended."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from memtrial.demos.provider import Provider
from memtrial_agents.http_handler import HttpHandler
from memtrial_memory import Action
from memtrial_memory.effects import Prepared

PROVIDER_VARIABLE = "MEMTRIAL_DEMO_PROVIDER"
_PLACEHOLDER = "http://provider.invalid"


class StandInHandler:
    """An `HttpHandler` for the demo's provider, or else for one that it starts, which carries on the same ledger.

    The provider's port differs each time. An approval covers one exact request, so requests hold only the path.
    """

    def __init__(self, path: str, *, ledger: Path, amounts: Mapping[str, str]) -> None:
        self._path = path
        self._ledger = ledger
        self._builder = HttpHandler(_PLACEHOLDER, amounts=amounts)

    def prepare(self, action: Action) -> Prepared:
        built = self._builder.prepare(action)
        return Prepared({"path": self._path, "body": built.request["body"]}, built.amounts)

    async def send(self, request: Any, key: str) -> object:
        with self._provider_url() as provider:
            url = provider + request["path"]
            return await HttpHandler(url).send({"url": url, "headers": {}, "body": request["body"]}, key)

    @contextmanager
    def _provider_url(self) -> Iterator[str]:
        if running := os.environ.get(PROVIDER_VARIABLE):
            yield running
        else:
            with Provider(self._ledger) as provider:
                yield provider.url
