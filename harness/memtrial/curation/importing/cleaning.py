"""Keeping secrets and old memory out of cases. A case that quoted the memory would give it to both arms."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from memtrial.curation.importing.messages import Turn
from memtrial.sources.items import is_secret
from memtrial_agents.core.secrets import REDACTED, SECRET_SHAPES, redactor

_INJECTED = re.compile(r"<(system[-_]reminder|system|memory|memories|instructions)>.*?(?:</\1>|\Z)", re.DOTALL | re.I)
_CREDENTIALS = re.compile(
    r"(?<=Bearer )[\w.~+/=-]{16,}|(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+|(?<=://)[^/:@\s]*:[^/@\s]+(?=@)"
)
# The digit tells "my password is hunter22" from "my password is forgotten".
_NAMED_IN_PROSE = re.compile(
    r"(?i)((?:password|passcode|api[ _-]?key|token|secret)(?: is:? | ?[:=] ?))(?=\S{0,99}\d)\S{6,}"
)
_NAMED_IN_JSON = re.compile(r'("([\w-]{1,60})":\s*")(?:[^"\\]|\\.)+')
_FEWEST_WORDS = 4  # a user could well type a shorter line of the memory


class Cleaner:
    def __init__(self, memory: Iterable[str] = ()) -> None:
        """`memory` is the text of each entry that the agent had when it was recorded."""
        lines = {line.strip() for text in memory for line in text.splitlines() if len(line.split()) >= _FEWEST_WORDS}
        self._memory = sorted(lines, key=len, reverse=True)
        self._redact = redactor()

    def turn(self, turn: Turn) -> Turn:
        calls = tuple(replace(call, arguments=self._value(call.arguments)) for call in turn.calls)
        return replace(turn, user=self.text(self._own_words(turn.user)), reply=self.text(turn.reply), calls=calls)

    def text(self, text: str) -> str:
        text = _CREDENTIALS.sub(REDACTED, SECRET_SHAPES.sub(REDACTED, self._redact(text)))
        text = _NAMED_IN_JSON.sub(lambda found: found[1] + REDACTED if is_secret(found[2], "word") else found[0], text)
        return _NAMED_IN_PROSE.sub(rf"\1{REDACTED}", text)

    def _own_words(self, text: str) -> str:
        text = _INJECTED.sub("", text)
        for line in self._memory:
            if line in text:
                text = re.sub(rf"(?m)(?:^[ \t]*[-*] )?{re.escape(line)}\n?", "", text)
        return text.strip()

    def _value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: REDACTED if is_secret(str(name), each) else self._value(each) for name, each in value.items()}
        if isinstance(value, list):
            return [self._value(each) for each in value]
        return self.text(value) if isinstance(value, str) else value
