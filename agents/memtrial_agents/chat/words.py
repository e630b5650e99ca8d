"""Enough English to match a question with a belief, to turn "my" into "the user's", and to quote that back."""

import re
from collections.abc import Sequence

from memtrial_memory import Belief, Kind
from memtrial_memory.internal import excerpt, tokenize

CHAT = "chat"
"""The source of what the chat learns, and the agent of its replies."""
MOST_LISTED = 20
LONGEST_QUOTE = 1000
USER = "user"
THIRD_PERSON = {"am": "is", "have": "has", "do": "does"} | {
    verb: f"{verb}s"
    for verb in (
        *("live", "work", "come", "like", "love", "enjoy", "prefer", "hate", "dislike"),
        *("use", "speak", "own", "drive", "play", "eat", "drink", "manage", "lead"),
    )
}
_SECOND_PERSON = {third: first for first, third in THIRD_PERSON.items()} | {"is": "are", "was": "were"}
_SELF = frozenset({"i", "me", "my", "mine", "myself"})
_FILLER = frozenset(
    re.findall(
        r"\w+",
        """a about again all am an and any anything are as at be been by can could currently d did do does for had
        has have how in is it its just know ll m many much now of on or our please re remember s said say so still tell
        that the their there they this to told us ve was we were what whats when where which who whom whose why will
        with would you your""",
    )
)
_SAME = dict(
    re.findall(
        r"(\w+):(\w+)",
        """called:name named:name home:live age:old favorite:favourite color:colour job:work began:begin begun:begin
        went:go goes:go ran:run broke:break made:make paid:pay sent:send bought:buy wrote:write written:write met:meet
        took:take came:come built:build uses:use used:use using:use""",
    )
)
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|es|(?<!s)s|e)$")


def content(text: str) -> set[str]:
    """The words that say what a text is about, without their endings. "I" and "my" count as "user"."""
    words = (USER if word in _SELF else _SAME.get(word, word) for word in tokenize(text) if word not in _FILLER)
    return {_ENDING.sub("", word) for word in words}


def owners(text: str) -> set[str]:
    """The words of whoever has an "'s"."""
    return content(" ".join(re.findall(r"\b(\w+)['’]s\b", text)))


def about_the_user(text: str) -> str:
    """Other agents read the beliefs too, and to them "I" would mean nothing."""
    if '"' in text or "“" in text:
        return text
    text = re.sub(r"\bI (\w+)", lambda found: f"the user {THIRD_PERSON.get(found[1], found[1])}", text)
    return re.sub(r"\b(?:me|myself)\b", "the user", re.sub(r"\b(?:[Mm]y)\b", "the user's", text))


def to_the_user(text: str) -> str:
    """Only the opening is turned, where there is no doubt of who is meant."""
    if found := re.match(r"The user(?:('s) | (\w+))", text):
        if found[1]:
            return f"Your {text[found.end() :]}"
        if found[2] in (*_SECOND_PERSON, "said", "moved"):
            return f"You {_SECOND_PERSON.get(found[2], found[2])}{text[found.end() :]}"
    return text


def quoted(entry: Belief) -> str:
    text = excerpt(entry.text, LONGEST_QUOTE)
    if entry.kind == Kind.EPISODE:
        said = "you said" if entry.source == CHAT else "this was recorded"
        return f'On {entry.valid_from:%Y-%m-%d} {said}: "{text}"'
    if entry.kind == Kind.TASK:
        return f"Task: {sentence(text)}"
    return sentence(to_the_user(text) if entry.source == CHAT else text)


def listed(title: str, entries: Sequence[Belief]) -> str:
    lines = [f"- {quoted(entry).removeprefix('Task: ')}" for entry in entries[:MOST_LISTED]]
    return "\n".join([title, *lines, *and_more(len(entries) - MOST_LISTED)])


def and_more(count: int) -> list[str]:
    return [f"And {count:,} more."] if count > 0 else []


def sentence(text: str) -> str:
    """With a capital and a full stop. A first word such as "iPhone" or "eu-west-1" is left as it is."""
    first = text.partition(" ")[0]
    text = text[0].upper() + text[1:] if re.fullmatch(r"[a-z']+", first) else text
    return text if re.search(r"[.!?。][\"”')]?$", text) else f"{text}."
