"""The entries of which the search can say nothing, and why. None of them is ever called unneeded, or removed."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from memtrial.ablation.lab import SearchCase
from memtrial.ablation.stored_runs import Graded
from memtrial.causes.probe import NOTHING, Subset
from memtrial.suite.agents import Agent
from memtrial.trials.untested import is_opaque


class Unseen(NamedTuple):
    reason: str
    why: str


UNDELIVERED = Unseen("undelivered", "No case received it.")
HELD_OUT = Unseen("held_out", "Only held-out cases received it, and the search does not use those.")
IMPORTS = Unseen("imports", "It imports another file of the memory, which would go with it.")
DRAFT_KEY = Unseen("draft_key", "Only a draft key graded it. Check those rows, and set reviewed to yes.")
NEVER_RIGHT = Unseen("never_right", "It reached only cases that are mostly wrong with any memory. Check their keys.")
UNANSWERED = Unseen(
    "unanswered", "It reached a case on which the agent often gave no answer. Mend that, or drop the case."
)
FRAGILE = Unseen("fragile", "A case does worse without it, but filler sentences mend that case too.")
UNFINISHED = Unseen("unfinished", "The ablation did not finish.")
NOT_CLEARED = Unseen("not_cleared", "The search found no use for it, but the memory without it did not pass a trial.")


def received_by(cases: Iterable[SearchCase]) -> Subset:
    return NOTHING.union(*{case.received for case in cases})


def is_often_unanswered(runs: Sequence[Graded]) -> bool:
    return 3 * sum(not run.answered for run in runs) >= len(runs) > 0


def blind_in_screening(agent: Agent, runs: Sequence[Graded]) -> Unseen | None:
    if runs and not any(run.answered for run in runs):
        return Unseen("unanswered", f"{agent.name} gave no answer in any run. `memtrial run` shows its replies.")
    if {run.read_memory for run in runs} - {None} == {False}:
        return Unseen("unread", f"{agent.name} never read its memory. Have it take the memory from its request.")
    return None


def blind_in_the_search(agent: Agent, runs: Sequence[Graded], reacting: Collection[str]) -> Unseen | None:
    """Of an agent that may read a copy of its own, only an entry that made a difference proves the opposite."""
    looked = [run.read_memory for run in runs if run.read_memory is not None]
    if agent.name in reacting or not (is_opaque(agent) or 2 * sum(looked) < len(looked)):
        return None
    return Unseen(
        "unread",
        f"{agent.name} may never read the memory that it is sent: no entry made a difference. If it does read it, add "
        "a case that it gets right only with the memory.",
    )
