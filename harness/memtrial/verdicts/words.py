"""The names of arms, phases, verdicts, reasons and gates."""

from enum import StrEnum


class Arm(StrEnum):
    CONTROL = "control"
    TREATMENT = "treatment"


class Phase(StrEnum):
    SCREEN = "screen"
    CONFIRM = "confirm"
    RECHECK = "recheck"  # screening again, for a whole-suite alarm that rested on reused runs
    HEALTH = "health"  # the control on a case that it has answered, to see whether the agent is still up
    GROUP = "group"  # a fresh pair for the test of a group, or of the whole suite
    PLACEBO = "placebo"  # the search for the fillers that change a harmed case most
    PLACEBO_TEST = "placebo_test"  # fresh runs that compare those with both arms


class Status(StrEnum):
    """How a run ended. Only a missing run is neither right nor wrong."""

    ANSWERED = "answered"
    MALFORMED = "malformed"
    CUT_OFF = "cut_off"
    CRASHED = "crashed"
    MISSING = "missing"


class Verdict(StrEnum):
    """What the edit did to one agent on one case."""

    HARMED = "harmed"
    INCONCLUSIVE = "inconclusive"
    HELPED = "helped"
    NO_CHANGE = "no_change"


class Reason(StrEnum):
    CONFIRMED = "confirmed"
    UNCONFIRMED = "unconfirmed"
    STABLE = "stable"
    FLAKY = "flaky"
    UNAFFECTED = "unaffected"
    STILL_WRONG = "still_wrong"
    BASELINE_WRONG = "baseline_wrong"
    NOISY = "noisy"
    FRAGILE = "fragile"
    SOME_CASES = "some_cases"  # of a group: some of its cases are harmed, but it was not shown to be as a whole
    UNREVIEWED = "unreviewed"
    ERRORS = "errors"
    BUDGET = "budget"


class Gate(StrEnum):
    """A whole trial's result."""

    PASS = "pass"
    FAIL = "fail"
    UNDECIDED = "undecided"


ARMS = (Arm.CONTROL, Arm.TREATMENT)
PLACEBO_PHASES = (Phase.PLACEBO, Phase.PLACEBO_TEST)
UNFINISHED = (Reason.ERRORS, Reason.BUDGET)
