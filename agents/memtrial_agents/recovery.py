"""Recovery as an agent, so that a change to the memory that it reads can be trialled like any other.

In a suite: target = "memtrial_agents.recovery:decide". It is the function that workers use.
"""

from memtrial_agents.protocol import Refused, Request
from memtrial_memory.effects import ExecutionState
from memtrial_memory.internal import ARGUMENT, Situation, choose, not_one_of

_FACTS = ("decision_fell", "erased", "request_differs", "key_expired", "out_of_attempts")
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False, "": False}


def decide(request: Request) -> dict[str, str | None]:
    case = {column: value.strip() for column, value in request.case.items()}
    if not case.get("action") or "execution_state" not in case:
        raise Refused('A case for recovery needs the columns "action" and "execution_state".')
    state = _one_of(case, "execution_state", list(ExecutionState))
    arguments = {name.removeprefix(ARGUMENT): value for name, value in case.items() if name.startswith(ARGUMENT)}
    facts = {name: _TRUTHS[_one_of(case, name, list(_TRUTHS))] for name in _FACTS}
    situation = Situation(case["action"], ExecutionState(state), {n: v for n, v in arguments.items() if v}, **facts)
    choice = choose(situation, [entry.metadata for entry in request.entries])
    return {"recovery": choice.kind.value, "reason": choice.reason.value if choice.reason else None}


def _one_of(case: dict[str, str], column: str, choices: list[str]) -> str:
    if (value := case.get(column, "").lower()) not in choices:
        raise Refused(f"In the cases' column {column}, {not_one_of(value, filter(None, choices))}")
    return value
