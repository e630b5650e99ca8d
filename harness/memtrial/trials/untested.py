"""The changes that a trial could not have seen do harm, and why."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from memtrial.sources.system import replaced_options
from memtrial.suite.agents import Agent
from memtrial.trials.doubtful import unanswered, unsteady
from memtrial.trials.plan import Plan
from memtrial.trials.reach import Reach
from memtrial.trials.runs import Run
from memtrial.verdicts.decide import Finding
from memtrial.verdicts.words import ARMS, Arm, Reason, Status
from memtrial.wording import listed, plural
from memtrial_agents.systems.retrieval import read_retrieval
from memtrial_memory.internal import EntryChange, excerpt


class UntestedReason(StrEnum):
    """Why a change was not tested."""

    UNDELIVERED = "undelivered"
    UNSENT = "unsent"
    UNREAD = "unread"
    DRAFT_KEY = "draft_key"
    DELIVERY = "delivery"
    IGNORED = "ignored"
    NEVER_RIGHT = "never_right"
    UNANSWERED = "unanswered"
    UNSTEADY = "unsteady"


class Probe(StrEnum):
    """What calls with no memory showed of an agent that memtrial cannot see into."""

    MATTERS = "matters"
    IGNORED = "ignored"
    UNFINISHED = "unfinished"


@dataclass(frozen=True)
class Untested:
    """A change that this trial could not have seen do harm."""

    change: EntryChange | None
    """None for a change to the entries' order or layout, to how they are delivered, or to what makes no entry."""
    reason: UntestedReason
    agent: str | None
    """Set if the reason lies with one agent."""
    why: str
    next_step: str
    accepted: bool
    """Whether a row of accepted.csv lets it ship unseen."""


class Gap(NamedTuple):
    """One reason, with all the changes that it holds for."""

    reason: UntestedReason
    agent: str
    """Empty if the reason lies with no one agent."""
    why: str
    """A clause that holds no text of the memory."""
    next_step: str
    changes: Sequence[int] = ()
    """Places in `Plan.changes`."""

    @property
    def sentence(self) -> str:
        return f"{self.why if self.agent else self.why[0].upper() + self.why[1:]}."  # an agent's name keeps its case

    @property
    def key(self) -> tuple[str, str]:
        """What a person accepts."""
        return self.reason.value, self.agent


_MOSTLY_WRONG = (Reason.BASELINE_WRONG, Reason.STILL_WRONG)
_ADD_A_CASE = "Add a case that it applies to"
_PASSES_ALL = "An agent without its memory passes every trial"


def find_gaps(
    plan: Plan, reach: Reach, runs: Sequence[Run], findings: Sequence[Finding], probes: Mapping[str, str]
) -> list[Gap]:
    if not plan.is_edit or plan.erased:  # who received a text goes with it
        return list(_ignored(plan))
    return [
        *_ignored(plan),
        *_without_memory(plan, reach, runs, probes),
        *_undelivered(plan, reach),
        *(list(_same_hits(plan, runs, findings)) or _replaced(plan)),
        *_draft_keys(plan, reach, runs, findings),
        *_never_right(plan, reach, runs, findings),
        *_doubtful(plan, reach, runs, findings),
        *(
            Gap(
                UntestedReason.DELIVERY,
                name,
                f"{name} could not be run with the [memory] settings of the git revision",
                "Both arms had the present ones. Run the suite at each revision, and compare",
            )
            for name, delivery in plan.control_delivery.items()
            if delivery is None
        ),
    ]


def unsent(plan: Plan) -> Iterator[Gap]:
    """The agents whose settings show, before any call, that they are not sent their memory."""
    for name, agent in plan.agents.items() if plan.is_edit else ():
        if why := agent.settings.config.why_memory_is_unsent(_ways(agent)):
            why = f"{name} never gets its memory: {why}"
            yield Gap(UntestedReason.UNSENT, name, why, f"{_PASSES_ALL}, so send it", range(len(plan.changes)))


def is_opaque(agent: Agent) -> bool:
    """Whether memtrial cannot see if the agent looks at its memory."""
    return agent.retrieves or agent.delivery.as_files or not (agent.prompt or agent.settings.config.is_watched)


def is_known_unread(agent: Agent, runs: Iterable[Run]) -> bool:
    """Whether its settings or its runs show that it has not looked at its memory."""
    never_looked = {run.attempt.read_memory for run in runs} - {None} == {False}
    return never_looked or bool(agent.settings.config.why_memory_is_unsent(_ways(agent)))


def _kept_what_it_read(runs: Sequence[Run]) -> bool:
    """Whether it looked in a few runs, and not in all of any case's with the treatment."""
    looked = [(run.call, run.attempt.read_memory) for run in runs if run.status is Status.ANSWERED]
    if sum(1 if read else -1 for _, read in looked if read is not None) >= 0:
        return False
    edited = [(call.subject, read) for call, read in looked if call.arm is Arm.TREATMENT and read is not None]
    skipped = {subject for subject, read in edited if not read}
    return bool(skipped) and all(subject in skipped for subject, _ in edited)


def _ways(agent: Agent) -> tuple[str, ...]:
    if agent.delivery.as_files:
        return ("workspace",)
    return ("store",) if agent.retrieves else ("memory", "entries")


def _without_memory(plan: Plan, reach: Reach, runs: Sequence[Run], probes: Mapping[str, str]) -> Iterator[Gap]:
    not_sent = {gap.agent: gap for gap in unsent(plan)}
    given = {item.agent.name for item in plan.items if any(item.block(arm).ordinals for arm in ARMS)}
    by_agent: dict[str, list[Run]] = {name: [] for name in plan.agents}
    for run in runs:
        by_agent[plan.items[run.call.subject].agent.name].append(run)
    for name, agent in plan.agents.items():
        if name in not_sent:
            yield not_sent[name]
        elif name not in given and (plan.control.entries or plan.treatment.entries):
            # With a scope, an agent may have no entries of its own while the others have theirs.
            if not (given and agent.delivery.scope):
                why = f"{name} never gets its memory: no entry reached any case"
                step = "Check query and scope in [memory]"
                yield Gap(UntestedReason.UNSENT, name, why, step, range(len(plan.changes)))
        elif words := _why_unread(agent, by_agent[name], probes.get(name)):
            yield Gap(UntestedReason.UNREAD, name, *words, sorted(reach.received(name)))


def _why_unread(agent: Agent, runs: Sequence[Run], probe: str | None) -> tuple[str, str] | None:
    if is_known_unread(agent, runs):
        places = " or ".join(f"request.{way}" for way in _ways(agent))
        return f"{agent.name} never read its memory: no run looked at {places}", f"{_PASSES_ALL}, so have it look there"
    if _kept_what_it_read(runs):
        why = f"{agent.name} read its memory in only a few runs, so it may have kept the first one that it was given"
        return why, "Have it read the request's memory in every run"
    if probe == Probe.IGNORED and agent.delivery.as_files:
        return (
            f"{agent.name} may never read its instruction files: it did as well with them as with none",
            "Check that it loads files of those names. If it does, add a task that it gets right only with them",
        )
    if probe == Probe.IGNORED:
        return (
            f"{agent.name} may never read its memory: it gave the same replies with it and with none",
            "Have it take its memory from the request, not from a file or store of its own. If it does, add a case "
            "that it gets right only with the memory",
        )
    if probe == Probe.UNFINISHED:
        return (
            f"{agent.name} gave the same replies with both memories, and the check that it reads them did not finish",
            "Run the same command again",
        )
    return None


def _undelivered(plan: Plan, reach: Reach) -> Iterator[Gap]:
    if not plan.changes:
        if not any(item.differs for item in plan.items) and None not in plan.control_delivery.values():
            what = "[memory] settings" if plan.control.id == plan.treatment.id else "order or layout"
            yield Gap(UntestedReason.UNDELIVERED, "", f"the change of {what} reached no case", _ADD_A_CASE)
        return
    nowhere = set(range(len(plan.changes))) - reach.received() - reach.without_a_case
    if places := sorted(nowhere | reach.only_as_they_were):
        why = f"{plural(len(places), 'change')} reached no case{' with the new text' * bool(reach.only_as_they_were)}"
        yield Gap(
            UntestedReason.UNDELIVERED, "", why, _ADD_A_CASE if len(places) == 1 else "Add a case for each", places
        )


def _same_hits(plan: Plan, runs: Sequence[Run], findings: Sequence[Finding]) -> Iterator[Gap]:
    """A change to a system reaches a case only through what is retrieved."""
    if any(finding.reason in (Reason.BUDGET, Reason.ERRORS) for finding in findings):
        return  # the runs that are missing may differ, and the gate cannot pass without them
    found: dict[Arm, set[object]] = {arm: set() for arm in ARMS}
    for run in runs if plan.has_system else ():
        if run.attempt.retrieval:
            texts = tuple(hit.text for hit in read_retrieval(run.attempt.retrieval).hits)
            found[run.call.arm].add((run.call.subject, hash(texts)))
    # Where builds vary, to find the same range of hits in both arms is a result, and no sign that nothing arrived.
    is_steady = len(found[Arm.CONTROL]) == len({run.call.subject for run in runs})
    if found[Arm.CONTROL] and is_steady and found[Arm.CONTROL] == found[Arm.TREATMENT]:
        why = "both systems retrieved the same for every case"
        step = "Add a case, with its history, that the change applies to"
        yield Gap(UntestedReason.UNDELIVERED, "", why, step, range(len(plan.changes)))


def _replaced(plan: Plan) -> Iterator[Gap]:
    """Builds that vary would otherwise make a change of vector store look tested."""
    names = set(replaced_options(plan.control)).intersection(replaced_options(plan.treatment))
    keys = [change.entry.key for change in plan.changes] if names else []
    if places := [at for at, key in enumerate(keys) if names.intersection(key.split(".")[1:2])]:
        why = f"{plural(len(places), 'change')} reached no case, since memtrial puts its own store in place of yours"
        yield Gap(
            UntestedReason.UNDELIVERED, "", why, 'To test a store, use a class of your own: type = "python"', places
        )


def _ignored(plan: Plan) -> Iterator[Gap]:
    if plan.ignored:
        why = f"the files also differ in what no agent is given: {listed(plan.ignored, 3)}"
        step = "If an agent does read that, move it into the memory"
        yield Gap(UntestedReason.IGNORED, "", why if plan.is_edit else why.replace(" also", "", 1), step)


def _never_right(plan: Plan, reach: Reach, runs: Sequence[Run], findings: Sequence[Finding]) -> Iterator[Gap]:
    """A case that is wrong in every field of every run has nothing to lose."""
    wrong = {ordinal for ordinal, finding in enumerate(findings) if finding.reason in _MOSTLY_WRONG}
    for run in runs if wrong else ():
        if run.wrong.bit_count() < len(plan.items[run.call.subject].key.expected):
            wrong.discard(run.call.subject)
    if not wrong:
        return
    others = [item for ordinal, item in enumerate(plan.items) if item.differs and ordinal not in wrong]
    places = sorted(reach.received().difference(*{reach.changes_of(item) for item in others}))
    if places or not others:
        why = (
            f"{plural(len(places), 'change') if places else 'the edit'} reached only cases where no run was ever right"
        )
        yield Gap(
            UntestedReason.NEVER_RIGHT, "", why, "Check their keys, or add a case that an agent gets right", places
        )


def _doubtful(plan: Plan, reach: Reach, runs: Sequence[Run], findings: Sequence[Finding]) -> Iterator[Gap]:
    for reason, find, what, step in (
        (UntestedReason.UNANSWERED, unanswered, "the control never gave an answer in", "If that stays, mend the agent"),
        (UntestedReason.UNSTEADY, unsteady, "a clear harm vanished midway in", "The agent may have had a fallback"),
    ):
        if items := [plan.items[ordinal] for ordinal in sorted(find(runs, findings))]:
            cases = listed(list(dict.fromkeys(excerpt(item.case_id, 40) for item in items)), 3)
            places = sorted(set[int]().union(*{reach.changes_of(item) for item in items}))
            yield Gap(reason, "", f"{what} {cases}", f"The same command makes those runs again. {step}", places)


def _draft_keys(plan: Plan, reach: Reach, runs: Sequence[Run], findings: Sequence[Finding]) -> Iterator[Gap]:
    """Reviewed cases that stayed right say nothing for a draft one that got worse."""
    moved = {ordinal: 0 for ordinal, finding in enumerate(findings) if finding.reason is Reason.UNREVIEWED}
    for run in runs if moved else ():
        if run.call.subject in moved:
            moved[run.call.subject] += run.passed * (-1 if run.call.arm is ARMS[0] else 1)
    worse = [plan.items[ordinal] for ordinal, gain in moved.items() if gain <= 0]
    only_drafts = reach.received() - reach.received(reviewed=True)
    if only_drafts or {item.key.reviewed for item in plan.items if item.differs} == {False}:
        why = f"only a draft key graded {plural(len(only_drafts), 'change') if only_drafts else 'the edit'}"
        why += f", and {plural(len(moved), 'case')} changed against it" if moved else ""
    elif worse:
        why = f"{plural(len(worse), 'case')} got worse against a draft key"
    else:
        return
    places = sorted(only_drafts.union(*{reach.changes_of(item) for item in worse}))
    yield Gap(
        UntestedReason.DRAFT_KEY,
        "",
        why,
        "Read those rows with `memtrial key review --draft`, then `memtrial key approve` them",
        places,
    )
