"""All that a trial is, fixed before its first call."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

from memtrial.arms.blocks import Block
from memtrial.arms.delivery import open_view
from memtrial.arms.placebos import padded
from memtrial.arms.revision import delivered_as
from memtrial.arms.systems import Systems
from memtrial.grading.values import Value
from memtrial.options import RunOptions
from memtrial.sources.system import is_system, varies
from memtrial.suite import Suite
from memtrial.suite.agents import Agent
from memtrial.suite.case_histories import scope_of
from memtrial.suite.cases import Case
from memtrial.suite.config import Delivery
from memtrial.suite.keys import KeyRow
from memtrial.verdicts.calls import Call
from memtrial.verdicts.case import GroupName, Subject
from memtrial.verdicts.groups import SMALLEST_GROUP
from memtrial.verdicts.rules import Rules
from memtrial.verdicts.words import Arm
from memtrial_memory import InputError, Version
from memtrial_memory.internal import EntryChange, content_hash, diff_versions, not_one_of

_reuse_key = lru_cache(maxsize=256)(content_hash)  # a case's repetitions ask for it in a row
_NO_VALUE = "(none)"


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

    def block_for(self, call: Call) -> Block:
        block = self.block(call.arm)
        return padded(block, number) if (number := call.placebo) else block

    def groups(self, columns: Sequence[str]) -> tuple[GroupName, ...]:
        """By what the key expects in each field that has a vocabulary, and by `columns`, which may name fields too."""
        names = [
            GroupName(field.name, value)
            for field in self.agent.fields
            if field.name in self.key.expected and (field.name in columns or field.vocabulary)
            for value in _group_values(self.key.expected[field.name])
        ]
        own = (name for name in columns if name not in self.key.expected and self.case.columns.get(name))
        return (*names, *(GroupName(name, " ".join(self.case.columns[name].split())) for name in own))

    def field_names(self, mask: int) -> tuple[str, ...]:
        return tuple(field.name for index, field in enumerate(self.agent.fields) if mask >> index & 1)

    def reuse_key(self, arm: Arm) -> str:
        return _reuse_key(self.agent.fingerprint, self.case_hash, self.block(arm).id)

    def reuse_key_for(self, call: Call) -> str:
        return _reuse_key(self.agent.fingerprint, self.case_hash, self.block_for(call).id)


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
    groups: tuple[str, ...] = ()

    @property
    def whole_suite(self) -> bool:
        return self.all_agents and self.all_cases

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
    """From accepted.csv, as are the next two. None is hashed or stored with the plan."""
    accepted_gaps: frozenset[tuple[str, str]] = frozenset()
    accepted_groups: frozenset[tuple[str, GroupName]] = frozenset()
    lost_runs: bool = False
    """Whether erasure has since taken runs that were given a system's hits."""

    @property
    def is_edit(self) -> bool:
        return self.control.id != self.treatment.id or bool(self.control_delivery)

    @property
    def has_system(self) -> bool:
        return is_system(self.control) or is_system(self.treatment)

    @cached_property
    def builds_vary(self) -> bool:
        """Whether an arm's memory is built anew for each repetition. Its runs then need no placebo to differ."""
        return varies(self.control) or varies(self.treatment)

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
            if was != (now := self.agents[agent].delivery.model_dump(mode="json").get(setting, was))
        ]

    @cached_property
    def case_count(self) -> int:
        return len({item.case_id for item in self.items})

    @property
    def erased(self) -> bool:
        """Whether either version, or a memory that it built, has since lost a text to erasure."""
        return self.control.erased or self.treatment.erased or self.lost_runs

    @cached_property
    def subjects(self) -> list[Subject]:
        spellings: dict[tuple[str, str], GroupName] = {}
        return [self._subject(item, spellings) for item in self.items]

    def _subject(self, item: PlannedCase, spellings: dict[tuple[str, str], GroupName]) -> Subject:
        agent = item.agent.name
        groups = () if self.settings.rules.is_first_method else item.groups(self.settings.groups)
        groups = tuple(spellings.setdefault((name.by, name.value.casefold()), name) for name in groups)
        accepted_groups = tuple(name for name in groups if (agent, name) in self.accepted_groups)
        return Subject(
            agent,
            len(item.agent.fields),
            self.settings.run_unaffected or item.differs,
            item.key.role == "help",
            item.key.reviewed,
            accepted=bool(accepted_groups) or (agent, item.case_id) in self.accepted_cases,
            groups=groups,
            accepted_groups=accepted_groups,
            placebos=item.agent.uses_placebos and not self.builds_vary,
            build=repr(scope_of(item.agent.delivery, item.case)) if self.builds_vary else "",
            key=f"{self.control.id[:12]} {self.treatment.id[:12]} {agent} {item.case_hash[:16]}",
        )

    def by_first_method(self) -> "Plan | None":
        """As 0.1.0 would have planned it. None if the suite has a setting that 0.1.0 had not."""
        if (
            self.settings.groups
            or self.has_system
            or any(agent.settings.placebo is not None for agent in self.agents.values())
        ):
            return None
        return self.with_rules(method=1) if self.settings.rules.treatments == 1 else None

    def with_rules(self, **changes: Any) -> "Plan":
        return replace(self, settings=replace(self.settings, rules=replace(self.settings.rules, **changes)))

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
    options: RunOptions,
    copied: Collection[tuple[str, str]],
    control_delivery: Mapping[str, Delivery | None],
    systems: Systems | None = None,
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
        old, new = open_view(as_control, control, systems), open_view(agent, treatment, systems)
        for case in map(suite.cases.by_id.__getitem__, chosen):
            blocks, is_copied = (old.view(case), new.view(case)), (name, case.id) in copied
            items.append(PlannedCase(agent, case, hashes[case.id], graded[case.id], *blocks, is_copied))
    if not items:
        cause = "Every field of every answer key is *" if all_cases else "No graded case fits --case and --split"
        raise InputError(f"{cause}, so there is nothing to run.")
    rules = Rules(options.repetitions or suite.settings.repetitions, options.quick, options.confirm)
    all_agents = len(names) == len(suite.agents)
    limits = (suite.settings.max_cost_rise, suite.settings.untested, suite.settings.groups)
    settings = TrialSettings(rules, options.strict, options.run_unaffected, all_agents, all_cases, *limits)
    agents = {item.agent.name: item.agent for item in items}
    earlier = {name: delivery for name, delivery in control_delivery.items() if name in agents}
    return Plan(suite.settings.name, settings, agents, control, treatment, items, earlier)


def columns_without_groups(plan: Plan) -> list[str]:
    """Warnings, for those of the suite's `groups` in which too few cases share any value."""
    if not (plan.settings.groups and plan.settings.all_cases):
        return []
    sizes = Counter((subject.agent, name) for subject in plan.subjects for name in subject.groups)
    used = {name.by for (_, name), size in sizes.items() if size >= SMALLEST_GROUP}
    return [
        f'groups: no {SMALLEST_GROUP} cases share a value of "{name}", so it makes no group.'
        for name in plan.settings.groups
        if name not in used
    ]


def _group_values(accepted: Sequence[Value]) -> list[str]:
    """A set is in the group of each of its members. Alternatives make a group of their own."""
    texts = [[value] if isinstance(value, str) else list(value or ()) for value in accepted]
    if len(texts) == 1:
        return texts[0] or [_NO_VALUE]
    return [" | ".join(sorted(", ".join(own) or _NO_VALUE for own in texts))]


def _chosen(flag: str, given: Sequence[str], known: Collection[str]) -> list[str]:
    """In the suite's order. A value is a name, or several with commas between."""
    wanted = {part.strip() for value in given for part in ([value] if value in known else value.split(","))}
    for unknown in sorted(wanted.difference(known)):
        raise InputError(f"{flag}: {not_one_of(unknown, known)}")
    return [name for name in known if not wanted or name in wanted]


Item, Terms = PlannedCase, TrialSettings  # their names in a pickle from 0.1.0
