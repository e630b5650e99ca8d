"""What the rules can read in a message. It is pure, and leaves alone whatever it is unsure of."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from memtrial_agents.chat.words import THIRD_PERSON, about_the_user, content, sentence

NOTES = "chat.notes"
_NOT = " (not)"
_Verb = Literal["why", "tasks", "profile", "greet", "thank", "add_task", "finish", "forget", "ask", "unclear"]


@dataclass(frozen=True)
class Statement:
    key: str
    text: str
    value: str
    several: bool = False
    """Whether the key can hold other values beside this one."""

    @property
    def opposite(self) -> "Statement":
        """For finding what this one contradicts. A denial is kept under a key of its own."""
        return replace(self, key=self.key.removesuffix(_NOT) if self.key.endswith(_NOT) else self.key + _NOT)

    def says_the_same(self, other: "Statement") -> bool:
        return (self.key, self.value.casefold()) == (other.key, other.value.casefold())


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
_REQUEST = _pattern(r"^(?:can|could|would|will) you (?:please )?(?=remind|forget|remember (?:that|to)|add|mark)")
_CONTRACTIONS = {"i'm": "I am", "i've": "I have", "don't": "do not", "isn't": "is not", "aren't": "are not", "i": "I"}
_COMMANDS: tuple[tuple[_Verb, re.Pattern[str]], ...] = (
    ("why", _pattern(r"why(?: (?:do|did) you (?:say|think|believe) (?:that|so))?|how do you know(?: that)?")),
    ("profile", _pattern(r"who am I|what do you (?:know|remember) about me|tell me about (?:me|myself)")),
    (
        "greet",
        _pattern(r"(?:hi|hello|hey)(?: there)?|help|good (?:morning|afternoon|evening)|what can you do|who are you"),
    ),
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
    r"\b(?:maybe|perhaps|probably|possibly|might|if|unless|whether|think|thinks|guess|suppose|wonder|wish|says|said)\b"
)
_FIRST_PERSON = (
    (r"(?:call me|I am called) (.+)", "user.name", "The user's name is {}"),
    (r"I (?:live in|(?:have )?moved to) (.+)", "user.home", "The user lives in {}"),
    (r"I (?:am|come) from (.+)", "user.origin", "The user is from {}"),
    (r"I am (\d{1,3}) years old", "user.age", "The user is {} years old"),
    (r"I work (?:at|for) (.+)", "user.employer", "The user works at {}"),
    (r"I work as (.+)", "user.job", "The user works as {}"),
)
_HABIT = _pattern(rf"I (?:(am) (?=an? |allergic )|(?!am |do |come |have (?:to|been) )({'|'.join(THIRD_PERSON)}) )(.+)")
_COPULA = _pattern(r"(?:(my|the|our) )?((?:[\w'/#.-]+ ){1,6}?)(is|are) (.+)")
_NO_SUBJECT = _pattern(
    r"\b(?:I|it|this|that|these|those|there|here|he|she|they|we|you|your|his|her|their|its|what|who|which|how|why"
    r"|where|when|but|so|today|tomorrow|everything|nothing|something)\b"
)
# "The API is written in Go" is no new value for "The API is slow".
_RELATION = _pattern(r"(?:\w+(?:ed|en)|built|kept|made|run|due) (?:in|by|on|to|at|with|for)\b|(?:in|from|for)\b")


def read(message: str) -> list[Statement | Command]:
    parts = (" ".join(part.split()) for part in _BREAK.split(message.replace("’", "'")))
    return [intent for part in parts if re.search(r"\w", part) for intent in _sentence(part)]


def commands(message: str, *verbs: _Verb) -> list[Command]:
    return [intent for intent in read(message) if isinstance(intent, Command) and intent.verb in verbs]


def restated(belief_text: str) -> Statement | None:
    """What a belief says, whoever wrote it, so that a new value can find it under any key."""
    text = re.sub(r"^The user's ", "My ", belief_text.rstrip("."))
    for first, third in THIRD_PERSON.items():
        text = text.replace(f"The user {third} ", f"I {first} ", 1) if text.startswith("The user ") else text
    return _statement(text)


def _sentence(written: str) -> list[Statement | Command]:
    text = re.sub(r"\b[iI](?:'m|'ve)?(?= |$)|\b(?:[dD]on|isn|aren)'t", lambda m: _CONTRACTIONS[m[0].lower()], written)
    text = _REQUEST.sub("", _LEAD_IN.sub("", text)).rstrip(".!? ").removesuffix(", please")
    for verb, pattern in _COMMANDS:
        if found := pattern.fullmatch(text):
            return [Command(verb, found[1] if found.groups() else "")]
    if "?" in written[-3:] or (_QUESTION.match(text) and not text.lower().startswith("do not")):
        return [Command("ask", text)]
    if wanted := _REMEMBER.fullmatch(text):
        return [*_statements(wanted[1])] or [_note(wanted[1])]
    return [*_statements(text)] or [Command("unclear", text)]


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
    return [statement for clause in clauses if (statement := _statement(clause))]


def _statement(clause: str) -> Statement | None:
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
    return replace(statement, text=sentence(statement.text), value=statement.value.partition(", not ")[0])


def _about_oneself(clause: str) -> Statement | None:
    for pattern, key, template in _FIRST_PERSON:
        if found := re.fullmatch(pattern, clause, re.IGNORECASE):
            if clause.lower().startswith("call me") and not re.fullmatch(r"[^\Wa-z\d]\S*(?: \S+){0,2}", found[1]):
                return None  # "call me tomorrow"
            return Statement(key, template.format(about_the_user(found[1])), found[1])
    if (found := _HABIT.fullmatch(clause)) and not re.match(r"(?i)(?:it|this|that|you|a question|no idea)\b", found[3]):
        verb = THIRD_PERSON[(found[1] or found[2]).lower()]
        return Statement(f"user.{verb}", f"The user {verb} {about_the_user(found[3])}", found[3], several=True)
    return None


def _about_a_subject(clause: str) -> Statement | None:
    found = _COPULA.fullmatch(clause)
    if not found or _NO_SUBJECT.search(found[2]) or len(found[2]) > 200:
        return None
    owner, subject, _, value = found.groups("")
    if not owner and (len(subject.split()) > 3 or re.search(r"\b(?:the|an?|my|me)\b", subject)):
        return None  # "Check the server is up"
    key = ("user." if owner.lower() == "my" else "") + subject.strip().casefold()
    if re.match(r"(?i)an? ", value) and owner.lower() != "my":
        return Statement(f"{key} is", about_the_user(clause), value, several=True)
    if relation := _RELATION.match(value):
        key += f" {relation[0].casefold()}"
    return Statement(key, about_the_user(clause), value)


def _note(text: str) -> Statement:
    worded = f'The user said: "{sentence(text)}"' if re.search(r"\bI\b", text) else sentence(about_the_user(text))
    return Statement(NOTES, worded, text, several=True)
