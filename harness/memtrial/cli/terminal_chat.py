"""The chat in a terminal."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module

from memtrial.cli.engine_commands import line
from memtrial.cli.output import say, short, warn, when
from memtrial_agents.chat import LONGEST_MESSAGE, Chat
from memtrial_agents.chat.turns import disputed_sides
from memtrial_memory import InputError, Memory
from memtrial_memory.internal import excerpt, not_one_of

_QUIT = "/quit"
_LONGEST_LINE = 4 * LONGEST_MESSAGE + 2  # bytes
_HELP = f"/why shows what the last reply rested on, and /spent today's cost. {_QUIT} or Ctrl-D ends the chat."


class TerminalChat:
    def __init__(self, memory: Memory, chat: Chat, conversation: str, user: str | None) -> None:
        self._memory = memory
        self._chat = chat
        self._conversation = conversation
        self._user = user
        self._commands: dict[str, Callable[[], None]] = {
            "/why": self._why,
            "/spent": self._spent,
            "/help": lambda: say(_HELP),
            _QUIT: lambda: None,
        }

    def converse(self) -> bool:
        """A refused line does not end the chat. Returns whether all that was piped in was taken."""
        self._chat.turns(self._conversation, 0, user_id=self._user)  # a bad name is refused before anything is typed
        interactive, refused = sys.stdin.isatty(), False
        for number, text in enumerate(_typed() if interactive else _piped(), 1):
            if text.strip() == _QUIT:
                break
            try:
                if text.strip():
                    self.handle(text)
            except InputError as error:
                warn(str(error) if interactive else f"Line {number} was left out. {error}")
                refused = True
        return interactive or not refused

    def handle(self, text: str) -> None:
        if not re.fullmatch(r"/\w+", text.strip()):
            say(self._chat.say(text, self._conversation, user_id=self._user).reply + "\n")
        elif command := self._commands.get(text.strip()):
            command()
        else:
            raise InputError(f"The command {not_one_of(text.strip(), self._commands)}")

    def _why(self) -> None:
        if not (last := self._chat.turns(self._conversation, 1, user_id=self._user)):
            say("There is no reply yet in this conversation.\n")
            return
        turn = last[0]
        why = self._memory.why(turn.id)
        reasons = [*why.because, *disputed_sides(turn, why)]
        say(f"The last reply rested on{':' if reasons else ' no belief.'}", bold=True)
        for reason in reasons:
            now = "" if reason.then and reason.status_now == reason.then.status else f" (now {reason.status_now})"
            say(f"  {line(reason.then) if reason.then else reason.text}{now}")
            for episode in reason.episodes:
                say(f"    taught at {when(episode.valid_from)} UTC by: {excerpt(episode.text, 200)}")
            for evidence in reason.evidence:
                if evidence.text and not evidence.episode_id:
                    say(f"    {evidence.stance} by: {excerpt(evidence.text, 200)}")
        for id in turn.learned:
            say(f"The message taught: {line(self._memory.get(id))}")
        if turn.tools:
            say(f"Tools used: {', '.join(turn.tools)}")
        say(f"For all that it was shown: memtrial memory why {short(turn.id)}\n")

    def _spent(self) -> None:
        say(f"${self._chat.spent_today():.4f} since midnight UTC.\n")


def _typed() -> Iterator[str]:
    with suppress(ImportError):
        import_module("readline")  # gives input() line editing, where the platform has it
    say(_HELP + "\n")
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            yield input("> ")
    say()


def _piped() -> Iterator[str]:
    """Of an endless line, only enough is kept for it to be refused."""
    while start := sys.stdin.buffer.readline(_LONGEST_LINE):
        rest = start
        while len(rest) == _LONGEST_LINE and not rest.endswith(b"\n"):
            rest = sys.stdin.buffer.readline(_LONGEST_LINE)
        yield start.decode("utf-8-sig", errors="replace").rstrip("\r\n")
