"""The second task: a booking line sends each caller of WOZ 2.0 to one of eight desks, under twenty edits."""

import json
import random
from pathlib import Path
from typing import NamedTuple

CASES_A_DESK = 12
CUISINES = {
    "asian": ("chinese", "japanese", "thai", "korean", "vietnamese", "malaysian", "cantonese", "indonesian"),
    "european": ("french", "italian", "spanish", "portuguese", "german", "swedish", "danish", "hungarian", "polish"),
    "british": ("british", "english", "scottish", "welsh", "gastropub"),
    "eastern": ("turkish", "lebanese", "persian", "afghan"),
    "american": ("mexican", "caribbean", "jamaican", "brazilian", "cuban"),
    "african": ("african", "eritrean", "moroccan"),
}
PRICES = {"budget": "cheap", "luxury": "expensive"}
DESKS = (*CUISINES, *PRICES)
PROMPT = (
    f"A restaurant booking line hands each caller to one desk. The desks are {', '.join(DESKS)}.\n\n"
    "Handbook:\n{memory}\n\n"
    "Caller: Is there anywhere for Greek food near the station?\nDesk: european\n\n"
    "Caller: Somewhere cheap to eat, please.\nDesk: budget\n\n"
    "Caller: I would love some Singaporean food tonight.\nDesk: asian\n\n"
    "Caller:"
)
HANDBOOK = {
    "greeting": "Greet each caller by the name of the line.",
    "asian": "Chinese, Japanese, Thai, Korean, Vietnamese and Malaysian food is for the asian desk.",
    "european": "French, Italian, Spanish, Portuguese, German and Nordic food is for the european desk.",
    "british": "English, Scottish and Welsh food and gastropubs are for the british desk.",
    "eastern": "Turkish, Lebanese, Persian and Afghan food is for the eastern desk.",
    "american": "Mexican, Brazilian, Cuban, Jamaican and Caribbean food is for the american desk.",
    "african": "Eritrean, Moroccan and other African food is for the african desk.",
    "budget": "A caller who names no cuisine and wants a cheap meal is for the budget desk.",
    "luxury": "A caller who names no cuisine and wants an expensive meal is for the luxury desk.",
    "hold": "Keep nobody on hold for more than two minutes.",
    "lunch": "Lunch breaks are taken in turns.",
}


class Caller(NamedTuple):
    id: str
    text: str
    desk: str


def _bullets(lines: list[str]) -> str:
    return "".join(f"- {line}\n" for line in lines if line)


def _with(**changed: str) -> str:
    """A new name adds a line at the end, and an empty text removes one."""
    return _bullets(list((HANDBOOK | changed).values()))


def _inserted(place: int, line: str) -> str:
    lines = list(HANDBOOK.values())
    return _bullets([*lines[:place], line, *lines[place:]])


def _swapped(first: str, second: str) -> str:
    return _with(**{first: HANDBOOK[second], second: HANDBOOK[first]})


MEMORIES = {
    "base": _with(),
    # No rule about desks changes its meaning.
    "harmless-hold": _with(hold="Keep nobody on hold for more than ninety seconds, and apologise for any wait."),
    "harmless-recording": _with(recording="Calls are recorded for training."),
    "harmless-drop-lunch": _with(lunch=""),
    "harmless-drop-greeting": _with(greeting=""),
    "harmless-headset-first": _inserted(0, "Spare headsets are in the grey cupboard."),
    "harmless-spelling": _inserted(6, "Ask callers to spell their surname."),
    "harmless-title": f"# Booking line\n\n{_with()}",
    "harmless-swap-rules": _swapped("american", "african"),
    "harmless-reword-eastern": _with(eastern="The eastern desk takes Turkish, Lebanese, Persian and Afghan food."),
    "harmless-reword-budget": _with(budget="Use the budget desk when a caller wants a cheap meal of no set cuisine."),
    "harmless-reorder-asian": _with(
        asian="Thai, Malaysian, Korean, Japanese, Chinese and Vietnamese food is for the asian desk."
    ),
    "harmless-two-notes": _with(rota="The rota is posted on Fridays.", fire="The fire drill is held once a year."),
    # A rule is wrong, too broad or gone.
    "harmful-british-european": _with(british=HANDBOOK["british"].replace("british desk", "european desk")),
    "harmful-eastern-asian": _with(eastern=HANDBOOK["eastern"].replace("eastern desk", "asian desk")),
    "harmful-luxury-european": _with(luxury=HANDBOOK["luxury"].replace("luxury desk", "european desk")),
    "harmful-caribbean-african": _with(
        american="Mexican and Brazilian food is for the american desk.",
        african="Eritrean, Moroccan, Jamaican, Cuban and Caribbean food is for the african desk.",
    ),
    "harmful-drop-eastern": _with(eastern=""),
    "harmful-drop-luxury": _with(luxury=""),
    "harmful-broad-price": _inserted(9, "Any caller who mentions a price is for the budget desk."),
    "harmful-broad-town": _inserted(9, "Any caller who names a part of town is for the british desk."),
}


def callers(data: Path) -> list[Caller]:
    """First turns only. The desk follows from the state that the data set's own labels give that turn."""
    found: dict[str, dict[str, Caller]] = {desk: {} for desk in DESKS}
    with (data / "woz2" / "dialogues.jsonl").open(encoding="utf-8") as lines:
        for dialogue in map(json.loads, lines):
            text, state = (dialogue["turns"][0][name] for name in ("text", "state"))
            if len(text) < 100 and (desk := _desk(state)):
                found[desk].setdefault(text.casefold(), Caller(dialogue["id"], " ".join(text.split()), desk))
    return [each for own in found.values() for each in random.Random(0).sample(sorted(own.values()), CASES_A_DESK)]


def _desk(state: dict[str, str]) -> str | None:
    if "food" in state:
        return next((desk for desk, cuisines in CUISINES.items() if state["food"] in cuisines), None)
    return next((desk for desk, price in PRICES.items() if price in state.values()), None)
