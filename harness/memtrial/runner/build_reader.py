"""What one build is given, what it gives back, and which messages that came from."""

from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Any

from memtrial.suite.history import History, Scope
from memtrial_agents.protocol import Crash
from memtrial_agents.systems.base import Remembered
from memtrial_memory.internal import excerpt


class BuildReader:
    """It reads the history twice, and holds only what the build gave back, since a history may be far larger."""

    def __init__(self, history: History, scope: Scope) -> None:
        self._history, self._scope = history, scope
        self.sessions = 0
        self._entries: dict[Remembered, Remembered] = {}
        self._lists: list[tuple[int, list[Remembered]]] = []
        """Each with how many conversations came before it."""

    def next_session(self) -> Sequence[Any]:
        self.sessions += 1
        return self._history.session(self._scope, self.sessions - 1)

    def entries(self, listed: Iterable[Any]) -> list[Remembered]:
        """`trace_sources` completes the list in place."""
        entries = [self._shared(text, ids) for text, ids in listed]
        self._lists.append((self.sessions, entries))
        return entries

    def trace_sources(self) -> None:
        """An entry that is a message's very words comes from it. Raises Crash if one comes from another build's."""
        unknown = {id: seen for seen, own in reversed(self._lists) for entry in own for id in entry.sources}
        said: dict[str, dict[str, int]] = {entry.text: {} for entry in self._entries if not entry.sources}
        for index in takewhile(lambda _: unknown or said, range(self.sessions)):
            for id, _, content, _ in self._history.session(self._scope, index)[1]:
                said.get(content.strip(), {}).setdefault(id, index)
                if unknown.get(id, 0) > index:
                    del unknown[id]
        if leaked := unknown and unknown.keys() & self._history.message_ids:
            raise Crash(
                f"It gave an entry from message {excerpt(min(leaked))}, which this build was never given, so it shares "
                "data between builds. Keep each one's data on its own object or in its own folder."
            )
        for seen, own in self._lists if said else ():
            own[:] = (
                self._shared(text, ids or [id for id, index in said[text].items() if index < seen]) for text, ids in own
            )

    def _shared(self, text: str, sources: Iterable[str]) -> Remembered:
        """Equal entries are one object, since a dated suite lists them all at each date."""
        entry = Remembered(text, tuple(sources))
        return self._entries.setdefault(entry, entry)
