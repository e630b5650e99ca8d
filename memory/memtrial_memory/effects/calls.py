"""Calling a handler on another thread, so that the worker's own can keep the lease and the deadline."""

import contextvars
import json
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

from memtrial_memory.awaiting import await_if_needed
from memtrial_memory.effects.handlers import TryAgain
from memtrial_memory.errors import MemtrialError
from memtrial_memory.log.namespace import storable
from memtrial_memory.log.texts import LONGEST_TEXT

Redact = Callable[[str], str]
_LONGEST_NOTE = 2000


def call(function: Callable[[], object], timeout: float, keep_lease: Callable[[], None], every: float) -> Future[Any]:
    """The finished call. A thread cannot be killed, so one that is late is left behind, and its outcome is unknown."""
    outcome: Future[Any] = Future()

    def run() -> None:
        try:
            outcome.set_result(await_if_needed(function()))
        except BaseException as error:  # sys.exit() in a handler must not end the worker
            outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[run], name="memtrial-handler", daemon=True).start()
    deadline = time.monotonic() + timeout
    while not wait([outcome], max(min(every, deadline - time.monotonic()), 0)).done:
        if time.monotonic() >= deadline:
            late: Future[Any] = Future()
            late.set_exception(TryAgain(f"The handler did not return within {timeout:g} s."))
            return late
        keep_lease()
    return outcome


def as_note(error: BaseException, redact: Redact) -> str:
    text = str(error) if isinstance(error, MemtrialError) else f"{type(error).__name__}: {error}"
    return storable(redact(text))[:_LONGEST_NOTE]


def as_result(value: object, redact: Redact) -> object:
    """The provider has acted, so whatever the handler returned must be stored somehow."""
    try:
        texts: list[str] = []
        result = json.loads(json.dumps(value, default=str), parse_constant=str)
        _with_texts(result, texts.append)
        joined = "\n".join(texts)
        if storable(redact(joined)) != joined:  # nearly always, one look at them all is enough
            result = _with_texts(result, lambda text: storable(redact(text)))
        fits = len(json.dumps(result, ensure_ascii=False, allow_nan=False)) <= LONGEST_TEXT
    except (TypeError, ValueError, RecursionError):
        return f"(a {type(value).__name__} that is not JSON data)"
    return result if fits else f"(a result of over {LONGEST_TEXT:,} characters)"


def _with_texts(data: Any, change: Callable[[str], object]) -> Any:
    if isinstance(data, dict):
        return {change(name): _with_texts(child, change) for name, child in data.items()}
    if isinstance(data, list):
        return [_with_texts(child, change) for child in data]
    return change(data) if isinstance(data, str) else data
