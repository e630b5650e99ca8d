"""Replies with no model. They repeat what the memory holds, or say that it holds nothing."""

from collections.abc import Callable, Sequence

from memtrial_agents.chat import grammar
from memtrial_agents.chat.exchange import Exchange, recall
from memtrial_agents.chat.grammar import Command, Statement
from memtrial_agents.chat.turns import CHAT
from memtrial_agents.chat.words import USER, about_the_user, content, owners, sentence, to_the_user
from memtrial_agents.core.secrets import REDACTED
from memtrial_memory import Basis, Belief, BeliefStatus, ConflictError, Kind, Memory
from memtrial_memory.internal import excerpt

MOST_SENTENCES = 20
_CANDIDATES = 20
_MOST_ANSWERS = 5
_MOST_LISTED = 20
_LONGEST_QUOTE = 1000
_HELP = (
    'I remember plain statements, such as "I live in Lisbon" or "Remember that …", and answer questions from them. '
    'You can also say "Remind me to …", "What are my tasks?", "Done: …", "Forget …" and "Why?".'
)
_UNCLEAR = 'I kept that as a message, but took no belief from it. To make one, start with "Remember that".'


class Rules:
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange

    def answer(self, *, judged: Sequence[Belief] | None = None, tasks_changed: bool = False) -> str:
        """When a model has done part of the work, `judged` is what it learned, and nothing is done twice."""
        intents = grammar.read(self._exchange.message.text)
        lines = [f"Noted: {_quoted(belief)}" for belief in judged or ()]
        for intent in intents[:MOST_SENTENCES]:
            if isinstance(intent, Statement):
                lines += [self._state(intent)] if judged is None else []
            elif tasks_changed and intent.verb in ("add_task", "finish"):
                lines.append(self._tasks(""))
            elif not (judged and intent.verb == "unclear"):
                lines.append(self._commands[intent.verb](intent.about))
        if len(intents) > MOST_SENTENCES:
            lines.append(f"I read only the first {MOST_SENTENCES} sentences. Send the rest again.")
        if len(set(lines)) > 1:
            lines = ["I took no belief from the rest." if line == _UNCLEAR else line for line in lines]
        return "\n".join(dict.fromkeys(lines)) or ("I learned nothing new from that." if intents else _HELP)

    @property
    def _commands(self) -> dict[str, Callable[[str], str]]:
        return {
            "greet": lambda _: f"Hello. {_HELP}",
            "thank": lambda _: "All right.",
            "unclear": lambda _: _UNCLEAR,
            "ask": self._ask,
            "profile": self._profile,
            "why": self._why,
            "forget": self._forget,
            "tasks": self._tasks,
            "add_task": self._add_task,
            "finish": self._finish,
        }

    def _state(self, statement: Statement) -> str:
        if REDACTED in statement.text:
            return "That holds a secret, so I blanked it and learned nothing from it."
        opposed = [belief for belief in self._holders(statement.opposite) if _says(belief, statement.opposite)]
        self._exchange.saw(*opposed)
        if foreign := [belief for belief in opposed if belief.source != CHAT]:
            return _not_mine(foreign[0], "contradict")
        for belief in opposed:
            self._exchange.contradict(belief)
        return " ".join([self._learn(statement), *(f"That replaces: {_quoted(belief)}" for belief in opposed)])

    def _learn(self, statement: Statement) -> str:
        held = self._holders(statement)
        self._exchange.saw(*held)
        same = [belief for belief in held if _says(belief, statement)]
        key, text = (held[0].key if held else statement.key), (same[0].text if same else statement.text)
        try:
            belief = self._exchange.believe(key, text, several=statement.several and not held)
        except ConflictError as error:
            return f"I could not learn that. {error}"
        others = " ".join(_quoted(other) for other in held if other.key == key and other.id != belief.id)
        if belief.status == BeliefStatus.DISPUTED:
            return f"Noted, as disputed: {_quoted(belief)} I hold this too, until a person resolves it: {others}"
        if same:
            return f"I already knew that: {_quoted(belief)}"
        return f"Noted: {_quoted(belief)}" + (f" That replaces: {others}" if others and not belief.multi_valued else "")

    def _holders(self, statement: Statement) -> list[Belief]:
        """The beliefs on the same subject: under the rules' own key, or one that a model or a person chose."""
        if held := self._exchange.holders(statement.key):
            return [belief for belief in held if _says(belief, statement) or not belief.multi_valued]
        return [
            belief
            for belief in self._exchange.recall(statement.text, Kind.BELIEF, _CANDIDATES)
            if not belief.metadata  # else it is about one customer, or one section of a file
            and (said := grammar.restated(belief.text))
            and (said.says_the_same(statement) if statement.several else said.key == statement.key)
        ]

    def _ask(self, question: str) -> str:
        wanted = content(question)
        if not (subject := wanted - {USER}):
            return "I don't know. Ask with a word or two on what it is about."
        query = f"{question} {' '.join(sorted(wanted))}"
        beliefs = self._exchange.recall(query, Kind.BELIEF, _CANDIDATES)
        if found := _covering(wanted, beliefs):
            return self._tell(found[:_MOST_ANSWERS], len(found))
        tasks = self._exchange.recall(query, Kind.TASK, _CANDIDATES)
        episodes = self._exchange.recall(query, Kind.EPISODE, _CANDIDATES)
        if found := _covering(subject, tasks) or _covering(wanted, episodes):
            return self._tell(found[:_MOST_ANSWERS], len(found))
        closest = max([*beliefs, *episodes], key=lambda each: _shared(subject, each), default=None)
        if closest and 2 * _shared(subject, closest) >= len(subject):
            return f"I don't know. The closest thing that I have: {self._tell([closest], 1)}"
        return "I don't know."

    def _profile(self, _: str) -> str:
        beliefs = self._exchange.recall("the user", Kind.BELIEF, 5 * _MOST_LISTED)
        found = [belief for belief in beliefs if belief.source == CHAT and USER in content(belief.text)]
        found.sort(key=lambda belief: belief.recorded_at)
        return self._tell(found[:_MOST_LISTED], len(found)) or "I know nothing about you yet."

    def _tell(self, entries: Sequence[Belief], total: int) -> str:
        self._exchange.cite(*entries)
        lines = [
            f"This is disputed: {_quoted(entry)}" if entry.status == BeliefStatus.DISPUTED else _quoted(entry)
            for entry in entries
        ]
        return "\n".join([*dict.fromkeys(lines), *_and_more(total - len(entries))])

    def _why(self, _: str) -> str:
        last = [turn for turn, _ in self._exchange.last_turns(_MOST_LISTED) if not _asks_why(turn.message)]
        if not last:
            return "I have said nothing yet in this conversation."
        reasons = self._exchange.memory.why(last[-1].id).because
        return "\n".join(map(self._explain, reasons)) or "My last reply rested on no belief."

    def _explain(self, reason: Basis) -> str:
        if not reason.then or reason.status_now == BeliefStatus.RETRACTED:
            return "It rested on something that has since been forgotten."
        messages = [episode for episode in reason.episodes if episode.status == BeliefStatus.ACTIVE][:1]
        self._exchange.saw(reason.then, *messages)
        parts = [f"It rested on this: {_quoted(reason.then)}", *map(_quoted, messages)]
        if not reason.episodes and (taught := next((each for each in reason.evidence if each.text), None)):
            parts.append(f'Its evidence: "{excerpt(taught.text, _LONGEST_QUOTE)}"')
        return " ".join(
            parts if reason.status_now == BeliefStatus.ACTIVE else [*parts, f"It is now {reason.status_now}."]
        )

    def _forget(self, about: str) -> str:
        found = forgettable(self._exchange.memory, about)
        self._exchange.saw(*found[:_MOST_LISTED])
        if not found:
            return "I hold nothing that matches that, so I forgot nothing."
        if len({entry.text for entry in found}) > 1:
            return _which(found)
        if foreign := [entry for entry in found if entry.source != CHAT]:
            return _not_mine(foreign[0], "retract")
        derived = self._exchange.memory.blast_radius(*(entry.id for entry in found)).beliefs
        self._exchange.saw(*derived)
        for entry in found:
            self._exchange.retract(entry)
        said = f"Forgotten: {_quoted(found[0])} It stays in the audit until `memtrial memory erase` removes it."
        return f"{said}\n{_listed('These rested on it, and went with it:', derived)}" if derived else said

    def _tasks(self, _: str) -> str:
        tasks = self._exchange.open_tasks()
        self._exchange.cite(*tasks[:_MOST_LISTED])
        return _listed("The open tasks:", tasks) if tasks else "There are no open tasks."

    def _add_task(self, text: str) -> str:
        task = self._exchange.add_task(sentence(text))
        if task.id not in self._exchange.grounding.learned:
            return f"That is already a task: {task.text}"
        return f'Added a task: {task.text} I send no alerts, so ask "What are my tasks?".'

    def _finish(self, about: str) -> str:
        found = _covering(content(about) - {USER, "task"}, self._exchange.open_tasks())
        self._exchange.saw(*found[:_MOST_LISTED])
        if len(found) != 1:
            return _which(found) if found else "No open task matches that."
        return f"Done: {excerpt(self._exchange.complete_task(found[0].id).text, _LONGEST_QUOTE)}"


def forgettable(memory: Memory, about: str) -> list[Belief]:
    """The beliefs that have every word of `about`, or else the tasks, or else the messages."""
    wanted = content(about)
    for kind in (Kind.BELIEF, Kind.TASK, Kind.EPISODE) if wanted - {USER} else ():
        entries = recall(memory, f"{about} {' '.join(sorted(wanted))}", kind, _CANDIDATES)
        if found := _covering(wanted - {USER} if kind == Kind.TASK else wanted, entries):
            return found
    return []


def _covering(wanted: set[str], entries: Sequence[Belief]) -> list[Belief]:
    """Those that have every word, or just the ones that are about nothing else, if there are any."""
    found = [entry for entry in entries if wanted and _shared(wanted, entry) == len(wanted)]
    return [entry for entry in found if wanted in (content(entry.key), content(entry.text))] or found


def _shared(wanted: set[str], entry: Belief) -> int:
    """How many of these words the entry has in one place."""
    if entry.kind == Kind.EPISODE and entry.source == CHAT:
        # A question is no answer, and a statement is answered for by the belief that it became.
        texts = [about_the_user(each.about) for each in grammar.commands(entry.text, "unclear")]
    else:
        texts = [entry.text]
    subject = set() if entry.key == grammar.NOTES else content(entry.key)
    return max((len(wanted & (content(text) | subject)) for text in texts if not _other_owns(wanted, text)), default=0)


def _other_owns(wanted: set[str], text: str) -> bool:
    """My dog's name is not my name."""
    named = owners(text.partition(" is ")[0])
    return bool(named & wanted and named - wanted)


def _says(belief: Belief, statement: Statement) -> bool:
    if belief.key == statement.key and belief.text.casefold() == statement.text.casefold():
        return True
    said = grammar.restated(belief.text)
    return bool(said and said.says_the_same(statement))


def _asks_why(message: str) -> bool:
    return grammar.read(message) == [Command("why")]


def _quoted(entry: Belief) -> str:
    text = excerpt(entry.text, _LONGEST_QUOTE)
    if entry.kind == Kind.EPISODE:
        said = "you said" if entry.source == CHAT else "this was recorded"
        return f'On {entry.valid_from:%Y-%m-%d} {said}: "{text}"'
    if entry.kind == Kind.TASK:
        return f"Task: {sentence(text)}"
    return sentence(to_the_user(text) if entry.source == CHAT else text)


def _not_mine(belief: Belief, command: str) -> str:
    return (
        f"I did not learn this in the chat, so I left it: {_quoted(belief)} "
        f"To withdraw it, run `memtrial memory {command} {belief.id[:12]}`."
    )


def _which(entries: Sequence[Belief]) -> str:
    return _listed("More than one matches, so I changed nothing. Say it again with the words of one of these:", entries)


def _listed(title: str, entries: Sequence[Belief]) -> str:
    lines = [f"- {_quoted(entry).removeprefix('Task: ')}" for entry in entries[:_MOST_LISTED]]
    return "\n".join([title, *lines, *_and_more(len(entries) - _MOST_LISTED)])


def _and_more(count: int) -> list[str]:
    return [f"And {count:,} more."] if count > 0 else []
