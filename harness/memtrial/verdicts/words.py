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
    UNREVIEWED = "unreviewed"
    ERRORS = "errors"
    BUDGET = "budget"


class Gate(StrEnum):
    """A whole trial's result."""

    PASS = "pass"
    FAIL = "fail"
    UNDECIDED = "undecided"


ARMS = (Arm.CONTROL, Arm.TREATMENT)
UNFINISHED = (Reason.ERRORS, Reason.BUDGET)
