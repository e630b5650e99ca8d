"""An ablation in the terminal, and the files that it writes."""

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import click

from memtrial.ablation.estimate import AblationEstimate
from memtrial.ablation.page import savings, spending
from memtrial.ablation.record import CAVEAT, AblatedEntry
from memtrial.ablation.results import Ablation
from memtrial.cli.fixes import write_patch
from memtrial.cli.options import HARM, UNDECIDED
from memtrial.cli.output import defuse_json, print_warnings, say
from memtrial.cli.summary import print_cautions
from memtrial.files.text import display_name
from memtrial.files.writing import require_writable, write_atomic
from memtrial.reports.standing import obstacles
from memtrial.verdicts.words import Gate
from memtrial.wording import about_dollars, duration, listed, plural
from memtrial_memory import InputError
from memtrial_memory.internal import excerpt

_COLOURS = {Gate.PASS: None, Gate.FAIL: "red", Gate.UNDECIDED: "yellow"}
_MOST_ENTRIES = 20


class AblationFiles:
    """Making one refuses a path that would be refused once the calls are paid for."""

    def __init__(self, paths: Mapping[str, Path | None], suite: Path, memory: str) -> None:
        self._given = {name: path for name, path in paths.items() if path}
        self._reports = suite.parent / "reports"
        self._defaults = [] if self._given else ["html", "patch"]
        taken = {os.path.realpath(memory): "the memory"}
        for name, path in self._given.items():
            require_writable(path)
            is_a_stream = path.exists() and not path.is_file()
            if not is_a_stream and (other := taken.setdefault(os.path.realpath(path), f"--{name}")) != f"--{name}":
                raise InputError(f"--{name} would write over {other}, {display_name(path)}. Name another file.")
        if self._defaults and self._reports.parent.is_dir():
            require_writable(self._reports / "ablation.html")

    def write(self, ablation: Ablation) -> None:
        named = {name: self._reports / f"ablation-{ablation.version[:12]}.{name}" for name in self._defaults}
        failed = False
        for name, path in (named | self._given).items():
            try:
                self._write(ablation, name, path)
            except InputError as error:  # the others may still fit
                say(f"Error: {error}", err=True)
                failed = True
        if failed:
            raise click.exceptions.Exit(HARM if ablation.gate is Gate.FAIL else UNDECIDED)

    def _write(self, ablation: Ablation, name: str, path: Path) -> None:
        if name != "patch":
            write_atomic(path, ablation.to_html() if name == "html" else defuse_json(ablation.to_json()))
            say(f"{'Report' if name == 'html' else 'Wrote'}: {display_name(path)}")
        elif ablation.patch:
            write_patch(ablation, path)
        elif path.is_file():
            say(f"There is no patch, so {display_name(path)} is not from this ablation.", colour="yellow")


def print_ablation(ablation: Ablation) -> None:
    say(ablation.headline, colour=_COLOURS[ablation.gate], bold=True)
    if ablation.why:
        say(ablation.why, colour=_COLOURS[ablation.gate])
    if ablation.counts["unneeded"]:
        say(CAVEAT)
    for title, colour, entries in (
        ("Harmful", "red", [each for each in ablation.entries if each.verdict == "harmful"]),
        ("Needed", "green", [each for each in ablation.entries if each.verdict == "needed"]),
        ("Unneeded, since another covers for it", None, [each for each in ablation.entries if each.covered_by]),
        ("Unneeded", None, [each for each in ablation.entries if each.verdict == "unneeded" and not each.covered_by]),
    ):
        if entries:
            say()
            say(f"{title}:", colour=colour, bold=True)
        for entry in entries[:_MOST_ENTRIES]:
            say(f"  {entry.number}. {excerpt(' '.join(entry.text.split()), 200)}")
            if remark := f"{entry.why * (title != 'Unneeded')}{_relations(entry)}".strip():
                say(f"     {remark}")
        if len(entries) > _MOST_ENTRIES:
            say(f"  The report has the other {len(entries) - _MOST_ENTRIES:,}.")
    say()
    for why, count in Counter(each.why for each in ablation.entries if each.verdict == "untested").items():
        if why not in ablation.why:
            say(f"{plural(count, 'entry', 'entries')} untested: {why}", colour="yellow")
    print_cautions(ablation.warnings)
    if ablation.smaller:
        say(savings(ablation), bold=True)
    elif ablation.gate is Gate.PASS:
        say("There is nothing to take out.")
    if ablation.trial:
        say(f"Trial {ablation.trial.id}: {ablation.trial.headline}")
    say(spending(ablation))


def _relations(entry: AblatedEntry) -> str:
    leads = ("It does so together with", "It covers for", "It is covered by")
    return "".join(
        f" {lead} {'entries' if len(numbers) > 1 else 'entry'} {listed(list(map(str, numbers)))}."
        for lead, numbers in zip(leads, (entry.together_with, entry.covers, entry.covered_by), strict=True)
        if numbers
    ) + (" It stays because of --keep." if entry.kept and entry.verdict != "needed" else "")


def next_step(ablation: Ablation, where: str) -> str:
    if not (trial := ablation.trial):
        return ""
    if not ablation.smaller:
        return f"To read that trial: memtrial report {trial.id}{where}"
    if found := [*obstacles(trial), *([] if trial.plan.settings.all_agents else ["it ran only some of the agents"])]:
        return f"Nothing has shipped, and the trial cannot be promoted: {'; '.join(found)}."
    return f'Nothing has shipped. To ship it: memtrial promote {trial.id}{where} --reason "..."'


def print_ablation_estimate(estimate: AblationEstimate) -> None:
    cost = about_dollars(estimate.cost)
    calls = f"{plural(estimate.calls, 'call')} for {plural(estimate.entries, 'entry', 'entries')}"
    say(
        f"From the start, this would make at least {calls}, in about {duration(estimate.seconds)}, at {cost}.",
        bold=True,
    )
    say(
        f"Each needed or harmful entry adds about {estimate.calls_an_entry:,} calls, and each case that depends on one "
        f"about {estimate.calls_a_case:,}. A flaky agent takes more, and one whose runs are stored takes fewer."
    )
    print_warnings(estimate.warnings)
    say("No call was made.")
