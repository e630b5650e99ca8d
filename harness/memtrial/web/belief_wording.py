"""What the app says of a change to a belief. Some functions also return whether it made a difference."""

from collections.abc import Sequence

from memtrial.wording import listed, plural
from memtrial_memory import Belief, BeliefStatus, Impact, Observation
from memtrial_memory.internal import excerpt, forecasts, user_of

_LOOK_AGAIN = "Look at what the page now shows, then send it again if you still mean to."
_HELD = (BeliefStatus.ACTIVE, BeliefStatus.DISPUTED)


def impact_summary(impact: Impact) -> str:
    counts = (
        (impact.beliefs, "derived belief"),
        (impact.decisions, "decision"),
        (impact.actions, "pending action"),
        (impact.replies, "chat reply", "chat replies"),
    )
    return listed([plural(len(records), *nouns) for records, *nouns in counts if records])


def believed(outcome: forecasts.Outcome) -> str:
    belief, user = outcome.belief, user_of(outcome.belief.metadata)
    whose = f' for the user "{excerpt(user)}"' if user else ""
    if not outcome.is_new:
        return _joined(f"That was already believed{whose}, and is reinforced.", *_reservations(belief))
    return _joined(
        f"Believed{whose}." if belief.status == BeliefStatus.ACTIVE else f"Recorded{whose}.", *_arrival(outcome)
    )


def supported(before: Belief, outcome: forecasts.Outcome) -> tuple[str, bool]:
    belief = outcome.belief
    if outcome.is_new:
        return _joined("Supported, as a new generation.", *_arrival(outcome)), True
    if belief.id != before.id:
        which = "the present generation" if belief.status in _HELD else f"generation {belief.generation}"
        said = f"This reinforced {which}, which says the same, and made no new one."
        return _joined(said, *_reservations(belief)), True
    if belief.status in _HELD:
        return _joined("Supported.", *_reservations(belief)), True
    return f"The evidence is recorded, but it is still {belief.status}. What holds now has not changed.", False


def withdrawn(before: Belief, outcome: forecasts.Outcome) -> tuple[str, bool]:
    belief = outcome.belief
    if belief.status == before.status:
        return f"It was already {belief.status}, and stays so. The evidence is recorded.", False
    won = (f"{_quoted([side])} is no longer disputed, and holds." for side in outcome.settled)
    return _joined(
        "Retracted." if belief.status == BeliefStatus.RETRACTED else "Contradicted.", *won, _fell(outcome)
    ), True


def resolved(outcome: forecasts.Outcome) -> str:
    others = len(outcome.ended)
    sides = "The other side is" if others == 1 else f"The other {others:,} sides are"
    return _joined("Resolved.", f"{sides} revised.", _fell(outcome))


def observed(observation: Observation) -> tuple[str, bool]:
    if observation.pending:
        return f"{observation.pending} The evidence is kept, and waits for a judge.", False
    outcomes = ((name, getattr(observation, name)) for name in ("learned", "supported", "contradicted", "disputed"))
    said = [f"{name.capitalize()}: {_quoted(beliefs)}." for name, beliefs in outcomes if beliefs]
    return _joined("Weighed.", *(said or ["No belief changed, and the text is kept as an episode."])), bool(said)


def unseen_replacement(outcome: forecasts.Outcome) -> str:
    return f"Nothing was changed yet, since this would replace {_quoted(outcome.ended)}. {_LOOK_AGAIN}"


def stale_evidence(belief: Belief) -> str:
    state = belief.status if belief.status in _HELD else f"already {belief.status}"
    return f"Nothing was changed: the page was out of date. This {belief.kind} is {state}. {_LOOK_AGAIN}"


def stale_dispute(chosen: Belief, sides: Sequence[Belief]) -> str:
    if not sides:
        return f"Nothing was changed: the side that you chose is no longer disputed. It is {chosen.status}."
    changed = f"the dispute, or what rests on it, is not as the page showed. It has {plural(len(sides), 'side')}."
    return f"Nothing was changed: {changed} {_LOOK_AGAIN}"


def _arrival(outcome: forecasts.Outcome) -> list[str]:
    """What a new generation did."""
    status = outcome.belief.status
    if status == BeliefStatus.DISPUTED:
        return ["It only joins the key's dispute, and replaces nothing."]
    if status != BeliefStatus.ACTIVE:
        return [f"It is {status}, since it is about another time. What holds now has not changed."]
    return [f"It replaces {_quoted(outcome.ended)}.", _fell(outcome)] if outcome.ended else []


def _reservations(belief: Belief) -> list[str]:
    return [
        "" if belief.status == BeliefStatus.ACTIVE else f"It is still {belief.status}.",
        "It stays quarantined, so no agent recalls it." if belief.quarantined else "",
    ]


def _fell(outcome: forecasts.Outcome) -> str:
    return f"That brought down {impact_summary(outcome.fallen)}." if outcome.fallen else ""


def _quoted(beliefs: Sequence[Belief]) -> str:
    return listed([f'"{excerpt(belief.text).removesuffix(".")}"' for belief in beliefs], 3)


def _joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))
