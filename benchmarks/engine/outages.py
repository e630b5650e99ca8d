"""PostgreSQL is frozen, cut off or restarted under 100 writers. Every call must end in time, and no write be lost."""

import argparse
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from itertools import count
from typing import Any

from memtrial_memory import Memory, StoreError

from .cable import Cable
from .stores import kill_and_restart, load_note, postgres

_WRITERS, _POOLS = 100, 10
_MARGIN = 1.0


@contextmanager
def _restarted(server: Any) -> Iterator[None]:
    kill_and_restart(server)
    yield


def survive(name: str, url: str, outage: Callable[[], AbstractContextManager[object]], timeout: float) -> bool:
    acknowledged: dict[str, float] = {}
    waits: list[float] = []
    is_over = threading.Event()

    def write(memory: Memory, user: int) -> None:
        for number in count():
            if is_over.is_set():
                return
            text, started = f"writer {user} value {number}", time.monotonic()
            with suppress(StoreError):
                memory.scoped(user_id=str(user)).believe("key", text)
                acknowledged[text] = time.monotonic()
            waits.append(time.monotonic() - started)

    with ExitStack() as stack, ThreadPoolExecutor(_WRITERS) as threads:
        pools = [stack.enter_context(Memory.open(url, namespace=name, timeout=timeout)) for _ in range(_POOLS)]
        writers = [threads.submit(write, pools[user % _POOLS], user) for user in range(_WRITERS)]
        time.sleep(timeout)
        with outage():
            time.sleep(2.5 * timeout)
        mended = time.monotonic()
        time.sleep(3 * timeout)
        is_over.set()
        for writer in writers:
            writer.result()
        memory = pools[0]
        stored = [each.text for user in range(_WRITERS) for each in memory.scoped(user_id=str(user)).history("key")]
        memory.verify()
    lost, doubled = len(acknowledged.keys() - stored), len(stored) - len(set(stored))
    resumed = min((at - mended for at in acknowledged.values() if at > mended), default=float("inf"))
    print(
        f"{name}: {len(acknowledged):,} of {len(waits):,} calls acknowledged, {lost} lost, {doubled} doubled, "
        f"{len(set(stored) - acknowledged.keys())} saved unacknowledged; "
        f"longest call {max(waits):.1f} s of {timeout:g}; "
        f"writes resumed after {resumed:.1f} s ({load_note()})",
        flush=True,
    )
    return not (lost or doubled) and max(waits) < timeout + _MARGIN and resumed < 3 * timeout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--timeout", type=float, default=10)
    timeout = parser.parse_args().timeout
    logging.getLogger("psycopg").setLevel(logging.ERROR)  # it warns of every try while the server is down
    with postgres() as server, Cable(server.url) as cable:
        sound = [
            survive("frozen", server.url, server.frozen, timeout),
            survive("cut off", cable.url, cable.cut, timeout),
            survive("restarted", server.url, lambda: _restarted(server), timeout),
        ]
    sys.exit(not all(sound))


if __name__ == "__main__":
    main()
