"""Blaming a stored trial."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from memtrial.causes.edits import Edits
from memtrial.causes.findings import FRAGILE, HELD_OUT, Blame, BlamedChange, Cause, Unexplained, stored_blame
from memtrial.causes.groups import HarmedGroup, harmed_groups
from memtrial.causes.harms import Effect, effects
from memtrial.causes.probe import HarmProbe, Subset, together
from memtrial.causes.probe_runner import ProbeRunner
from memtrial.causes.relocate import suite_path
from memtrial.causes.search import Search
from memtrial.causes.systems import systems_of
from memtrial.causes.variants import Variants
from memtrial.grading.field_type import FIELD_TYPES
from memtrial.options import CallOptions
from memtrial.reports.sentences import resume_lead
from memtrial.results import Trial
from memtrial.sources.system import is_setting
from memtrial.trials.format1 import plan_hashes
from memtrial.trials.runs import Run
from memtrial.trials.store import TrialStore
from memtrial.trials.store.holdout import Holdout
from memtrial.verdicts.words import Gate, Reason, Verdict
from memtrial_memory import InputError, Memory, MemtrialError
from memtrial_memory.internal import EntryChange, excerpt

_TOO_THIN = (
    "The harm is spread too thinly over these cases to search with. Add cases like those that got worse, or run the "
    "trial with more repetitions and without --quick."
)


def blame_trial(memory: Memory, trial: Trial, options: CallOptions, holdout: bool = False) -> Blame:
    if trial.plan.erased:
        raise InputError(f"Trial {trial.id} has lost a text to erasure, so its versions cannot be run again.")
    require_decided(trial)
    _require_same_field_types(trial)
    holdouts = Holdout(memory.namespace, trial.plan.name)
    held_out = _held_out(trial, holdouts.spent()) if holdout else set()
    spent = holdouts.spent() | held_out
    harms, groups = effects(trial, Verdict.HARMED, spent), list(harmed_groups(trial, spent))
    agents = {harm.item.agent.name for harm in harms} | {group.agent for group in groups if group.effect()}
    _require_same_delivery(trial, agents)
    searched = [agent for name, agent in trial.plan.agents.items() if name in agents]
    runner = ProbeRunner(searched, suite_path(memory, trial.head.invocation), options, systems_of(memory, trial))
    if holdout:  # before the first call, so that an interrupted look counts too
        holdouts.spend(held_out)
    causes, unexplained = _BlameJob(Edits(trial.plan.control, trial.plan.treatment), runner).run(harms, groups)
    unexplained += _not_searched(trial, harms, groups)
    blame = Blame(trial.id, runner.budget.made, runner.budget.spent, causes, unexplained)
    store = TrialStore(memory)
    earlier = stored_blame(trial)
    if not earlier or blame.complete or _size(blame) >= _size(earlier):  # one cut short must not lose what is known
        store.set_note(trial.id, "blame", blame.to_data())
    holdouts.note_on(store, trial.id, trial.plan)
    return blame


def _held_out(trial: Trial, spent: Collection[str]) -> set[str]:
    """The cases that `--holdout` spends. A group's are kept if its other cases are enough to search with."""
    harmed = {case.case for case in trial.cases if case.verdict is Verdict.HARMED and case.split == "holdout"}
    return harmed.union(*(group.held_out for group in harmed_groups(trial, spent) if group.is_beyond_search))


def _size(blame: Blame) -> int:
    return len(blame.explained) + sum(len(cause.groups) for cause in blame.causes)


def require_decided(trial: Trial) -> None:
    if trial.gate is Gate.UNDECIDED:
        resume = "" if trial.conclusion.finished else f" {resume_lead(trial)}: {trial.head.invocation.command}"
        raise MemtrialError(
            f"Trial {trial.id} is undecided, and has confirmed no harm so far: {trial.conclusion.why}.{resume}"
        )


def _require_same_delivery(trial: Trial, agents: set[str]) -> None:
    """The search rebuilds each case's memory with one set of settings, and would blame a line for what they did."""
    if any(trial.plan.control_delivery.get(agent) for agent in agents):
        raise InputError(
            f"This edit changes how memory is delivered ({'; '.join(trial.plan.delivery_changes)}), and blame searches "
            "only the memory's text. Undo that setting and run the trial again, to see whether it is the cause."
        )


def _require_same_field_types(trial: Trial) -> None:
    kinds = {field.type for agent in trial.plan.agents.values() for field in agent.fields}
    plugins = sorted(kind for kind in kinds if not FIELD_TYPES.is_built_in(kind))
    if plugins and plan_hashes(trial.plan).grading != trial.head.grading_hash:
        raise InputError(
            f"The field type {' or '.join(plugins)} has changed since this trial, or is not installed. "
            "Run the trial again first."
        )


def describe(edits: Edits, cause: Subset) -> list[BlamedChange]:
    """A cause's edits in words. Those that make up the whole of an entry's change are told as one."""
    described = []
    for number in sorted(cause):
        edit = edits.all[number]
        if edit.change is None:
            before = edit.before if edit.after not in (None, edit.before) else None
            described.append(BlamedChange(edit.kind, edit.after or edit.before or "", before, "", edit.source))
            continue
        change, own = edits.changes[edit.change], edits.of_change[edit.change]
        entry = change.entry
        if len(own) == 1 or not cause.issuperset(own):
            before = f"{edit.before}{_former_place(change)}" if edit.kind == "edited" else None
            described.append(BlamedChange(edit.kind, edit.after or edit.before or "", before, entry.text, entry.source))
        elif number == own[0]:
            before = change.before.text if change.before and change.after else None
            described.append(BlamedChange(change.kind, entry.text, before, entry.text, entry.source))
    return described


def _former_place(change: EntryChange) -> str:
    """What else differed, since an entry can do harm by moving, with the very same words."""
    old, new = change.before, change.after
    if not (old and new) or is_setting(new):
        return ""
    parts = [f"in {old.source}"] if old.source != new.source else []
    if old.headings != new.headings:
        parts.append(f"under {' > '.join(old.headings) or 'no heading'}")
    elif old.metadata != new.metadata:  # a record's headings already tell its scope
        names = sorted(name for name, _ in old.metadata.items() ^ new.metadata.items())
        parts += (f"with {name}: {old.metadata.get(name, 'none')}" for name in dict.fromkeys(names))
    return f" ({', '.join(parts)})" if parts else ""


class _BlameJob:
    def __init__(self, edits: Edits, runner: ProbeRunner) -> None:
        self._edits, self._runner = edits, runner
        self._variants = Variants(edits, runner)

    def run(self, harms: Sequence[Effect], groups: Sequence[HarmedGroup]) -> tuple[list[Cause], list[Unexplained]]:
        agents = dict.fromkeys([harm.item.agent.name for harm in harms] + [group.agent for group in groups])

        async def of_agent(agent: str) -> tuple[list[Cause], list[Unexplained]]:
            own_harms = [harm for harm in harms if harm.item.agent.name == agent]
            return self._findings(agent, *await self._search(own_harms, [own for own in groups if own.agent == agent]))

        found = self._runner.work("Blaming", lambda: together(*map(of_agent, agents)))
        causes = sorted((cause for own, _ in found for cause in own), key=lambda cause: -len(cause.cases))
        return causes, [harm for _, own in found for harm in own]

    async def _search(
        self, harms: Sequence[Effect], groups: Sequence[HarmedGroup]
    ) -> tuple[Search, dict[Effect, HarmProbe]]:
        """Groups come last, and without the cases already searched, since they take the most calls."""
        search = Search(self._edits.groups)
        probes = {harm: self._variants.probe(harm) for harm in harms}
        await search.explain(list(probes.values()))
        for group in groups:
            if harm := group.effect({item.case_id for harm in probes for item in harm.items}):
                probes[harm] = self._variants.probe(harm)
                await search.explain([probes[harm]])
        return search, probes

    def _findings(
        self, agent: str, search: Search, probes: Mapping[Effect, HarmProbe]
    ) -> tuple[list[Cause], list[Unexplained]]:
        by_cause: dict[Subset, list[Effect]] = {}
        by_reason: dict[str, list[Effect]] = {}
        broken = {
            harm: run
            for harm, probe in probes.items()
            if search.failure(probe) and (run := self._runner.broken_control(harm))
        }
        for harm, probe in probes.items():
            for cause in sorted(search.causes_of(probe), key=sorted):
                by_cause.setdefault(cause, []).append(harm)
            if harm in broken:  # all with one reply, so that they are listed together
                by_reason.setdefault(_agent_broke(next(iter(broken.values()))), []).append(harm)
            elif not search.causes_of(probe):
                by_reason.setdefault(search.failure(probe) or FRAGILE, []).append(harm)
        causes = [self._cause(agent, cause, own) for cause, own in by_cause.items()]
        return causes, [Unexplained(agent, _cases(own), why, _groups(own)) for why, own in by_reason.items()]

    def _cause(self, agent: str, cause: Subset, harms: Sequence[Effect]) -> Cause:
        still_there = {entry.key for entry in self._edits.version(cause).entries}
        displaced: dict[str, None] = {}
        for item in (item for harm in harms for item in harm.items):
            gone = still_there - {entry.key for entry in self._variants.block(item, cause).entries}
            displaced |= {entry.text: None for entry in item.control.entries if entry.key in gone}
        return Cause(agent, _cases(harms), describe(self._edits, cause), list(displaced), sorted(cause), _groups(harms))


def _agent_broke(run: Run) -> str:
    what = "gives no usable answer" if run.is_blank or run.is_empty else "is wrong"
    return (
        f"The agent now {what} with the old memory too, so it has probably broken or changed since the trial. "
        f"Check it, then run blame again. One such run gave: {excerpt(run.attempt.text, 200) or 'nothing'}"
    )


def _cases(harms: Sequence[Effect]) -> list[str]:
    return [harm.item.case_id for harm in harms if not harm.group]


def _groups(harms: Sequence[Effect]) -> list[str]:
    return [harm.group for harm in harms if harm.group]


def _not_searched(trial: Trial, harms: Sequence[Effect], groups: Sequence[HarmedGroup]) -> Iterator[Unexplained]:
    searched = {harm.item for harm in harms}
    for agent in trial.plan.agents:
        own = [case for case in trial.cases if case.agent == agent]
        if ids := [case.case for case in own if case.verdict is Verdict.HARMED and case.item not in searched]:
            yield Unexplained(agent, ids, HELD_OUT, [])
        ids = [case.case for case in own if case.reason is Reason.FRAGILE]
        names = [each.label for each in trial.groups if each.agent == agent and each.reason is Reason.FRAGILE]
        if ids or names:
            yield Unexplained(agent, ids, FRAGILE, names)
    for group in groups:
        if group.is_beyond_search:
            yield Unexplained(group.agent, [], HELD_OUT if group.held_out else _TOO_THIN, [group.name])
