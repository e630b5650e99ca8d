"""All that a trial is, fixed before its first call."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from memtrial.arms.blocks import Block
from memtrial.arms.revision import delivered_as
from memtrial.arms.spec import BackendFactory
from memtrial.options import RunOptions
from memtrial.suite import Suite
from memtrial.suite.agents import Agent
from memtrial.suite.cases import Case
from memtrial.suite.config import Delivery
from memtrial.suite.keys import KeyRow
from memtrial.verdicts.case import Rules, Subject
from memtrial.verdicts.words import Arm
from memtrial_memory import InputError, Version
from memtrial_memory.internal import EntryChange, content_hash, diff_versions, not_one_of

_reuse_key = lru_cache(maxsize=256)(content_hash)  # a case's repetitions ask for it in a row


@dataclass(frozen=True, slots=True, eq=False)
class PlannedCase:
    """One agent and one case."""

    agent: Agent
    case: Case
    case_hash: str
    key: KeyRow
    control: Block
    treatment: Block
    copied: bool = False

    @property
    def case_id(self) -> str:
        return self.case.id

    @property
    def differs(self) -> bool:
        """Whether the two arms give it different inputs."""
        return self.control.id != self.treatment.id

    def block(self, arm: Arm) -> Block:
        return self.control if arm is Arm.CONTROL else self.treatment

    def field_names(self, mask: int) -> tuple[str, ...]:
        return tuple(field.name for index, field in enumerate(self.agent.fields) if mask >> index & 1)

    def reuse_key(self, arm: Arm) -> str:
        return _reuse_key(self.agent.fingerprint, self.case_hash, self.block(arm).id)


@dataclass(frozen=True)
class TrialSettings:
    """The settings that a trial freezes, beside its agents."""

    rules: Rules
    strict: bool = False
    run_unaffected: bool = False
    all_agents: bool = True
    all_cases: bool = True
    max_cost_rise: float = 0.25
    untested: str = "warn"

    @property
    def blocks_untested(self) -> bool:
        return self.strict or self.untested == "block"


@dataclass(frozen=True)
class Plan:
    name: str
    settings: TrialSettings
    agents: Mapping[str, Agent]
    control: Version
    treatment: Version
    items: Sequence[PlannedCase]
    control_delivery: Mapping[str, Delivery | None] = field(default_factory=dict)
    """For each agent whose control had other [memory] settings. None if those could not be run."""
    ignored: tuple[str, ...] = ()
    """The parts of the memories' files that differ, and that make no entry."""
    accepted_cases: frozenset[tuple[str, str]] = frozenset()
    """From accepted.csv, as is `accepted_gaps`. Neither is hashed or stored with the plan."""
    accepted_gaps: frozenset[tuple[str, str]] = frozenset()

    @property
    def is_edit(self) -> bool:
        return self.control.id != self.treatment.id or bool(self.control_delivery)

    @cached_property
    def changes(self) -> Sequence[EntryChange]:
        return diff_versions(self.control, self.treatment)

    @property
    def delivery_changes(self) -> list[str]:
        """Such as "top_k of triage from 5 to 1"."""
        return [
            f"{setting} of {agent} from {was} to {now}"
            for agent, before in self.control_delivery.items()
            for setting, was in (before.model_dump(mode="json") if before else {}).items()
            if was != (now := self.agents[agent].delivery.model_dump(mode="json")[setting])
        ]

    @cached_property
    def case_count(self) -> int:
        return len({item.case_id for item in self.items})

    @property
    def erased(self) -> bool:
        """Whether either version has since lost a text to erasure."""
        return self.control.erased or self.treatment.erased

    @cached_property
    def subjects(self) -> list[Subject]:
        return [
            Subject(
                item.agent.name,
                len(item.agent.fields),
                self.settings.run_unaffected or item.differs,
                item.key.role == "help",
                item.key.reviewed,
                accepted=(item.agent.name, item.case_id) in self.accepted_cases,
            )
            for item in self.items
        ]

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "terms" in state:  # it was pickled with 0.1.0
            state["settings"] = state.pop("terms")
            for item in state["items"]:
                object.__setattr__(item, "case", Case(item.case))
        vars(self).update({"control_delivery": {}} | state)


def make_plan(
    suite: Suite,
    control: Version,
    treatment: Version,
    backends: tuple[BackendFactory, BackendFactory],
    options: RunOptions,
    copied: Collection[tuple[str, str]],
    control_delivery: Mapping[str, Delivery | None],
) -> Plan:
    for arm, version in (("control", control), ("treatment", treatment)):
        if version.erased:
            raise InputError(f"The {arm}, {version.id[:12]}, has lost a text to erasure and cannot be trialled.")
    names = _chosen("--agent", options.agents, suite.agents)
    case_ids = _chosen("--case", options.cases, suite.cases.by_id)
    hashes = {case_id: content_hash(list(suite.cases.by_id[case_id].columns.items())) for case_id in case_ids}
    items: list[PlannedCase] = []
    all_cases = True
    for name in names:
        agent = suite.agents[name]
        graded = {case_id: key for case_id, key in suite.keys[name].rows.items() if key.expected}
        chosen = [
            case_id for case_id in case_ids if case_id in graded and options.split in (None, graded[case_id].split)
        ]
        all_cases &= len(chosen) == len(graded)
        as_control = delivered_as(agent, control_delivery.get(name))
        with closing(backends[0](as_control)) as for_control, closing(backends[1](agent)) as for_treatment:
            old, new = for_control.open(control), for_treatment.open(treatment)
            for case in map(suite.cases.by_id.__getitem__, chosen):
                blocks, is_copied = (old.view(case), new.view(case)), (name, case.id) in copied
                items.append(PlannedCase(agent, case, hashes[case.id], graded[case.id], *blocks, is_copied))
    if not items:
        cause = "Every field of every answer key is *" if all_cases else "No graded case fits --case and --split"
        raise InputError(f"{cause}, so there is nothing to run.")
    rules = Rules(options.repetitions or suite.settings.repetitions, options.quick, options.confirm)
    all_agents = len(names) == len(suite.agents)
    limits = (suite.settings.max_cost_rise, suite.settings.untested)
    settings = TrialSettings(rules, options.strict, options.run_unaffected, all_agents, all_cases, *limits)
    agents = {item.agent.name: item.agent for item in items}
    earlier = {name: delivery for name, delivery in control_delivery.items() if name in agents}
    return Plan(suite.settings.name, settings, agents, control, treatment, items, earlier)


def _chosen(flag: str, given: Sequence[str], known: Collection[str]) -> list[str]:
    """In the suite's order. A value is a name, or several with commas between."""
    wanted = {part.strip() for value in given for part in ([value] if value in known else value.split(","))}
    for unknown in sorted(wanted.difference(known)):
        raise InputError(f"{flag}: {not_one_of(unknown, known)}")
    return [name for name in known if not wanted or name in wanted]


Item, Terms = PlannedCase, TrialSettings  # their names in a pickle from 0.1.0
