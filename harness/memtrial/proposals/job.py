"""Proposing an edit for a trial that found harm."""

import shlex
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from memtrial.arms.spec import ArmSpec
from memtrial.causes.edits import Edits
from memtrial.causes.findings import FRAGILE, Blame, stored_blame
from memtrial.causes.groups import harmed_groups
from memtrial.causes.harms import Effect, effects
from memtrial.causes.job import blame_trial, require_decided
from memtrial.causes.probe import OutOfCallsError
from memtrial.causes.probe_runner import ProbeRunner
from memtrial.causes.relocate import suite_path, working_folder
from memtrial.causes.systems import systems_of
from memtrial.execution.job import TrialJob
from memtrial.options import CallOptions, RunOptions
from memtrial.proposals.candidates import Candidate, candidates
from memtrial.proposals.choose import MOST_HELPS_TRIED, Score, best, score
from memtrial.proposals.patch import NoPatchError, make_patch
from memtrial.proposals.reword import rewordings
from memtrial.releases import Review, ReviewOutcome, Reviews
from memtrial.results import Trial, as_trial
from memtrial.suite import Suite, load_suite
from memtrial.trials.store import TrialStore
from memtrial.trials.store.holdout import Holdout
from memtrial.verdicts.words import Gate, Verdict
from memtrial.wording import listed
from memtrial_memory import ConflictError, InputError, Memory, MemtrialError, Version
from memtrial_memory.internal import EntryChange, Reader, diff_versions, excerpt, split_key, store_derived

_PROPOSED = ", as proposed"


class NoProposalError(MemtrialError):
    """No edit can be proposed. The message says why."""


@dataclass(frozen=True)
class Proposal:
    """An edit to a harmful treatment. Its own trial, against the original control, is what a person promotes."""

    name: str
    changes: Sequence[EntryChange]
    """From the harmful treatment to the proposed version."""
    trial: Trial
    blame: Blame
    scores: Sequence[Score]
    helps_tried: int
    patch: bytes | None
    patch_folder: Path | None
    """Where `git apply` must run. Below it, git would skip the files outside its working folder, and not say so."""
    warnings: Sequence[str]
    rejection: Review | None
    """If a person has already turned this trial down."""

    @property
    def version(self) -> str:
        return self.trial.treatment


@dataclass(frozen=True)
class _Choice:
    candidate: Candidate
    scores: Sequence[Score]
    helps_tried: int
    warnings: Sequence[str] = ()


def propose_edit(memory: Memory, trial: Trial, options: CallOptions) -> Proposal:
    """Given a proposal's own trial that has not failed, it finishes that if need be, and proposes the same again."""
    note = trial.notes.get("proposal") if trial.gate is not Gate.FAIL else None
    if not note and trial.gate is not Gate.FAIL:
        require_decided(trial)
        raise InputError(f"Trial {trial.id} found no harm, so there is nothing to mend. Name one that failed.")
    store = TrialStore(memory)
    failed = as_trial(store.read(note["mends"])) if note else trial
    suite = load_suite(suite_path(memory, trial.head.invocation), trial.head.invocation.encoding)
    blame = stored_blame(failed)
    if not blame or not (note or (blame.complete and (blame.causes or _fragile(blame)))):
        blame = blame_trial(memory, failed, options)
        options = options.less(blame.calls_made, blame.cost)
    if note:
        scores = [Score(**each) for each in note["scores"]]
        choice = _Choice(Candidate(note["name"], trial.plan.treatment), scores, note.get("helps_tried", 0))
    else:
        choice, options = _search(memory, suite, failed, blame, options)
    name, version = choice.candidate.name, choice.candidate.version
    tested = trial if note and trial.conclusion.finished else _try_on_the_suite(memory, suite, failed, choice, options)

    warnings, patch, folder = list(choice.warnings), None, None
    try:
        patch, folder = _patch(memory, failed, version, suite)
    except NoPatchError as why:
        warnings.append(f"There is no patch. {why}")
    rejection = next((each for each in Reviews(memory).log(tested.id) if each.outcome is ReviewOutcome.REJECTED), None)
    changes = diff_versions(failed.plan.treatment, version)
    warnings += _still_believed(memory, changes, failed.plan.control)
    return Proposal(name, changes, tested, blame, choice.scores, choice.helps_tried, patch, folder, warnings, rejection)


def _search(
    memory: Memory, suite: Suite, trial: Trial, blame: Blame, options: CallOptions
) -> tuple[_Choice, CallOptions]:
    """Also returns what is left of the budget."""
    if not blame.causes and blame.complete and _fragile(blame):
        raise NoProposalError(f"There is no edit to propose for {listed(_fragile(blame), 8)}. {FRAGILE}")
    if not blame.causes:
        why = next((harm.why for harm in blame.unexplained), "")
        raise NoProposalError(f"No cause was found, so there is no edit to propose. {why}")
    spent, explained = Holdout(memory.namespace, trial.plan.name).spent(), blame.explained
    harms = [
        harm for harm in effects(trial, Verdict.HARMED, spent) if (harm.item.agent.name, harm.item.case_id) in explained
    ]
    harms += _explained_groups(trial, blame, spent)
    helps = effects(trial, Verdict.HELPED, spent)
    helps = helps[:: len(helps) // MOST_HELPS_TRIED + 1]
    edits = Edits(trial.plan.control, trial.plan.treatment)
    causes = [frozenset(cause.edits) for cause in blame.causes]
    reworded, warnings = rewordings(suite.settings.model, edits, frozenset().union(*causes), harms, helps)
    if fragile := _fragile(blame):
        warnings.append(f"The proposal does not try to mend {listed(fragile, 8)}. {FRAGILE}")
    runner = ProbeRunner(
        (effect.item.agent for effect in (*harms, *helps)), suite.path, options, systems_of(memory, trial)
    )
    runner.unbuildable_is_wrong = True
    chosen, scores = _choose(runner, candidates(edits, causes, reworded), harms, helps)
    return _Choice(chosen, scores, len(helps), warnings), options.less(runner.budget.made, runner.budget.spent)


def _explained_groups(trial: Trial, blame: Blame, spent: Collection[str]) -> Iterator[Effect]:
    explained = {(cause.agent, group) for cause in blame.causes for group in cause.groups}
    for group in harmed_groups(trial, spent):
        if (group.agent, group.name) in explained and (effect := group.effect()):
            yield effect


def _fragile(blame: Blame) -> list[str]:
    return [name for harm in blame.unexplained if harm.why == FRAGILE for name in (*harm.cases, *harm.groups)]


def _try_on_the_suite(memory: Memory, suite: Suite, failed: Trial, choice: _Choice, options: CallOptions) -> Trial:
    settings, invocation, version = failed.plan.settings, failed.head.invocation, choice.candidate.version
    as_before = {"repetitions": settings.rules.repetitions, "strict": settings.strict, "encoding": invocation.encoding}

    def unless_erased(reader: Reader) -> Version:
        for arm in (failed.plan.control, failed.plan.treatment):
            if memory.versions.get_in(reader.tx, arm.id).entries != arm.entries:
                raise ConflictError(f"Version {arm.id[:12]} has just lost a text to erasure. Run the trial again.")
        return version

    store_derived(memory.engine, unless_erased, f"proposed for trial {failed.id}")
    control = ArmSpec(failed.plan.control, invocation.control_label)
    treatment = ArmSpec(version, invocation.treatment_label.removesuffix(_PROPOSED) + _PROPOSED)
    job = TrialJob(memory, suite, control, treatment, RunOptions.of(options.model_dump() | as_before), failed.plan)
    try:
        job.run()
    finally:  # after Ctrl-C too, so that `propose` can go on from here
        scores = [asdict(each) for each in choice.scores]
        note = {"mends": failed.id, "name": choice.candidate.name, "scores": scores, "helps_tried": choice.helps_tried}
        job.store.set_note(job.cache.trial_id, "proposal", note)
    return as_trial(job.store.read(job.cache.trial_id))


def _patch(memory: Memory, failed: Trial, proposed: Version, suite: Suite) -> tuple[bytes, Path]:
    """A proposal can mend an earlier one, whose patch may or may not have been applied to the first trial's files."""
    if failed.plan.has_system:
        raise NoPatchError("Make these changes to the system's files by hand.")
    store = TrialStore(memory)
    heads = {failed.id: failed.head}
    head = failed.head
    while (note := store.notes(head.id).get("proposal")) and note["mends"] not in heads:
        head = heads[note["mends"]] = store.head(note["mends"])
    treatments = [memory.versions.get(each.treatment_id) for each in heads.values()]
    folder = working_folder(memory, head.invocation)
    return make_patch(
        head.invocation.treatment_label, folder, treatments, proposed, suite.settings.encoding, suite.memory_files
    )


def _still_believed(memory: Memory, changes: Sequence[EntryChange], control: Version) -> Iterator[str]:
    """When the harm came from the beliefs, as with `now`. Promoting applies only what differs from the control."""
    in_control = {(split_key(entry.key)[0], entry.text) for entry in control.entries}
    for change in changes:
        if not change.before or (key := split_key(change.before.key)[0], change.before.text) in in_control:
            continue
        for belief in memory.beliefs(key=key):
            if belief.text == change.before.text and not (change.after and change.after.text == belief.text):
                mend = ["retract", belief.id[:12]]
                if change.after and change.after.key == key:
                    mend = ["believe", key, change.after.text]
                yield (
                    f'The belief "{excerpt(key)}" still holds the harmful text. '
                    f"Before you promote, run: memtrial memory {shlex.join(mend)}"
                )


def _choose(
    runner: ProbeRunner, options: Sequence[Candidate], harms: Sequence[Effect], helps: Sequence[Effect]
) -> tuple[Candidate, list[Score]]:
    async def score_all() -> list[Score]:
        return [await score(runner, candidate, harms, helps) for candidate in options]

    try:
        scores = runner.work("Trying edits", score_all)
    except OutOfCallsError as why:
        raise NoProposalError(f"The candidate edits could not all be tried. {why}") from None
    if (index := best(scores)) is None:
        raise NoProposalError("No edit short of going back to the control removes the harm. Keep the control.")
    return options[index], scores
