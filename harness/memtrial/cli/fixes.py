"""Causes, proposals and releases in the terminal."""

import os
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from memtrial import Proposal
from memtrial.causes.findings import Blame, Cause, Unexplained
from memtrial.cli.output import echo, print_table, print_warnings, printable, say
from memtrial.cli.summary import print_trial
from memtrial.files.text import display_name
from memtrial.files.writing import write_atomic
from memtrial.reports.standing import obstacles
from memtrial.verdicts.words import Gate
from memtrial.wording import listed, plural
from memtrial_memory import Release
from memtrial_memory.internal import EntryChange, excerpt

if TYPE_CHECKING:
    from memtrial import Ablation


def print_blame(blame: Blame) -> None:
    for cause in blame.causes:
        subject = "This change harms" if len(cause.changes) == 1 else "Together, and only together, these changes harm"
        noun = ("", "case ", "cases ")[min(len(cause.cases), 2)]  # an id can be a bare number
        say(f"{subject} {cause.agent} on {noun}{_harmed(cause)}:", bold=True)
        for change in cause.changes:
            say(f"  {change.kind}{f' in {change.source}' if change.source else ''}: {change.text}", colour="red")
            if change.before is not None:
                say(f"  it was: {change.before}")
            if change.entry not in (change.text, ""):
                say(f"  it is part of: {excerpt(change.entry, 300)}")
        for text in cause.displaced:
            say(f"  it pushes out of the top k: {excerpt(text, 300)}")
        say()
    for harm in blame.unexplained:
        say(f"{harm.agent}{f' on {_harmed(harm)}' if _harmed(harm) else ''}: {harm.why}", colour="yellow")
    if blame.causes or blame.unexplained:
        say(f"Blame made {plural(blame.calls_made, 'call')}.")
    else:
        say(f"Trial {blame.trial} found no harm, so there is nothing to blame.")


def _harmed(found: Cause | Unexplained) -> str:
    groups = [f"{group} as a group" for group in found.groups]
    return ", and on ".join(listed(names, 8) for names in (found.cases, groups) if names)


def print_proposal(proposal: Proposal) -> None:
    say(f"Proposed: {proposal.name}, which makes version {proposal.version[:12]}.", bold=True)
    _print_changes(proposal.changes)
    say()
    print_table(
        ["candidate, on dev cases", "harms left", "help kept"],
        [
            [
                each.name,
                each.harms_left,
                "not tried" if each.helps_kept is None else f"{each.helps_kept} of {proposal.helps_tried}",
            ]
            for each in proposal.scores
        ],
    )
    say()
    say("Against the original control, on the whole suite:", bold=True)
    print_trial(proposal.trial, by_split=True)
    print_warnings(proposal.warnings)


def write_patch(edit: "Proposal | Ablation", path: Path) -> None:
    if edit.patch:
        write_atomic(path, edit.patch)
        words = ["git", "apply", display_name(path)]
        if edit.patch_folder not in (None, Path.cwd()):
            words = ["git", "-C", os.path.relpath(str(edit.patch_folder)), "apply", str(path.absolute())]
        say(f"To edit the memory's files: {shlex.join(words)}")


def next_step(proposal: Proposal, where: str) -> str:
    trial = proposal.trial
    if rejection := proposal.rejection:
        return f"{rejection.actor} rejected this proposal, so only an override can promote it: {rejection.reason}"
    if trial.gate is Gate.PASS and (found := obstacles(trial)):
        return f"Nothing has shipped, and the proposal cannot be promoted: {'; '.join(found)}."
    if trial.gate is Gate.PASS:
        return f'Nothing has shipped. To ship it: memtrial promote {trial.id}{where} --reason "..."'
    if trial.gate is Gate.FAIL:
        return f"Harm remains. To search again from here: memtrial propose {trial.id}{where}"
    if not trial.conclusion.finished:
        return f"The proposal's trial is unfinished. To go on with it: memtrial propose {trial.id}{where}"
    return "The proposal's trial is undecided, so it cannot be promoted yet."


def print_release(release: Release) -> None:
    was = f", and was {release.previous_id[:12]}" if release.previous_id else ""
    say(f"{release.ref} is now {release.version_id[:12]}{was}.", bold=True)
    impact = release.impact
    say(
        f"{plural(len(release.believed), 'entry', 'entries')} believed, {len(release.retracted):,} retracted. "
        f"{plural(len(impact.decisions), 'decision')} invalidated, {plural(len(impact.actions), 'action')} blocked."
    )
    if keys := sorted({f'"{excerpt(belief.key)}"' for belief in release.kept}):
        say(f"Kept the newer belief under {listed(keys)}, which is in neither version.", colour="yellow")
    if impact.started:
        say(f"{plural(len(impact.started), 'action')} had already started: see `memtrial actions`.", colour="yellow")


def _print_changes(changes: Iterable[EntryChange]) -> None:
    marks = {"same": ("{}", None), "removed": ("[-{}-]", "red"), "added": ("{{+{}+}}", "green")}
    for change in changes:
        words = (
            click.style(marks[kind][0].format(printable(text)), fg=marks[kind][1]) for kind, text in change.words()
        )
        echo("  " + "".join(words).replace("\n", "\n  "))
