"""A run's transcript with each failed field at its place, for the report and the review app alike."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from memtrial.grading.checks.tests import CommandField
from memtrial.grading.field_type import CHANGED_FILES, TEXT
from memtrial.reports.faults import FieldResult, field_results
from memtrial.reports.html.pool import Pool
from memtrial.reports.transcripts import Exchange, command_ending, exchanges, file_diffs
from memtrial.trials.case_result import CaseResult
from memtrial.trials.runs import Run
from memtrial_agents.core.details import WorkspaceResult, read_details
from memtrial_agents.core.extract import without_reasoning


class Marked(NamedTuple):
    text: str
    marks: list[tuple[int, int]]

    def mark(self, fault: FieldResult) -> bool:
        """Whether the place is in this text. The words around it tell it from a harmless twin."""
        before, match, after = fault.place
        before, after = before.removeprefix("…"), after.removesuffix("…")
        if not match or (start := self.text.find(before + match + after)) < 0:
            return False
        self.marks.append((start + len(before), start + len(before) + len(match)))
        return True

    @property
    def cuts(self) -> tuple[int, ...]:
        """Where marks start and stop, by turns. Those that overlap are joined."""
        cuts: list[int] = []
        for start, stop in sorted(self.marks):
            if cuts and start <= cuts[-1]:
                cuts[-1] = max(cuts[-1], stop)
            else:
                cuts += start, stop
        return tuple(cuts)

    @property
    def pieces(self) -> list[str]:
        """Every second one is marked."""
        return [self.text[start:stop] for start, stop in zip((0, *self.cuts), (*self.cuts, None), strict=True)]


class Note(NamedTuple):
    """Why a field failed."""

    field: str
    words: str
    quote: Marked | None
    """Only where the transcript has no such place to mark."""


class MarkedCall(NamedTuple):
    name: str
    arguments: Marked
    result: str | None
    wrong: bool


class MarkedTurn(NamedTuple):
    message: str | None
    reply: Marked | None
    written: str | None
    """The reply with its reasoning, if it held any."""
    calls: Sequence[MarkedCall]
    error: str | None
    notes: list[Note]


class ChangedFile(NamedTuple):
    name: str
    diff: str | None
    ignored: bool
    wrong: bool


class Command(NamedTuple):
    name: str
    ending: str
    output: str
    grade: str


class MarkedWorkspace(NamedTuple):
    files: Sequence[ChangedFile]
    is_whole: bool
    commands: Sequence[Command]


class MarkedRun(NamedTuple):
    turns: Sequence[MarkedTurn]
    workspace: MarkedWorkspace | None
    notes: list[Note]
    """Of fields that grade the whole run."""


def marked_run(case: CaseResult, run: Run) -> MarkedRun:
    results, workspace = field_results(case, run), read_details(run.attempt.details).workspace
    wrong = [result for result in results if not result.passed]
    turns = [_turn(exchange, number, wrong) for number, exchange in enumerate(exchanges(case, run), 1)]
    marked = MarkedRun(turns, _workspace(workspace, results) if workspace else None, [])
    for fault in wrong:
        field = fault.field
        is_of_reply = (field.location == TEXT or field.reads_json) and not field.needs_workspace
        numbered = turns[fault.turn - 1 : fault.turn] if fault.turn else ()
        calls = (call for turn in numbered or turns for call in turn.calls if field.grades_tool_calls)
        texts = [call.arguments for call in sorted(calls, key=lambda call: not call.wrong)]
        # With turn = "any" or "every", only a check stores which reply decided it.
        own = next(iter(numbered), turns[-1] if is_of_reply and not field.turn else None)
        texts += [own.reply] if own and own.reply and is_of_reply else []
        is_marked = any(text.mark(fault) for text in texts)
        (own or marked).notes.append(_note(fault, is_marked, is_of_reply))
    return marked


def _note(fault: FieldResult, is_marked: bool, is_of_reply: bool) -> Note:
    before, match, after = fault.place
    if is_of_reply and fault.checked and not match and fault.found.startswith("no "):
        is_of_all = fault.turn and fault.field.turn == "any"
        lacks = f"No reply has {fault.found.removeprefix('no ')}" if is_of_all else f"The reply has {fault.found}"
        return Note(fault.field.name, f"{lacks}. Expected {fault.expected}.", None)
    is_in_view = is_marked or (not match and (is_of_reply or fault.field.grades_tool_calls))
    quote = Marked(before + match + after, [(len(before), len(before + match))] * bool(match))
    is_quoted = quote.text and not is_in_view and not isinstance(fault.field, CommandField)
    found = f"{fault.missing_phrase} is missing" if fault.missing_phrase else f"Got {fault.found}"
    return Note(fault.field.name, f"{found}. Expected {fault.expected}.", quote if is_quoted else None)


def _turn(exchange: Exchange, number: int, wrong: Sequence[FieldResult]) -> MarkedTurn:
    # A tool is at fault if a failed field's path names it, or a check found its name.
    of_calls = [fault for fault in wrong if fault.field.grades_tool_calls and fault.turn in (0, number)]
    named = {name for fault in of_calls for name in (*fault.field.steps[1:2], fault.checked and fault.found)}
    calls = [
        MarkedCall(each.name, Marked(each.arguments, []), each.result, each.name in named) for each in exchange.calls
    ]
    if exchange.reply is None:
        return MarkedTurn(exchange.message, None, None, calls, exchange.error, [])
    text = without_reasoning(exchange.reply)
    written = None if text == exchange.reply.strip() else exchange.reply
    return MarkedTurn(exchange.message, Marked(text, []), written, calls, exchange.error, [])


def _workspace(workspace: WorkspaceResult, results: Sequence[FieldResult]) -> MarkedWorkspace:
    forbidden = {each.found for each in results if not each.passed and each.field.location == CHANGED_FILES}
    files = [ChangedFile(name, diff, False, name in forbidden) for name, diff in file_diffs(workspace).items()]
    files += (ChangedFile(name, None, True, name in forbidden) for name in workspace.ignored_files)
    grades = {each.field.name: "right" if each.passed else "wrong" for each in results}
    commands = [
        Command(name, command_ending(result), result.output, grades.get(name, "ungraded"))
        for name, result in workspace.commands.items()
    ]
    return MarkedWorkspace(sorted(files, key=lambda file: not file.wrong), workspace.diff_is_whole, commands)


class TranscriptPool:
    """Packs transcripts for data.js. Each text and each whole transcript is held once."""

    def __init__(self, texts: Pool[str]) -> None:
        self.packed = Pool[tuple[object, ...]]()
        self._texts = texts
        self._behaviours = Pool[tuple[str, ...]]()

    def add(self, case: CaseResult, runs: Sequence[Run]) -> list[int]:
        """The place of each run's."""
        keys = [(run.status, run.wrong, run.answer_json, run.attempt.behaviour, run.attempt.details) for run in runs]
        places = {
            key: self.packed[self._behaviours[run.attempt.behaviour], *self._pack(marked_run(case, run))]
            for key, run in dict(zip(keys, runs, strict=True)).items()
        }
        return [places[key] for key in keys]

    def _pack(self, run: MarkedRun) -> Iterator[object]:
        yield tuple(map(self._turn, run.turns))
        yield run.workspace and self._workspace(run.workspace)
        yield self._notes(run.notes)

    def _turn(self, turn: MarkedTurn) -> tuple[object, ...]:
        text = self._text
        calls = tuple(
            (text(call.name), self._marked(call.arguments), text(call.result), call.wrong) for call in turn.calls
        )
        return self._marked(turn.reply), text(turn.written), calls, text(turn.error), self._notes(turn.notes)

    def _workspace(self, workspace: MarkedWorkspace) -> tuple[object, ...]:
        text = self._text
        files = tuple((text(file.name), text(file.diff), file.ignored, file.wrong) for file in workspace.files)
        commands = tuple((each.name, each.ending, text(each.output), each.grade) for each in workspace.commands)
        return files, workspace.is_whole, commands

    def _notes(self, notes: Sequence[Note]) -> tuple[object, ...]:
        return tuple((note.field, self._text(note.words), self._marked(note.quote)) for note in notes)

    def _marked(self, marked: Marked | None) -> tuple[object, ...] | None:
        return marked and (self._text(marked.text), marked.cuts)

    def _text(self, text: str | None) -> int | None:
        return None if text is None else self._texts[text]
