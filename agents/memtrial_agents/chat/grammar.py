"""What the rules can read in a message. It is pure, and leaves alone whatever it is unsure of."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from memtrial_agents.chat.words import THIRD_PERSON, about_the_user, content, sentence

NOTES = "chat.notes"
MOST_SENTENCES = 20
_NOT = " (not)"
_Verb = Literal[
    "why", "tasks", "profile", "greet", "thank", "add_task", "finish", "forget", "yes", "no", "undo", "ask", "unclear"
]


@dataclass(frozen=True)
class Statement:
    key: str
    text: str
    value: str
    several: bool = False
    """Whether it is one of several values, and so is no rival to the others."""
    is_update: bool = False
    """Whether its sentence says that something changed, with "now", "actually" or "changed to"."""
    instead_of: str = ""
    """The old value, if it names one."""
    is_partial: bool = False
    """Whether its sentence has a clause that was not read, such as "For new customers," or "but I was wrong"."""

    @property
    def opposite(self) -> "Statement":
        """For finding what this one contradicts."""
        return replace(self, key=self.key.removesuffix(_NOT) if self.key.endswith(_NOT) else self.key + _NOT)

    def says_the_same(self, other: "Statement") -> bool:
        return (self.key, _bare(self.value)) == (other.key, _bare(other.value))

    def ends(self, old: "Statement") -> bool:
        """Whether it plainly says that `old` is over. One subject is not enough: a dog has a name and an age."""
        if self.opposite.says_the_same(old):
            return True
        if self.several or self.key != old.key:
            return False
        if self.instead_of:
            return _bare(self.instead_of) == _bare(old.value)
        kind = _kind(self.value)
        if kind == "name" and re.search(r"(?<!name) (?:is|are) [^\Wa-z\d]", self.text):
            return False  # "My manager is Irish" looks just like "My manager is Bo"
        may_be_both = kind.endswith("name") or " are " in self.text  # Lisbon and Portugal, or two servers
        return bool(kind) and kind == _kind(old.value) and (self.is_update or not may_be_both)

    def may_end(self, old: "Statement | None") -> bool:
        """Whether that is worth a question, for a belief on the same subject."""
        kinds = {_kind(value).rpartition(" ")[2] for value in (self.value, old.value if old else "")}
        return not self.several and not (old and old.key.endswith(_NOT)) and (self.is_update or len(kinds - {""}) < 2)


@dataclass(frozen=True)
class Command:
    verb: _Verb
    about: str = ""


def _pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


_BREAK = re.compile(r"\n|(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St|vs)\.)(?<!Mrs\.)(?<!\.[a-z]\.) ")
_LEAD_IN = _pattern(
    r"^(?:(?:hi|hello|hey|ok|okay|actually|also|and|please|fyi|btw|by the way|sorry|correction)[,:!]? "
    r"(?!there\W*$)|no, |now )+"
)
_REQUEST = _pattern(
    r"^(?!will you forget)(?:can|could|would|will) you (?:please )?(?=remind|forget|remember (?:that|to)|add|mark)"
)
_CONTRACTIONS = {"i'm": "I am", "i've": "I have", "don't": "do not", "isn't": "is not", "aren't": "are not", "i": "I"}
_COMMANDS: tuple[tuple[_Verb, re.Pattern[str]], ...] = (
    ("why", _pattern(r"why(?: (?:do|did) you (?:say|think|believe) (?:that|so))?|how do you know(?: that)?")),
    ("profile", _pattern(r"who am I|what do you (?:know|remember) about me|tell me about (?:me|myself)")),
    (
        "greet",
        _pattern(r"(?:hi|hello|hey)(?: there)?|help|good (?:morning|afternoon|evening)|what can you do|who are you"),
    ),
    ("yes", _pattern(r"(?:yes|yeah|yep)(?: please)?")),
    ("no", _pattern(r"no|nope")),
    ("undo", _pattern(r"undo(?: that| it)?")),
    ("thank", _pattern(r"thanks|thank you|ok|okay|great|bye|goodbye")),
    (
        "tasks",
        _pattern(
            r"(?:(?:what are|what(?: is|'s) on|list|show(?: me)?|do I have|any) )?(?:(?:my|the|any) )?(?:open )?"
            r"(?:tasks|reminders|to-?dos|(?:task|to-?do) list)|what (?:do I (?:have|need) to|should I) do"
        ),
    ),
    (
        "add_task",
        _pattern(r"(?:(?:remind me|remember|do not (?:let me )?forget) to|(?:add (?:a )?)?(?:task|to-?do):) (.+)"),
    ),
    ("finish", _pattern(r"(?:done:|done with|I am done with|I (?:have )?(?:finished|completed|done)) (.+)")),
    ("finish", _pattern(r"mark (.+) (?:as )?(?:done|finished|complete)")),
    ("forget", _pattern(r"(?:forget|cancel the (?:task|reminder)(?: to)?)(?: that| about)? (.+)")),
)
_REMEMBER = _pattern(r"(?:remember|note|keep in mind|do not forget)(?: that|:|,)? (.+)")
_QUESTION = _pattern(r"(?:what|whats|who|whose|where|when|which|why|how|is|are|am|do|does|did|tell me|remind me)\b")
_HEDGE = _pattern(
    r"\b(?:maybe|perhaps|probably|possibly|might|if|unless|whether|think|thinks|guess|suppose|wonder|wish|hope|says|said)\b"
)
_NAME = r"(?-i:[^\Wa-z\d]\S*(?: [^\Wa-z\d]\S*){0,3})"
_FIRST_PERSON = (
    (r"(?:call me|I am called) (.+)", "user.name", "The user's name is {}"),
    (r"I live in (.+)", "user.home", "The user lives in {}"),
    (rf"I (?:have )?moved to ({_NAME})", "user.home", "The user moved to {}"),
    (r"I (?:am|come) from (.+)", "user.origin", "The user is from {}"),
    (r"I am (\d{1,3}) years old", "user.age", "The user is {} years old"),
    (r"I work (?:at|for) (.+)", "user.employer", "The user works at {}"),
    (r"I work as (.+)", "user.job", "The user works as {}"),
)
_HABIT = _pattern(rf"I (?:(am) (?=an? |allergic )|(?!am |do |come |have (?:to|been) )({'|'.join(THIRD_PERSON)}) )(.+)")
_SUBJECT = r"(?:(my|the|our) )?((?:[\w'/#.-]+ ){1,6}?)"
_COPULA = _pattern(rf"{_SUBJECT}(?:is|are) (.+)")
_CHANGED = _pattern(
    rf"{_SUBJECT}(?:(?:is|are|was|were|has|have|got)(?: been)? )?(changed|moved|rescheduled|postponed)"
    r"( from .+?)? to (.+)"
)
_NO_SUBJECT = _pattern(
    r"\b(?:I|it|this|that|these|those|there|here|he|she|they|we|you|your|his|her|their|its|what|who|which|how|why"
    r"|where|when|but|so|today|tomorrow|everything|nothing|something)\b"
)
_UPDATE = _pattern(r"^(?:actually|correction|sorry|no,)|\bnow\b")
_ADDITION = _pattern(r"\b(?:also|too|as well)\b")
_DAY = _pattern(r"\b(?:mon|tues|wednes|thurs|fri|satur|sun)days?\b")
_MONTH = _pattern(r"\b(?:january|february|march|april|may|june|july|august|september|october|november|december)\b")
_TIME = _pattern(r"\d\d?(?:[:.]\d\d)? ?[ap]\.?m\.?|\d\d?:\d\d|noon|midnight")


def read(message: str) -> list[Statement | Command]:
    parts = (" ".join(part.split()) for part in _BREAK.split(message.replace("’", "'")))
    return [intent for part in parts if re.search(r"\w", part) for intent in _sentence(part)]


def commands(message: str, *verbs: _Verb) -> list[Command]:
    return [intent for intent in read(message) if isinstance(intent, Command) and intent.verb in verbs]


def restated(belief_text: str) -> Statement | None:
    """What a belief says, whoever wrote it, so that a new value can find it under any key."""
    text = re.sub(r"^The user's ", "My ", belief_text.rstrip("."))
    for first, third in (THIRD_PERSON | {"moved": "moved"}).items():
        text = text.replace(f"The user {third} ", f"I {first} ", 1) if text.startswith("The user ") else text
    return _statement(text)


def _bare(value: str) -> str:
    return re.sub(r"^(?:on|at|in(?! \d)|called|named) ", "", value.casefold())


def _kind(value: str) -> str:
    """A day, a time, a date, a number with its unit, or a name. For any other value it is empty."""
    shape = re.sub(r"\d[\d.,]*(?:st|nd|rd|th)?", "#", _TIME.sub("#time", _bare(value)))
    shape = _MONTH.sub("#month", _DAY.sub("#day", shape))
    if re.fullmatch(r"\S*#\S*(?: \S+){0,2}", shape):
        return shape
    found = re.fullmatch(rf"(?:called |named |(in |at ))?{_NAME}", value)
    return f"{found[1] or ''}name" if found else ""


def _sentence(written: str) -> list[Statement | Command]:
    text = re.sub(r"\b[iI](?:'m|'ve)?(?= |$)|\b(?:[dD]on|isn|aren)'t", lambda m: _CONTRACTIONS[m[0].lower()], written)
    is_correction = bool(_UPDATE.match(text))
    text = _REQUEST.sub("", _LEAD_IN.sub("", text)).rstrip(".!? ").removesuffix(", please")
    for verb, pattern in _COMMANDS:
        if found := pattern.fullmatch(text):
            return [Command(verb, found[1] if found.groups() else "")]
    if "?" in written[-3:] or (_QUESTION.match(text) and not text.lower().startswith("do not")):
        return [Command("ask", text)]
    wanted = _REMEMBER.fullmatch(text)
    statements = [
        replace(
            each, is_update=each.is_update or is_correction, several=each.several or bool(_ADDITION.search(written))
        )
        for each in _statements(wanted[1] if wanted else text)
    ]
    return [*statements] or [_note(wanted[1]) if wanted else Command("unclear", text)]


def _statements(text: str) -> list[Statement]:
    """A clause that is no statement by itself belongs to the one before, as in "I like salt and pepper"."""
    if _HEDGE.search(text):
        return []
    first, *rest = re.split(r"(,? and |,? but |[,;] )", text)
    clauses = [first]
    for joint, clause in zip(rest[::2], rest[1::2], strict=True):
        if _statement(clause) or re.match(r"I |my ", clause):
            clauses.append(clause)
        else:
            clauses[-1] += joint + clause
    statements = [_statement(clause) for clause in clauses]
    found = [replace(each, is_partial=None in statements) for each in statements if each]
    if len(found) == 1 and found[0].is_partial:  # the rest may qualify it, as in "On Sundays, the limit is 200"
        return [replace(found[0], text=_note(text).text)]
    return found


def _statement(clause: str) -> Statement | None:
    is_update = bool(_UPDATE.search(clause))
    clause = re.sub(
        r"(?i) (?:now|any ?more)$|(?<=\bis) now\b|(?<=\bare) now\b|(?<=^I) (?:now|also|really)\b", "", clause
    )
    clause = re.sub(r"\b(is|are|am) no longer\b", r"\1 not", clause.replace("I no longer ", "I do not "))
    affirmed = re.sub(r"(?i)^(I) do not\b|\b(is|are|am)(?: not)?\b", r"\1\2", clause, count=1)
    statement = _about_oneself(affirmed) or _about_a_subject(affirmed)
    if not statement or (not content(statement.value) and len(statement.value) > 3):
        return None
    if affirmed != clause:
        statement = replace(statement.opposite, text=about_the_user(clause), several=True)
    value, *old = re.split(r", not |,? instead of ", statement.value, maxsplit=1)
    return replace(
        statement,
        text=sentence(statement.text),
        value=value,
        is_update=statement.is_update or is_update,
        instead_of=old[0] if old else statement.instead_of,
    )


def _about_oneself(clause: str) -> Statement | None:
    for pattern, key, template in _FIRST_PERSON:
        if found := re.fullmatch(pattern, clause, re.IGNORECASE):
            if clause.lower().startswith("call me") and not re.fullmatch(_NAME, found[1]):
                return None  # "call me tomorrow"
            return Statement(key, template.format(about_the_user(found[1])), found[1])
    if (found := _HABIT.fullmatch(clause)) and not re.match(r"(?i)(?:it|this|that|you|a question|no idea)\b", found[3]):
        verb = THIRD_PERSON[(found[1] or found[2]).lower()]
        return Statement(f"user.{verb}", f"The user {verb} {about_the_user(found[3])}", found[3], several=True)
    return None


def _about_a_subject(clause: str) -> Statement | None:
    changed = _CHANGED.fullmatch(clause)
    found = changed if changed and not re.search(r"\b(?:is|are)\b", changed[2]) else _COPULA.fullmatch(clause)
    if not found or _NO_SUBJECT.search(found[2]) or len(found[2]) > 200:
        return None
    owner, subject, *_, value = found.groups("")
    if not owner and (len(subject.split()) > 3 or re.search(r"\b(?:the|an?|my|me)\b", subject)):
        return None  # "Check the server is up"
    key = ("user." if owner.lower() == "my" else "") + subject.strip().casefold()
    if found is changed:
        old = found[4] or ""
        # "Bo moved to Sales" may be about his desk or his home.
        is_update = found[3].lower() == "changed" or _kind(value) != "name"
        text = about_the_user(clause.replace(old, "", 1))
        return Statement(key, text, value, is_update=is_update, instead_of=old.removeprefix(" from "))
    if re.match(r"(?i)an? ", value) and owner.lower() != "my":
        return Statement(f"{key} is", about_the_user(clause), value, several=True)
    return Statement(key, about_the_user(clause), value)


def _note(text: str) -> Statement:
    worded = f'The user said: "{sentence(text)}"' if re.search(r"\bI\b", text) else sentence(about_the_user(text))
    return Statement(NOTES, worded, text, several=True)
