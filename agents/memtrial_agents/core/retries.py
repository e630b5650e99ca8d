"""Trying a request again after a fault in transport. A trial's own calls follow its throttling policy instead."""

import random
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from tenacity import RetryCallState, retry, retry_if_exception_type, stop_after_attempt

from memtrial_agents.protocol import Unavailable

P = ParamSpec("P")
R = TypeVar("R")


def retrying(
    attempts: int, first_wait: float = 0.5, longest_wait: float = 30
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """For a sync or async function that raises Unavailable. The waits double, unless the server names one."""

    def wait(state: RetryCallState) -> float:
        asked = getattr(state.outcome and state.outcome.exception(), "retry_after", None)
        usual = first_wait * 2.0 ** (state.attempt_number - 1) * random.uniform(0.5, 1)
        return min(usual if asked is None else asked, longest_wait)

    return retry(retry=retry_if_exception_type(Unavailable), wait=wait, stop=stop_after_attempt(attempts), reraise=True)
