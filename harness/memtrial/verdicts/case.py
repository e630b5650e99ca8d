"""One agent on one case: its runs so far, and what they suggest."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from memtrial.verdicts.calls import Call, Outcome
from memtrial.verdicts.evidence import Evidence
from memtrial.verdicts.rules import Rules
from memtrial.verdicts.words import ARMS, Arm, Phase, Status

WHOLE_ANSWER = -1
"""A mask of fields with every bit set."""
_MOST_BLIND_PAIRS = 4
"""After this many in a row, the control is not going to answer."""
_UNLIKELY = 0.004
_Z_OF_DRIFT = 3.7


class GroupName(NamedTuple):
    by: str
    """A field or a column."""
    value: str

    @property
    def label(self) -> str:
        return f"{self.by}={self.value}"


class Subject(NamedTuple):
    """What the schedule needs to know of an agent and a case."""

    agent: str
    field_count: int = 1
    affected: bool = True
    is_help: bool = False
    reviewed: bool = True
    accepted: bool = False
    """Its harm is intended. It keeps its verdict, but fails no gate and leaves the tests of groups and suites."""
    groups: tuple[GroupName, ...] = ()
    accepted_groups: tuple[GroupName, ...] = ()
    placebos: bool = False
    key: str = ""
    """The order of its runs is drawn from this."""
    build: str = ""
    """Whose memory it gets, if a system builds that anew for each repetition. Such cases succeed and fail together."""

    @property
    def can_fail(self) -> bool:
        return self.reviewed and not self.accepted


Pairs = dict[Arm, list[Outcome]]


class Padded(NamedTuple):
    """An arm's memory with a placebo's fillers put in. Placebo 0 has none."""

    arm: Arm
    placebo: int = 0


@dataclass
class PlaceboCheck:
    finished: bool = False
    excuse: Padded | None = None
    """Fillers that broke the control about as badly as the edit does, or that mended the treatment."""


class Suspicion:
    """That some fields pass more often in the arm `better`. It is tested only on runs made after it arose."""

    __slots__ = ("against", "better", "evidence", "mask", "worse")

    def __init__(self, mask: int, better: Arm, worse: Arm, rules: Rules, is_main: bool = False) -> None:
        self.mask, self.better, self.worse = mask, better, worse
        self.evidence = rules.evidence()
        """From every pair, since to leave some out by their outcome would favour a conviction."""
        self.against = Evidence(rules.floor(is_main))
        """From the pairs that could have shown the change. Only these may clear it."""

    @property
    def given_up(self) -> bool:
        return self.against.given_up

    def is_confirmed(self, threshold: float) -> bool:
        return self.evidence.peak >= threshold

    def is_open(self, threshold: float) -> bool:
        return not self.given_up and not self.is_confirmed(threshold)


class CaseState:
    __slots__ = (
        *("_held", "blind", "blind_pairs", "empty_is_wrong", "failed_as_empty", "harm", "help"),
        *("missing", "placebos", "rules", "runs", "screened", "subject", "waiting", "weighed"),
    )

    def __init__(self, subject: Subject, rules: Rules) -> None:
        self.subject = subject
        self.rules = rules
        self.runs: dict[Phase, Pairs] = {}
        self._held: list[tuple[Call, Outcome]] = []
        self.waiting = 0
        self.missing = 0
        self.screened = False
        self.weighed = 0
        self.harm: Suspicion | None = None
        self.help: Suspicion | None = None
        self.placebos: PlaceboCheck | None = None
        self.empty_is_wrong = False
        self.failed_as_empty = 0
        """The treatment's screening runs that are wrong only because the control gave no empty reply."""
        self.blind_pairs = 0
        """Confirming pairs in a row where the treatment was wrong and the control gave nothing to compare it with."""
        self.blind = False
        """The control was not answering as it should, so harm could have gone unseen."""

    def record(self, phase: Phase, arm: Arm, outcome: Outcome) -> None:
        self.pairs(phase)[arm].append(self.judged(outcome))

    def hold(self, call: Call, outcome: Outcome) -> None:
        """Runs finish in any order, and a replay reads them by number. So they count once all are in."""
        if outcome.status is Status.MISSING:
            self.missing += 1
        else:
            self._held.append((call, outcome))

    def release(self) -> None:
        for call, outcome in sorted(self._held):
            self.record(call.phase, call.arm, outcome)
        self._held.clear()

    def pairs(self, phase: Phase) -> Pairs:
        if phase not in self.runs:
            self.runs[phase] = {Arm.CONTROL: [], Arm.TREATMENT: []}
        return self.runs[phase]

    def outcomes(self, arm: Arm) -> list[Outcome]:
        return [outcome for phase, pairs in self.runs.items() if phase is not Phase.HEALTH for outcome in pairs[arm]]

    @property
    def masks(self) -> list[int]:
        """The whole answer, and each field."""
        count = self.subject.field_count
        return [WHOLE_ANSWER, *(1 << index for index in range(count if count > 1 else 0))]

    def fails_to_reply(self, arm: Arm) -> bool:
        """Whether it mostly crashes or is cut off in screening."""
        return _mostly(not replied(outcome) for outcome in self.pairs(Phase.SCREEN)[arm])

    @property
    def control_always_answers(self) -> bool:
        return self.screened and not any(outcome.blank for outcome in self._control(Phase.SCREEN))

    @property
    def control_never_answers_right(self) -> bool:
        """It mostly gave no answer in screening, and has not been right since. The case or an outage may be why."""
        control = self.outcomes(Arm.CONTROL)
        return _mostly(outcome.blank for outcome in self._control(Phase.SCREEN)) and not passes(control)

    def control_is_down(self, phase: Phase) -> bool:
        return self.control_always_answers and _mostly(outcome.blank for outcome in self._control(phase))

    def end_screening(self) -> None:
        self.screened = True
        pairs = self.pairs(Phase.SCREEN)
        if not any(outcome.empty for outcome in pairs[Arm.CONTROL]):
            self.empty_is_wrong = True
            self.failed_as_empty = sum(outcome.empty for outcome in pairs[Arm.TREATMENT][: self.rules.repetitions])
            pairs[Arm.TREATMENT] = list(map(self.judged, pairs[Arm.TREATMENT]))

    def fair_drop(self, phase: Phase) -> int:
        """With both arms judged alike, so that chance alone is as likely to make it negative as positive."""
        control, treatment = (outcomes[: self.rules.repetitions] for outcomes in self.pairs(phase).values())
        return passes(control) - passes(treatment) - (self.failed_as_empty if phase is Phase.SCREEN else 0)

    def weigh_last_pair(self, agent_is_up: bool) -> None:
        """`agent_is_up` says that the agent answered other cases between this one's screening and its confirmation."""
        control, treatment = self.pairs(Phase.CONFIRM).values()
        if len(control) == self.weighed:
            return
        self.weighed += 1
        latest = {Arm.CONTROL: control[-1], Arm.TREATMENT: treatment[-1]}
        is_blind = bool(self.harm and control[-1].blank and control[-1].wrong & treatment[-1].wrong & self.harm.mask)
        self.blind_pairs = self.blind_pairs + 1 if is_blind else 0
        for suspicion in filter(None, (self.harm, self.help)):
            if not suspicion.given_up:
                passed = [not latest[arm].wrong & suspicion.mask for arm in (suspicion.better, suspicion.worse)]
                suspicion.evidence.add(*passed)
                if not (is_blind and suspicion is self.harm):
                    suspicion.against.add(*passed)
        if self.harm and self.blind_pairs >= _MOST_BLIND_PAIRS and not self.harm.given_up:
            # A single outage that covered both the screening and these pairs would have shown in between.
            self.harm.against.given_up = agent_is_up and self.control_never_answers_right
            self.blind = not self.harm.given_up

    def needs_pair(self, harm_threshold: float, help_threshold: float) -> bool:
        if (
            self.blind
            or self.weighed >= self.rules.most_pairs
            or (self.harm and self.harm.is_confirmed(harm_threshold))
        ):
            return False
        return bool(
            (self.harm and self.harm.is_open(harm_threshold)) or (self.help and self.help.is_open(help_threshold))
        )

    @property
    def control_changed(self) -> bool:
        """Whether the control stopped answering as it did in screening, while it was needed to clear a suspect."""
        if Phase.RECHECK in self.runs and self.control_is_down(Phase.RECHECK):
            return True
        if not self.harm or Phase.CONFIRM not in self.runs:
            return False
        since = self._control(Phase.CONFIRM)
        unanswered = [outcome for outcome in since if outcome.blank and outcome.wrong & self.harm.mask]
        if self.weighed >= self.rules.most_pairs and 4 * len(unanswered) > len(since):
            return True
        # A broken agent may give a well-formed wrong answer. Then both arms fail alike, and the control far too often.
        mask, pairs = self.harm.mask, zip(since, self.runs[Phase.CONFIRM][Arm.TREATMENT], strict=False)
        failed = list(takewhile(lambda pair: pair[0].wrong & pair[1].wrong & mask, reversed(list(pairs))))
        return self.chance_of_failing(len(failed), mask) < _UNLIKELY

    def chance_of_failing(self, times: int, mask: int) -> float:
        """That the control fails so many times in a row, if it is as it was in screening."""
        before = self._control(Phase.SCREEN)
        wrong = len(before) - passes(before, mask)
        return math.prod((wrong + 1 + run) / (len(before) + 2 + run) for run in range(times))

    def _control(self, phase: Phase) -> list[Outcome]:
        return self.pairs(phase)[Arm.CONTROL]

    def judged(self, outcome: Outcome) -> Outcome:
        """A reply that names no field is no answer, unless the control answers that way too."""
        if outcome.empty and self.empty_is_wrong:
            return Outcome((1 << self.subject.field_count) - 1, Status.MALFORMED, outcome.reused, blank=True)
        return outcome


def passes(outcomes: Sequence[Outcome], mask: int = WHOLE_ANSWER) -> int:
    return sum(not outcome.wrong & mask for outcome in outcomes)


def pass_rate(outcomes: Sequence[Outcome], mask: int = WHOLE_ANSWER) -> float:
    return passes(outcomes, mask) / len(outcomes)


def has_drifted(before: Pairs, after: Pairs, mask: int) -> bool:
    """Whether a harm has shrunk far more than chance explains, as when the agent breaks or falls back on a default."""
    fall, rise = (_z_of_fall(before[arm], after[arm], mask) * sign for arm, sign in zip(ARMS, (1, -1), strict=True))
    return max(fall, rise, (fall + rise) / math.sqrt(2)) >= _Z_OF_DRIFT


def _z_of_fall(before: Sequence[Outcome], after: Sequence[Outcome], mask: int) -> float:
    both = pass_rate([*before, *after], mask)
    variance = both * (1 - both) * (1 / len(before) + 1 / len(after))
    return variance and (pass_rate(before, mask) - pass_rate(after, mask)) / math.sqrt(variance)


def replied(outcome: Outcome) -> bool:
    return outcome.status not in (Status.CRASHED, Status.CUT_OFF)


def _mostly(flags: Iterable[bool]) -> bool:
    return sum(1 if flag else -1 for flag in flags) > 0
