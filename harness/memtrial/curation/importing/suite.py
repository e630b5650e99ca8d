"""Recorded conversations as cases, a draft key and, for a team that has none, a suite."""

import json
import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memtrial.curation.importing.choosing import Selection, chosen_cases
from memtrial.curation.importing.cleaning import Cleaner
from memtrial.curation.importing.fields import TURNS, fields_for
from memtrial.curation.importing.messages import Conversation
from memtrial.curation.importing.reading import MOST_PHOENIX_SPANS, Recordings
from memtrial.curation.keys.draft import write_draft
from memtrial.curation.keys.recorded import need_a_key, recorded_answers
from memtrial.curation.output import Written, require_output, write_rows
from memtrial.files.writing import require_new, write_atomic
from memtrial.grading.field_type import FIELD_TYPES, FieldType
from memtrial.grading.transcript import Transcript, Turn
from memtrial.suite.config import SuiteSettings
from memtrial.wording import plural
from memtrial_agents.core.secrets import REDACTED
from memtrial_memory import InputError
from memtrial_memory.internal import excerpt

_SHARED_LINE_WORDS, _SHARED_LINE_CASES = 8, 3


@dataclass(frozen=True)
class Destination:
    cases: Path
    key: Path
    suite: Path
    agent: Mapping[str, Any] | None = None
    """The agent's settings, if the suite is to be written."""

    def require_free(self) -> None:
        require_output(self.cases)
        require_output(self.key)
        if len({path.resolve() for path in (self.cases, self.key, self.suite)}) < 3:
            raise InputError("Name different files for the cases, the key and the suite.")
        if self.agent:
            require_new(self.suite)


@dataclass(frozen=True)
class Imported:
    cases: Written
    key: Written
    settings: str
    """The TOML that grades them, or nothing if they were drafted for an existing suite."""


def agent_settings(agent: str) -> dict[str, Any]:
    """For FILE.py:FUNCTION or MODULE:FUNCTION, an address, or a command line."""
    if Cleaner().text(agent) != agent:
        raise InputError("--agent holds a secret, which would be written into the suite. Add it there, as env:NAME.")
    if agent.startswith(("http://", "https://")):
        return {"type": "http", "url": agent}
    if re.fullmatch(r"(?:\S+\.py|[\w.]+):[\w.]+", agent):
        return {"type": "python", "target": agent}
    try:
        words = shlex.split(agent)
    except ValueError:
        raise InputError("--agent has a quotation mark that does not close.") from None
    if not words or (len(words) == 1 and agent.endswith(".py") and not agent.startswith(("./", "/"))):
        raise InputError('--agent: name the function too, as in agent.py:reply, or a command, as in "python agent.py".')
    return {"type": "command", "command": words}


def import_cases(
    recordings: Recordings,
    selection: Selection,
    to: Destination,
    cleaner: Cleaner,
    grade: Sequence[str] = (),
    settings: SuiteSettings | None = None,
) -> Imported:
    """The key has the fields of `settings`, or else those in `grade`, or else those that suit the recordings."""
    cases = chosen_cases(recordings, selection, cleaner)
    warnings = [f"Left out {plural(n, noun)} {why}." for (noun, why), n in recordings.left_out.items() if n]
    if recordings.whole_since:
        warnings.append(f"Only the latest {MOST_PHOENIX_SPANS:,} spans were read. --until reaches earlier ones.")
    if not cases:
        if recordings.left_out["trace", "with no message from a user"]:
            warnings.append("Have your instrumentation record the content of messages in its spans.")
        raise InputError(" ".join(["There is no conversation to make a case from, so nothing was written.", *warnings]))
    tables = {} if settings else fields_for([each for made in cases.values() for each in made], grade)
    fields = [FIELD_TYPES.validate({"name": name, **table}) for name, table in tables.items()]
    fields = (
        [field for field in need_a_key(settings.fields.values()) if not field.needs_workspace] if settings else fields
    )
    if not fields and not settings:
        raise InputError("The replies have nothing of the kind that --grade names. Choose another, such as reply.")
    column = settings.turns_column[0] if settings and len(settings.turns_column) == 1 else TURNS
    if settings and (column,) != settings.turns_column:
        warnings.append(f'To run these cases, the suite needs turns_column = "{TURNS}".')
    rows = [
        {"id": case, column: json.dumps([turn.user for turn in made[-1].turns], ensure_ascii=False)}
        for case, made in cases.items()
    ]
    answers = {case: recorded_answers(fields, list(map(_transcript, made))) for case, made in cases.items()}
    doubts = {case: doubt for case, made in cases.items() if (doubt := _doubt(made[-1], fields))}
    sources = {case: f"from {excerpt(cleaner.text(made[-1].source), 80)}" for case, made in cases.items()}
    toml = "" if settings else _toml(to, tables)
    with ExitStack() as undo:  # all of the files, or none
        written = write_rows(to.cases, ["id", column], rows, [*warnings, *_shared_lines(cases)])
        if to.cases.is_file() and not to.cases.absolute().is_relative_to("/dev"):
            undo.callback(to.cases.unlink)
        key = write_draft(to.key, fields, answers, doubts=doubts, notes=sources)
        if to.agent:
            undo.callback(to.key.unlink)
            write_atomic(to.suite, toml, overwrite=False)
        undo.pop_all()
    return Imported(written, key, toml)


def _transcript(conversation: Conversation) -> Transcript:
    return Transcript(
        [
            Turn(turn.reply, [{"name": call.name, "arguments": call.arguments} for call in turn.calls], number)
            for number, turn in enumerate(conversation.turns, 1)
        ]
    )


def _doubt(conversation: Conversation, fields: Sequence[FieldType]) -> str:
    turns = conversation.turns
    if REDACTED in repr(turns):
        return f"a secret was replaced by {REDACTED}"
    unseen = turns[: conversation.untraced]
    if unseen and not any(turn.calls for turn in unseen) and any(field.grades_tool_calls for field in fields):
        return f"no trace shows its first {plural(len(unseen), 'turn')}, so tool calls may be missing"
    return ""


def _shared_lines(cases: Mapping[str, Sequence[Conversation]]) -> Iterator[str]:
    lines = Counter(
        line
        for made in cases.values()
        for line in {line for turn in made[-1].turns for line in turn.user.splitlines()}
        if len(line.split()) >= _SHARED_LINE_WORDS
    )
    for line, times in lines.most_common(1):
        if times >= _SHARED_LINE_CASES and times * 2 > len(cases):
            yield (
                f'{times:,} cases hold the line "{excerpt(line, 80)}". If it comes from the prompt or the memory, '
                "import again with --memory FILE, which removes that file's lines."
            )


def _toml(to: Destination, fields: Mapping[str, Mapping[str, Any]]) -> str:
    def settings(table: Mapping[str, Any]) -> list[str]:
        return [f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in table.items()]

    def beside_the_suite(path: Path) -> str:
        return Path(os.path.relpath(path.resolve(), to.suite.resolve().parent)).as_posix()

    lines = [
        *settings({"cases": beside_the_suite(to.cases), "turns_column": TURNS, "untested": "block"}),
        "",
        "[fields]",
    ]
    lines += (f"{name} = {{ {', '.join(settings(table))} }}" for name, table in fields.items())
    if to.agent:
        lines += [
            "",
            "[agents.agent]",
            *settings({**to.agent, "answer_key": beside_the_suite(to.key), "placebo": True}),
        ]
    return "\n".join(lines) + "\n"
