"""Checks on what a reply says: phrases, regular expressions, and likeness to a reference."""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar, Self

import pydantic

from memtrial.files.cells import as_text
from memtrial.files.nested import nested_value
from memtrial.grading.checks.base import Check, Graded, at_place, lacking, texts_of, unfenced
from memtrial.grading.checks.phrases import Prose
from memtrial.grading.field_type import CHANGED_FILES, TOOL_CALLS
from memtrial.grading.transcript import Turn
from memtrial.grading.values import Checked, NotAValueError, Value, fold
from memtrial_agents.core.json_paths import follow
from memtrial_agents.workspace.globs import glob_matcher
from memtrial_memory.internal import excerpt, tokenize

_BAR = re.compile(r"(?<!\\)\|")
_ESCAPED = re.compile(r'\\([\\"nrt])')
_LONGEST_PHRASE = 2000
_FOR_NOTHING = ("-", "–", "—", "n/a")
_ASSERTION = re.compile(r"\(\?<?[=!]|\$|\\[ZzB]")

Finder = Callable[[str], Checked | None]
"""Gives the first place of a phrase or a pattern."""


class _Search(Check):
    """The key's cell lists what to search for, one to a line."""

    adds_to_expect: ClassVar[bool] = True

    def read_whole_cell(self, cell: str) -> Sequence[Value]:
        lines = [line.strip() for line in self._lines(cell)]
        for line in filter(None, lines):
            if len(line) > _LONGEST_PHRASE:
                raise NotAValueError(f'"{excerpt(line)}" is over the limit of {_LONGEST_PHRASE:,} characters.')
            self._validate(line)
        return [wanted] if (wanted := tuple(dict.fromkeys(filter(None, lines)))) else []

    def check(self, found: Sequence[Any], accepted: Sequence[Value], turn: Turn, run: Graded) -> Checked:
        texts = self._texts(found, run)
        find, first = self._finder(texts), None
        for line in (line for lines in accepted for line in lines or ()):
            place = next(filter(None, map(find, self.alternatives(line))), None)
            if place and self.forbids:
                return place
            if not (place or self.forbids):
                return lacking(f"no {self._show(line)}", texts) if texts else Checked(False, "nothing")
            first = first or place
        return first or Checked(True, "none")

    def show_expected(self, accepted: Sequence[Value]) -> str:
        lines = [self._show(line) for lines in accepted for line in lines or ()]
        return " and ".join(f"{'no ' * self.forbids}{line}" for line in lines)

    def _lines(self, cell: str) -> list[str]:
        members = nested_value(cell)
        is_list = isinstance(members, list) and (not members or any(isinstance(each, str) for each in members))
        return list(map(as_text, members or ())) if is_list else cell.splitlines()

    def _texts(self, found: Sequence[Any], run: Graded) -> list[str]:
        return texts_of(follow(list(found), "*.*.name") if self.steps == (TOOL_CALLS,) else found)

    def alternatives(self, line: str) -> list[str]:
        return [line]

    def _validate(self, line: str) -> None:
        raise NotImplementedError

    def _finder(self, texts: Sequence[str]) -> Finder:
        raise NotImplementedError

    def _show(self, line: str) -> str:
        raise NotImplementedError

    @pydantic.field_validator("expect", mode="before")
    @classmethod
    def _members_as_text(cls, given: Any) -> Any:
        """Or [30] would be read as a citation."""
        return list(map(as_text, given)) if isinstance(given, list) else given


class ContainsField(_Search):
    """Phrases that must all be there. `|` gives alternatives, and a closing `*` matches any ending."""

    case_sensitive: bool = False
    """Whether capitals must match."""
    whole_words: bool = True
    """With false, a phrase is also found inside a longer word."""

    @property
    def can_be_copied(self) -> bool:
        return not (self.forbids or self.is_over_names)

    @property
    def is_over_names(self) -> bool:
        """Files and tools are matched whole, by globs."""
        names_tools = self.grades_tool_calls and self.steps[2:] in ((), ("name",)) and len(self.steps) != 2
        return names_tools or self.location == CHANGED_FILES

    def _lines(self, cell: str) -> list[str]:
        if cell.casefold() in _FOR_NOTHING:
            raise NotAValueError(f'"{cell}" would be searched for. Write * to check nothing, or ["{cell}"] to find it.')
        members = nested_value(cell)
        if members is None and re.match(r"""\[\s*["'“„‘]""", cell):
            raise NotAValueError(
                f'"{excerpt(cell)}" starts as a list and is not one. Write one phrase to a line, with no quotes.'
            )
        lines = list(map(as_text, members)) if isinstance(members, list) and members[1:] else super()._lines(cell)
        if not self.is_over_names:
            return lines
        separator = r"[,;]" if self.grades_tool_calls else r"[,;]\s"
        return [name for line in lines for name in re.split(separator, line)]

    def _texts(self, found: Sequence[Any], run: Graded) -> list[str]:
        texts = super()._texts(found, run)
        if self.location == CHANGED_FILES and (workspace := run.transcript.workspace):
            return [*texts, *workspace.ignored_files]  # a file that git ignores is often just what must not be edited
        return texts

    def alternatives(self, line: str) -> list[str]:
        return [part.strip().replace("\\|", "|") for part in _BAR.split(line)]

    def _validate(self, line: str) -> None:
        for phrase in self.alternatives(line):
            if not phrase or not (self.is_over_names or phrase.strip("* \u200b\ufeff")):
                raise NotAValueError(
                    f'"{excerpt(line)}" has an empty phrase, which any reply would match. Write \\| for a bar, and '
                    "\\* for a star."
                )
            if not self.is_over_names and re.search(r"(?<!\S)\*\w", phrase) and phrase.count("*") == 1:
                raise NotAValueError(
                    f'"{excerpt(line)}": a * can only close a word. Use type = "matches", or write \\* for a star.'
                )

    def _finder(self, texts: Sequence[str]) -> Finder:
        if self.is_over_names:
            return lambda glob: next(
                (Checked(not self.forbids, name) for name in filter(glob_matcher(glob), texts)), None
            )
        return partial(self._find, [Prose(_readable(text), self.case_sensitive) for text in texts])

    def _find(self, texts: Sequence[Prose], phrase: str) -> Checked | None:
        for prose in texts:
            if span := prose.find(phrase, self.whole_words):
                return at_place(not self.forbids, f'"{excerpt(prose.text[slice(*span)])}"', prose.text, *span)
        return None

    def _show(self, line: str) -> str:
        return " or ".join(f'"{phrase}"' for phrase in self.alternatives(line))


class ExcludesField(ContainsField):
    """Phrases, files or tools of which none may be there. It applies to every reply of a conversation."""

    @property
    def forbids(self) -> bool:
        return True


class MatchesField(_Search):
    """Regular expressions that must all be found somewhere."""

    case_sensitive: bool = True
    """Whether capitals must match."""
    negate: bool = False
    """With true, none may be found, in any reply of a conversation."""

    @property
    def forbids(self) -> bool:
        return self.negate

    def _validate(self, line: str) -> None:
        try:
            re.compile(line)
        except (re.error, OverflowError, RecursionError) as error:
            raise NotAValueError(f'"{excerpt(line)}" is not a regular expression ({error}).') from None
        if "\b" in line:
            raise NotAValueError(
                "its \\b was read as a backspace. In TOML, put the pattern in 'single quotes'. In JSON, write \\\\b."
            )
        if re.search(line, "") and not _ASSERTION.search(line):
            raise NotAValueError(f'"{excerpt(line)}" matches empty text, so it is found in any reply.')

    def _finder(self, texts: Sequence[str]) -> Finder:
        def find(pattern: str) -> Checked | None:
            for text in texts:
                if match := re.search(pattern, text, 0 if self.case_sensitive else re.IGNORECASE):
                    return at_place(not self.forbids, f'"{excerpt(match[0])}"', text, *match.span())
            return None

        return find

    def _show(self, line: str) -> str:
        return f"match for {line}"


class SimilarField(Check):
    """Text that is close to the key's, by the words that they share or by the edits between them."""

    min: float | None = pydantic.Field(None, gt=0, le=1)
    """The least ROUGE-N F1 score that passes. The default is 0.75, unless `max_edits` is set."""
    n: int = pydantic.Field(1, ge=1, le=9)
    """The N of ROUGE-N: how many words in a row are compared."""
    max_edits: int | None = pydantic.Field(None, ge=0, le=10_000)
    """The largest Levenshtein distance that passes, in characters, apart from case and spacing."""

    def read_whole_cell(self, cell: str) -> Sequence[Value]:
        members = nested_value(cell)
        if isinstance(members, list) and members and all(isinstance(each, str) for each in members):
            return members
        return [cell.replace("\\|", "|")]

    def check(self, found: Sequence[Any], accepted: Sequence[Value], turn: Turn, run: Graded) -> Checked:
        text, references = "\n".join(texts_of(found)), list(map(str, accepted))
        if self.max_edits is not None:
            from rapidfuzz.distance.Levenshtein import distance

            edits = min(distance(fold(text), fold(each), score_cutoff=self.max_edits) for each in references)
            passed, measure = edits <= self.max_edits, f"a text {edits} edits away"
            measure = measure if passed else f"a text more than {self.max_edits} edits away"
        else:
            score = max(self._score(text, each) for each in references)
            passed, measure = score >= (self.min or 0.75) - 1e-9, f"a likeness of {score:.2f}"
        return Checked(True, measure) if passed else lacking(measure, [text])

    def draft(self, found: Sequence[Any], run: Graded) -> Value:
        return "\n".join(texts_of(found)) or None

    def show_expected(self, accepted: Sequence[Value]) -> str:
        how = (
            f"a likeness of {self.min or 0.75:g} to"
            if self.max_edits is None
            else f"at most {self.max_edits} edits from"
        )
        return f"{how} " + " or ".join(f'"{excerpt(str(each), 200)}"' for each in accepted)

    def _score(self, text: str, reference: str) -> float:
        ours, theirs = (
            Counter(zip(*(words[start:] for start in range(self.n)), strict=False))
            for words in (tokenize(text), tokenize(reference))
        )
        if not (ours and theirs):
            return float(fold(text) == fold(reference))
        return 2 * (ours & theirs).total() / (ours.total() + theirs.total())

    @pydantic.model_validator(mode="after")
    def _has_one_measure(self) -> Self:
        if self.min is not None and self.max_edits is not None:
            raise ValueError("give it min or max_edits, and not both")
        return self


def _readable(text: str) -> str:
    """In JSON, the word after a line break would begin with an n, and an accent could be a number."""
    if "\\" in text and text.startswith(("{", "[", '"', "```")):
        with suppress(ValueError, RecursionError):
            written = json.dumps(json.loads(unfenced(text)), ensure_ascii=False)
            return _ESCAPED.sub(lambda found: found[1] if found[1] in '\\"' else "\n", written)
    return text
