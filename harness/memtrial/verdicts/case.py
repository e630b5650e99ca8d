"""One agent on one case: its runs so far, and what they suggest."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from memtrial.verdicts.evidence import Evidence
from memtrial.verdicts.words import Arm, Phase, Status

WHOLE_ANSWER = -1
"""A mask of fields with every bit set."""
MOST_PAIRS = 40
QUICK_PAIRS = 2
GIVE_UP = 0.1
# Screening each field, and for help, multiplies the false suspects, so those are given up sooner.
_GIVE_UP_SOONER = 0.2
_MOST_BLIND_PAIRS = 4
"""After this many in a row, the control is not going to answer."""
_UNLIKELY = 0.004


@dataclass(frozen=True)
class Rules:
    repetitions: int = 5
    quick: bool = False
    confirm: bool = True

    @property
    def suspect_drop(self) -> int:
        """40% of the runs: two of five."""
        return math.ceil(self.repetitions * 2 / 5)

    @property
    def suspect_rise(self) -> int:
        return math.ceil(self.repetitions * 3 / 5)


class Subject(NamedTuple):
    """What the schedule needs to know of an agent and a case."""

    agent: str
    field_count: int = 1
    affected: bool = True
    is_help: bool = False
    reviewed: bool = True
    accepted: bool = False
    """Its harm is intended. It keeps its verdict, but fails no gate and leaves the whole-suite test."""

    @property
    def can_fail(self) -> bool:
        return self.reviewed and not self.accepted


class Outcome(NamedTuple):
    wrong: int
    """A bit for each wrong field."""
    status: Status = Status.ANSWERED
    reused: bool = False
    blank: bool = False
    """Wrong for want of a usable value, as when the agent is down."""
    empty: bool = False
    """Right, but only because the reply names no field and every field may be left out."""


Pairs = dict[Arm, list[Outcome]]


class Suspicion:
    """That some fields pass more often in the arm `better`. It is tested only on runs made after it arose."""

    __slots__ = ("against", "better", "evidence", "mask", "worse")

    def __init__(self, mask: int, better: Arm, worse: Arm, floor: float) -> None:
        self.mask, self.better, self.worse = mask, better, worse
        self.evidence = Evidence(0)
        """From every pair, since to leave some out by their outcome would favour a conviction."""
        self.against = Evidence(floor)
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
        *("blind", "blind_pairs", "empty_is_wrong", "failed_as_empty", "harm", "help"),
        *("missing", "runs", "screened", "subject", "waiting", "weighed"),
    )

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.runs: dict[Phase, Pairs] = {}
        self.waiting = 0
        self.missing = 0
        self.screened = False
        self.weighed = 0
        self.harm: Suspicion | None = None
        self.help: Suspicion | None = None
        self.empty_is_wrong = False
        self.failed_as_empty = 0
        """The treatment's screening runs that are wrong only because the control gave no empty reply."""
        self.blind_pairs = 0
        """Confirming pairs in a row where the treatment was wrong and the control gave nothing to compare it with."""
        self.blind = False
        """The control was not answering as it should, so harm could have gone unseen."""

    def record(self, phase: Phase, arm: Arm, outcome: Outcome) -> None:
        if outcome.status is Status.MISSING:
            self.missing += 1
        else:
            self.pairs(phase)[arm].append(self._judged(outcome))

    def pairs(self, phase: Phase) -> Pairs:
        if phase not in self.runs:
            self.runs[phase] = {Arm.CONTROL: [], Arm.TREATMENT: []}
        return self.runs[phase]

    def outcomes(self, arm: Arm) -> list[Outcome]:
        return [outcome for phase, pairs in self.runs.items() if phase is not Phase.HEALTH for outcome in pairs[arm]]

    def screening_left(self, phase: Phase, rules: Rules) -> range:
        """The numbers of the pairs to run next in a round of screening. Empty when the round is over."""
        control, treatment = self.pairs(phase).values()
        if rules.quick and not control:
            return range(min(QUICK_PAIRS, rules.repetitions))
        kinds = {(outcome.wrong, outcome.blank, outcome.empty) for outcome in control + treatment}
        agree = rules.quick and len(kinds) == 1 and not control[0].blank
        return range(len(control), 0 if agree else rules.repetitions)

    def fails_to_reply(self, arm: Arm) -> bool:
        """Whether it mostly crashes or is cut off in screening. A control that does leaves nothing to compare with."""
        return _mostly(outcome.status in (Status.CRASHED, Status.CUT_OFF) for outcome in self.pairs(Phase.SCREEN)[arm])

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

    def name_suspects(self, rules: Rules) -> None:
        """Screen each field as well as the whole answer, and fix what to confirm before any fresh run."""
        self.screened = True
        pairs = self.pairs(Phase.SCREEN)
        if not any(outcome.empty for outcome in pairs[Arm.CONTROL]):
            self.empty_is_wrong = True
            self.failed_as_empty = sum(outcome.empty for outcome in pairs[Arm.TREATMENT])
            pairs[Arm.TREATMENT] = list(map(self._judged, pairs[Arm.TREATMENT]))
        unanswered = sum(outcome.blank for outcome in pairs[Arm.CONTROL])
        if not unanswered and len({outcome.wrong for outcomes in pairs.values() for outcome in outcomes}) == 1:
            return
        masks = [WHOLE_ANSWER, *(1 << index for index in range(self.subject.field_count))]
        drops = {mask: self.drop(Phase.SCREEN, mask) for mask in masks}
        worst, best = max(masks, key=drops.__getitem__), min(masks, key=drops.__getitem__)
        if drops[worst] >= rules.suspect_drop:
            floor = GIVE_UP if drops[WHOLE_ANSWER] >= rules.suspect_drop else _GIVE_UP_SOONER
            self.harm = Suspicion(worst, Arm.CONTROL, Arm.TREATMENT, floor)
        elif drops[WHOLE_ANSWER] + unanswered >= rules.suspect_drop:  # it would be a suspect, had those been right
            self.harm = Suspicion(WHOLE_ANSWER, Arm.CONTROL, Arm.TREATMENT, GIVE_UP) if rules.confirm else None
            self.blind = not rules.confirm
        if -drops[best] >= rules.suspect_rise:
            self.help = Suspicion(best, Arm.TREATMENT, Arm.CONTROL, _GIVE_UP_SOONER)

    def drop(self, phase: Phase, mask: int = WHOLE_ANSWER) -> int:
        pairs = self.pairs(phase)
        return passes(pairs[Arm.CONTROL], mask) - passes(pairs[Arm.TREATMENT], mask)

    def fair_drop(self, phase: Phase) -> int:
        """With both arms judged alike, so that chance alone is as likely to make it negative as positive."""
        return self.drop(phase) - (self.failed_as_empty if phase is Phase.SCREEN else 0)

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
        if self.blind or self.weighed >= MOST_PAIRS or (self.harm and self.harm.is_confirmed(harm_threshold)):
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
        before, since = self._control(Phase.SCREEN), self._control(Phase.CONFIRM)
        unanswered = [outcome for outcome in since if outcome.blank and outcome.wrong & self.harm.mask]
        if self.weighed >= MOST_PAIRS and 4 * len(unanswered) > len(since):
            return True
        # A broken agent may give a well-formed wrong answer. Then both arms fail alike, and the control far too often.
        mask, pairs = self.harm.mask, zip(since, self.runs[Phase.CONFIRM][Arm.TREATMENT], strict=False)
        failed = list(takewhile(lambda pair: pair[0].wrong & pair[1].wrong & mask, reversed(list(pairs))))
        wrong = len(before) - passes(before, mask)
        return math.prod((wrong + 1 + run) / (len(before) + 2 + run) for run in range(len(failed))) < _UNLIKELY

    def _control(self, phase: Phase) -> list[Outcome]:
        return self.pairs(phase)[Arm.CONTROL]

    def _judged(self, outcome: Outcome) -> Outcome:
        """A reply that names no field is no answer, unless the control answers that way too."""
        if outcome.empty and self.empty_is_wrong:
            return Outcome((1 << self.subject.field_count) - 1, Status.MALFORMED, outcome.reused, blank=True)
        return outcome


def passes(outcomes: Sequence[Outcome], mask: int = WHOLE_ANSWER) -> int:
    return sum(not outcome.wrong & mask for outcome in outcomes)


def _mostly(flags: Iterable[bool]) -> bool:
    return sum(1 if flag else -1 for flag in flags) > 0
