"""What is known of a trial without reading its cases and runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from memtrial.trials.conclusion import Conclusion
from memtrial.verdicts.case import GroupName
from memtrial.verdicts.words import Gate, Verdict
from memtrial.wording import plural
from memtrial_memory.internal import from_micros


@dataclass(frozen=True)
class Invocation:
    """The latest command that worked on a trial."""

    suite_path: str
    control_label: str
    treatment_label: str
    command: str
    """The one that resumes it."""
    exact_command: str
    """The same with version ids, which holds after the files have changed."""
    fresh: bool = False
    """Whether the trial began with --fresh, so that it reuses nothing when resumed either."""
    working_folder: str = "."
    """Where the labels' paths start from."""
    made: int = 0
    cost: float = 0.0
    """US dollars, for the calls made whose cost is known."""
    seconds: float = 0.0
    encoding: str | None = None
    """As --encoding gave it, so that `propose` reads the files alike."""
    adds: int | None = None
    """Those of the calls made that built a system's memories."""
    probed: int | None = None
    """Those that checked that the memory is read. They are not stored as runs."""


@dataclass(frozen=True)
class TrialHead:
    """A trial without its cases and runs."""

    id: str
    name: str
    control_id: str
    treatment_id: str
    grading_hash: str
    invocation: Invocation
    conclusion: Conclusion | None
    """None while it runs, or if it was killed."""
    created_at: int
    updated_at: int
    pruned_at: int | None = None
    """When `prune` took its runs. Its conclusion and its cases' verdicts stay."""

    @property
    def gate(self) -> Gate:
        return self.conclusion.gate if self.conclusion else Gate.UNDECIDED

    @property
    def finished(self) -> bool:
        return self.conclusion is not None and self.conclusion.finished


@dataclass(frozen=True)
class TrialSummary:
    id: str
    suite: str
    gate: Gate
    finished: bool
    control: str
    treatment: str
    control_label: str
    treatment_label: str
    updated_at: datetime
    alarms: list[str]
    verdicts: dict[str, dict[str, int]]
    """By agent, the number of cases with each verdict. Empty while the trial runs, or if it was killed."""
    right: dict[str, dict[str, float]]
    """By agent and arm, the share of screening runs that were right."""
    whole_suite: bool = True
    obstacles: tuple[str, ...] = ()
    """What stands against it apart from its own result, such as a rejection or an earlier failure."""
    pruned: bool = False
    """Whether `prune` has deleted its runs, so that it has no report."""
    harmed_groups: tuple[tuple[str, str], ...] = ()
    """The agent and the label, as BY=VALUE, of each harmed group, whether or not it was accepted."""
    fragile: int = 0
    """The number of fragile cases, groups and whole suites."""
    experiment: str | None = None
    """The id of the latest experiment that it belongs to."""
    untested: tuple[str, ...] = ()
    """A sentence for each reason that a change went untested, unless that was accepted."""
    accepted_untested: bool = False
    """Whether accepted.csv lets an untested change ship."""

    @property
    def inconclusive(self) -> int:
        """The number of such cases, or 0 where `fragile` may already count them all."""
        count = sum(own.get(Verdict.INCONCLUSIVE, 0) for own in self.verdicts.values())
        return count if count > self.fragile else 0

    @property
    def caveat(self) -> str:
        """Why a pass is not shown in green. Empty for a clean one, and for a trial that did not pass."""
        harmed = self.harmed_groups or any(own.get(Verdict.HARMED) for own in self.verdicts.values())
        caveats = {
            "not fully tested": self.untested,
            "on a part of the suite": not self.whole_suite,
            "but cannot be promoted": self.obstacles,
            "as accepted": harmed or self.accepted_untested,
        }
        return next((words for words, holds in caveats.items() if holds), "") if self.gate is Gate.PASS else ""

    @property
    def findings(self) -> str:
        """What went wrong, in a list for people. In a trial that passed, any harm was accepted."""
        cases, accepted = sum(own.get(Verdict.HARMED, 0) for own in self.verdicts.values()), self.gate is Gate.PASS
        counts = {"case": cases, "group": len(self.harmed_groups), "suite": len(self.alarms)}
        harmed = [f"{plural(count, noun)} harmed{' (accepted)' * accepted}" for noun, count in counts.items() if count]
        if any(self.verdicts[agent].get(Verdict.HELPED) for agent in self.alarms):
            harmed[-1] += " where not helped"
        return ", ".join([*harmed, *([f"{self.fragile:,} fragile"] if self.fragile else [])])

    @property
    def state(self) -> str:
        """The gate, in a list for people."""
        gate = f"{self.gate}, pruned" if self.pruned else self.gate if self.verdicts else "running, or killed"
        joint = "but" if self.gate is Gate.PASS else "and"
        return f"{gate}, {joint} {'; '.join(self.obstacles)}" if self.obstacles else gate


def summarise(head: TrialHead, whole_suite: bool, obstacles: Sequence[str]) -> TrialSummary:
    found = head.conclusion
    harmed = [each for each in (found.groups if found else ()) if each.by and each.verdict is Verdict.HARMED]
    return TrialSummary(
        head.id,
        head.name,
        head.gate,
        head.finished,
        head.control_id,
        head.treatment_id,
        head.invocation.control_label,
        head.invocation.treatment_label,
        from_micros(head.updated_at),
        list(found.alarms) if found else [],
        {agent: dict(counts) for agent, counts in found.counts.items()} if found else {},
        {agent: dict(shares) for agent, shares in found.right.items()} if found else {},
        whole_suite,
        tuple(obstacles),
        head.pruned_at is not None,
        tuple((group.agent, GroupName(group.by, group.value).label) for group in harmed),
        sum(check.arm is not None for check in found.placebos) if found else 0,
        untested=tuple(found.untested) if found else (),
        accepted_untested=bool(found and found.accepted_gaps),
    )
