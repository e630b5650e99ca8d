"""What an ablation found."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from memtrial.results import Trial
from memtrial.verdicts.words import Gate
from memtrial.wording import listed, plural

EntryVerdict = Literal["needed", "harmful", "unneeded", "untested"]
VERDICTS: tuple[EntryVerdict, ...] = get_args(EntryVerdict)
CAVEAT = (
    '"Unneeded" means only that no case here depends on the entry. A rule such as "never force-push" may just lack a '
    "case."
)


@dataclass(frozen=True)
class EntryEvidence:
    """A case that does better or worse with an entry, and its runs with and without that entry."""

    agent: str
    case: str
    """Its id, or the name of a group of cases."""
    effect: Literal["needs", "harmed"]
    right_with: int
    runs_with: int
    right_without: int
    runs_without: int


@dataclass(frozen=True)
class AblatedEntry:
    """One entry of the memory, and its verdict."""

    number: int
    """Its place in the memory, from 1."""
    text: str
    source: str
    headings: Sequence[str]
    verdict: EntryVerdict
    reason: str
    """For an untested entry, a word for what stood in the way."""
    why: str
    """The verdict in a sentence or two."""
    cases: Sequence[str]
    """The ids of the cases that need it, or that a harmful entry harms."""
    evidence: Sequence[EntryEvidence]
    together_with: Sequence[int]
    """The numbers of the entries without which it does not have its effect on some case."""
    covers: Sequence[int]
    """The numbers of the entries that can go because this one stays."""
    covered_by: Sequence[int]
    kept: bool
    """Whether it matches `keep`."""
    removed: bool
    """Whether the smaller memory that is offered lacks it."""


@dataclass(frozen=True, repr=False)
class AblationRecord:
    suite: str
    memory: str
    """As it was named."""
    version: str
    entries: Sequence[AblatedEntry]
    gate: Gate
    """`fail` if the smaller memory did harm, and `undecided` if the ablation is unfinished or could not see."""
    why: str
    """What kept it from passing, and what to do."""
    searched: int
    """How many cases the search used."""
    held_out: int
    """How many it left for the trial."""
    trial: Trial | None
    """Of the last smaller memory that was tried, against the whole one."""
    smaller: str | None
    """The id of the smaller version, if it is safe to offer."""
    patch: bytes | None
    patch_folder: Path | None
    """Where `git apply` must run."""
    tokens: int
    """Of the whole memory, at four characters each."""
    tokens_saved: int
    tokens_saved_a_run: Mapping[str, int]
    """The input tokens that the trial measured, for each agent that reports them."""
    calls_made: int
    """By the search and its trials."""
    calls_reused: int
    cost: float
    """US dollars, for the calls made whose cost is known."""
    warnings: Sequence[str]

    @property
    def counts(self) -> dict[str, int]:
        """The number of entries with each verdict."""
        counts = Counter(entry.verdict for entry in self.entries)
        return {verdict: counts[verdict] for verdict in VERDICTS}

    @property
    def headline(self) -> str:
        """One sentence: what was found."""
        found = listed([f"{count:,} {verdict}" for verdict, count in self.counts.items() if count])
        lead = {Gate.PASS: "", Gate.FAIL: "No smaller memory is safe to offer. ", Gate.UNDECIDED: "Undecided. "}
        return f"{lead[self.gate]}{plural(len(self.entries), 'entry', 'entries')}: {found}."
