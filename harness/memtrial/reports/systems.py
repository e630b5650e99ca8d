"""In words, for memory systems: what changed in them, what each arm retrieved, where it broke, and what builds took."""

import difflib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from memtrial.sources.system import code_of, is_system
from memtrial.trials.case_result import CaseResult
from memtrial.trials.diagnosis import Diagnosis, Stage, telling_runs
from memtrial.trials.given import hits_of
from memtrial.trials.record import TrialRecord
from memtrial.trials.runs import Run
from memtrial.verdicts.words import ARMS, Arm, Verdict
from memtrial.wording import dollars, duration, listed, plural, whole
from memtrial_agents.systems.base import Remembered
from memtrial_memory import Version
from memtrial_memory.internal import EntryChange, excerpt

STAGES = {
    Stage.STALE: "Stored but stale",
    Stage.NEVER_STORED: "Never stored",
    Stage.NOT_RETRIEVED: "Stored but not retrieved",
    Stage.NOT_USED: "Retrieved but not used",
    Stage.UNKNOWN: "Cannot tell",
}
BUILD_TITLES = ("Arm", "Builds", "Calls", "Tokens in", "Tokens out", "Time", "Cost")
BUILDS_ASIDE = "All that the runs rest on, whenever it was built. Their times are added together."


class Retrieved(NamedTuple):
    """One arm's hits, in a run that shows the harm."""

    arm: Arm
    hits: Sequence[Remembered]
    own: Sequence[Remembered]
    """Those that the other arm did not get."""

    @property
    def texts(self) -> list[str]:
        """For a list that may be cut short, so those that differ come first."""
        return [hit.text for hit in sorted(self.hits, key=lambda hit: hit not in self.own)]


def kind_of(version: Version) -> str:
    """It needs no plug-in, so that a stored trial opens without one."""
    if not is_system(version):
        return plural(len(version.entries), "entry", "entries") if version.entries else "no memory"
    return f"a system of type {json.loads(version.entries[0].metadata['value'])}"


def are_different_kinds(trial: TrialRecord) -> bool:
    """Then the arms have no options in common, and blame has nothing to single out."""
    return trial.plan.has_system and kind_of(trial.plan.control) != kind_of(trial.plan.treatment)


def blame_step(trial: TrialRecord, where: str = "") -> str:
    """The command that finds the cause. Empty if it could not."""
    return "" if are_different_kinds(trial) else f"memtrial blame {trial.id}{where}"


def system_changes(trial: TrialRecord) -> str:
    if are_different_kinds(trial):
        return f"The memory changed from {kind_of(trial.plan.control)} to {kind_of(trial.plan.treatment)}."
    names = [excerpt(change.entry.key.removeprefix("system:"), 60) for change in trial.changes]
    return f"The system's {listed(names)} changed." if names else "The system did not change."


def system_change(change: EntryChange) -> str:
    """What follows "Edited" or "Added"."""
    old, new = code_of(change.before).files, code_of(change.after).files
    if files := [name for name in sorted({*old, *new}) if old.get(name) != new.get(name)]:
        return f"the code in {listed(files)}"
    if change.entry.source:
        return f"the file of {change.entry.source}"
    was = f" (was {excerpt(change.before.text.partition(' = ')[2], 70)})" if change.before and change.after else ""
    return excerpt(change.entry.text, 100) + was


def code_diff(change: EntryChange) -> str:
    """Empty unless the change is to a system's code."""
    old, new = code_of(change.before).files, code_of(change.after).files
    return "\n".join(
        line
        for name in sorted({*old, *new})
        if old.get(name) != new.get(name)
        for line in (name, *_hunks(old.get(name, ""), new.get(name, "")))
    )


def _hunks(old: str, new: str) -> list[str]:
    return list(difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm=""))[2:]


def diagnosis_of(trial: TrialRecord, case: CaseResult) -> Diagnosis | None:
    return trial.diagnoses.get((case.agent, case.case)) if case.verdict is Verdict.HARMED else None


def stage_counts(trial: TrialRecord) -> list[tuple[Stage, int]]:
    return Counter(found.stage for case in trial.cases if (found := diagnosis_of(trial, case))).most_common()


def stages_summary(trial: TrialRecord) -> str:
    return " ".join(f"{STAGES[stage]}: {plural(count, 'case')}." for stage, count in stage_counts(trial))


def how_sure(found: Diagnosis) -> str:
    return f" That holds for {found.runs} of the {found.of} wrong runs examined." * (found.runs < found.of)


def where_it_broke(found: Diagnosis | None) -> str:
    if not found:
        return ""
    entry = f" The entry: “{excerpt(found.entry, 300)}”" if found.entry else ""
    return f"{STAGES[found.stage]}. {found.why}{how_sure(found)}{entry}"


def telling_run(trial: TrialRecord, case: CaseResult, arm: Arm) -> Run | None:
    """Of a harmed case: a right run of the control, or the wrong run of the treatment that the diagnosis describes."""
    if not (trial.plan.has_system and case.verdict is Verdict.HARMED):
        return None
    described = found.run if (found := diagnosis_of(trial, case)) else ""
    return min(telling_runs(case, arm), key=lambda run: run.result.id != described, default=None)


def retrieved(trial: TrialRecord, case: CaseResult) -> Iterator[Retrieved]:
    """For each arm of a harmed case that is a system."""
    found = [run and hits_of(run) for run in (telling_run(trial, case, arm) for arm in ARMS)]
    for arm, hits, others in zip(ARMS, found, reversed(found), strict=True):
        if hits is not None:
            shared = {hit.text for hit in others or ()}
            yield Retrieved(arm, hits, [hit for hit in hits if hit.text not in shared])


def retrieved_lines(trial: TrialRecord, case: CaseResult, most: int = 3, longest: int = 100) -> list[str]:
    quoted = {each.arm: [f"“{excerpt(text, longest)}”" for text in each.texts] for each in retrieved(trial, case)}
    return [f"The {arm} retrieved {listed(texts, most) or 'nothing'}." for arm, texts in quoted.items()]


def build_rows(trial: TrialRecord) -> list[list[str]]:
    """Under `BUILD_TITLES`."""
    counts, notes = ("builds", "calls", "input_tokens", "output_tokens"), trial.notes.get("builds") or {}
    return [
        [arm, *(whole(took[name]) for name in counts), duration(took["seconds"]), dollars(took["cost"])]
        for arm in ARMS
        if (took := notes.get(arm))
    ]


def build_lines(trial: TrialRecord) -> list[str]:
    return [
        f"The {arm}'s system: "
        + ", ".join(map(" ".join, zip(map(str.lower, BUILD_TITLES[1:]), cells, strict=True)))
        + "."
        for arm, *cells in build_rows(trial)
    ]
