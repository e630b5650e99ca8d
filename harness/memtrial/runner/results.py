"""What came of a call, after any retries."""

from typing import NamedTuple

from memtrial_agents.core.attempt import Attempt


class CallResult(NamedTuple):
    id: str
    """Also the id of its trace, whose root span has the first 16 digits as its own."""
    seed: int
    started_at: int
    """Microseconds since 1970, of the last attempt."""
    attempts: int
    attempt: Attempt
    """The last one."""

    @property
    def is_missing(self) -> bool:
        """Whether the agent could not be reached, which says nothing about the memory."""
        return self.attempt.status in ("unavailable", "refused")


class Stop(NamedTuple):
    """Why calls ended early."""

    message: str
    failed: bool = False
    """A fault, as against a limit that the user set."""
    is_bad_input: bool = False
    """A mistake in the user's files that showed only once the trial had begun."""


INTERRUPTED = Stop("It was interrupted.")
AT_FIRST_HARM = Stop("--fail-fast stopped it at the first confirmed harm.")
