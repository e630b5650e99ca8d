"""Replies with no model. They repeat what the memory holds, or say that it holds nothing."""

from collections.abc import Callable, Collection, Sequence

from memtrial_agents.chat import grammar
from memtrial_agents.chat.editor import Editor
from memtrial_agents.chat.exchange import Exchange
from memtrial_agents.chat.grammar import MOST_SENTENCES, Command, Statement
from memtrial_agents.chat.matching import CANDIDATES, covering, shared
from memtrial_agents.chat.turns import disputed_sides
from memtrial_agents.chat.words import (
    CHAT,
    LONGEST_QUOTE,
    MOST_LISTED,
    USER,
    and_more,
    content,
    listed,
    quoted,
    sentence,
)
from memtrial_memory import Basis, Belief, BeliefStatus, Kind
from memtrial_memory.internal import excerpt

_MOST_ANSWERS = 5
_HELP = (
    'I remember plain statements, such as "I live in Lisbon" or "Remember that …", and answer questions from them. '
    'You can also say "Remind me to …", "What are my tasks?", "Done: …", "Forget …", "Undo" and "Why?".'
)
_UNCLEAR = 'I kept that as a message, but took no belief from it. To make one, start with "Remember that".'


class Rules:
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._editor = editor = Editor(exchange)
        self._say = say = exchange.lines.append
        self._commands: dict[str, Callable[[str], object]] = {
            "greet": lambda _: say(f"Hello. {_HELP}"),
            "thank": lambda _: say("All right."),
            "no": lambda _: say("All right. I changed nothing."),
            "unclear": lambda _: say(_UNCLEAR),
            "ask": self._ask,
            "profile": self._profile,
            "why": self._why,
            "tasks": self._tasks,
            "add_task": lambda text: editor.add_task(sentence(text)),
            "finish": editor.finish,
            "forget": editor.forget,
            "yes": editor.confirm,
            "undo": editor.undo,
        }

    def answer(self, done: Collection[str] = ()) -> None:
        """Adds to the exchange's lines. `done` are the verbs, or "state", that a model has already seen to."""
        intents, lines = grammar.read(self._exchange.message.text), self._exchange.lines
        for intent in intents[:MOST_SENTENCES]:
            if isinstance(intent, Statement):
                if "state" not in done:
                    self._editor.state(intent)
            elif intent.verb not in done:
                self._commands[intent.verb](intent.about)
        if len(intents) > MOST_SENTENCES:
            self._say(f"I read only the first {MOST_SENTENCES} sentences. Send the rest again.")
        if len(set(lines)) > 1:
            lines[:] = ["I took no belief from the rest." if line == _UNCLEAR else line for line in lines]
        if not lines:
            self._say("I learned nothing new from that." if intents else _HELP)

    def _ask(self, question: str) -> None:
        wanted = content(question)
        if not (subject := wanted - {USER}):
            return self._say("I don't know. Ask with a word or two on what it is about.")
        query = f"{question} {' '.join(sorted(wanted))}"
        beliefs, tasks, episodes = (
            self._exchange.recall(query, kind, CANDIDATES) for kind in (Kind.BELIEF, Kind.TASK, Kind.EPISODE)
        )
        said = covering(wanted, episodes)
        if found := covering(wanted, beliefs):
            # A later message may tell of a change in words that the rules cannot read.
            return self._tell([*found, *(each for each in said if each.recorded_at > found[-1].recorded_at)])
        if found := covering(subject, tasks) or said:
            return self._tell(found)
        closest = max([*beliefs, *episodes], key=lambda each: shared(subject, each), default=None)
        if closest and 2 * shared(subject, closest) >= len(subject):
            self._say(f"I don't know. The closest thing that I have: {quoted(closest)}")
            return self._exchange.cite(closest)
        return self._say("I don't know.")

    def _profile(self, _: str) -> None:
        beliefs = self._exchange.recall("the user", Kind.BELIEF, 5 * MOST_LISTED)
        found = [
            each
            for each in beliefs
            if each.source == CHAT and USER in content(each.text) and self._exchange.is_own(each)
        ]
        if not found:
            return self._say("I know nothing about you yet.")
        return self._tell(sorted(found, key=lambda belief: belief.recorded_at), MOST_LISTED)

    def _tell(self, entries: Sequence[Belief], most: int = _MOST_ANSWERS) -> None:
        """The latest of them."""
        for entry in entries[-most:]:
            if entry.status != BeliefStatus.DISPUTED:
                self._say(quoted(entry))
            self._exchange.cite(entry)
        self._exchange.lines += and_more(len(entries) - most)

    def _why(self, _: str) -> None:
        last = [
            turn for turn, _ in self._exchange.last_turns(MOST_LISTED) if grammar.read(turn.message) != [Command("why")]
        ]
        if not last:
            return self._say("I have said nothing yet in this conversation.")
        why = self._exchange.memory.why(last[-1].id)
        reasons = [*why.because, *disputed_sides(last[-1], why)]
        return self._say("\n".join(map(self._explain, reasons)) or "My last reply rested on no belief.")

    def _explain(self, reason: Basis) -> str:
        if not reason.then or reason.status_now == BeliefStatus.RETRACTED:
            return "It rested on something that has since been forgotten."
        messages = [episode for episode in reason.episodes if episode.status == BeliefStatus.ACTIVE][:1]
        self._exchange.saw(reason.then, *messages)
        opening = "It quoted this, which was disputed" if reason.then.status == "disputed" else "It rested on this"
        parts = [f"{opening}: {quoted(reason.then)}", *map(quoted, messages)]
        if not reason.episodes and (taught := next((each for each in reason.evidence if each.text), None)):
            parts.append(f'Its evidence: "{excerpt(taught.text, LONGEST_QUOTE)}"')
        return " ".join(
            parts if reason.status_now == reason.then.status else [*parts, f"It is now {reason.status_now}."]
        )

    def _tasks(self, _: str) -> None:
        tasks = self._exchange.open_tasks()
        for task in tasks[:MOST_LISTED]:
            self._exchange.cite(task)
        self._say(listed("The open tasks:", tasks) if tasks else "There are no open tasks.")
