"""Proposing an edit for a trial that found harm."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from memtrial.causes.bench import Bench
from memtrial.causes.edits import Edits
from memtrial.causes.findings import Blame
from memtrial.causes.harms import Effect, effects
from memtrial.causes.job import blame_trial
from memtrial.causes.symptom import OutOfCallsError, Subset
from memtrial.proposals.candidates import Candidate, candidates
from memtrial.proposals.choose import MOST_HELPS_TRIED, Score, best, score
from memtrial.proposals.patch import NoPatchError, make_patch
from memtrial.proposals.reword import rewordings
from memtrial.suite import Suite, load_suite
from memtrial.trials.holdout import Holdout
from memtrial.trials.job import Job
from memtrial.trials.options import CallOptions, Options
from memtrial.trials.store import TrialStore
from memtrial.trials.trial import Trial, read_trial
from memtrial.verdicts.words import Gate, Verdict
from memtrial_agents.models.blocking import BlockingModel
from memtrial_memory import InputError, Memory, MemtrialError
from memtrial_memory.version_diff import Change, diff_versions


class NoProposalError(MemtrialError):
    """No edit can be proposed. The message says why."""


@dataclass(frozen=True)
class Proposal:
    """An edit to a harmful treatment. Its own trial, against the original control, is what a person promotes."""

    name: str
    changes: Sequence[Change]
    """From the harmful treatment to the proposed version."""
    trial: Trial
    blame: Blame
    scores: Sequence[Score]
    helps_tried: int
    patch: bytes | None
    warnings: Sequence[str]

    @property
    def version(self) -> str:
        return self.trial.treatment


def propose_edit(memory: Memory, trial: Trial, options: CallOptions) -> Proposal:
    if trial.gate is not Gate.FAIL:
        raise InputError(f"Trial {trial.id} found no harm, so there is nothing to mend. Name one that failed.")
    invocation = trial.head.invocation
    suite = load_suite(invocation.suite_path)
    blame = Blame.from_data(trial.notes["blame"]) if "blame" in trial.notes else None
    if not blame or not blame.causes:
        blame = blame_trial(memory, trial, options)
        options = options.less(blame.calls_made, blame.cost)
    if not blame.causes:
        raise NoProposalError(f"No cause was found, so there is no edit to propose. {blame.unexplained[0].why}")

    spent = Holdout(memory.namespace, trial.plan.name).spent()
    explained = {(cause.agent, case) for cause in blame.causes for case in cause.cases}
    harms = [
        harm for harm in effects(trial, Verdict.HARMED, spent) if (harm.item.agent.name, harm.item.case_id) in explained
    ]
    helps = effects(trial, Verdict.HELPED, spent)
    helps = helps[:: len(helps) // MOST_HELPS_TRIED + 1]
    edits = Edits(trial.plan.control, trial.plan.treatment)
    causes = [frozenset(cause.edits) for cause in blame.causes]
    reworded, warnings = _rewordings(suite, edits, frozenset().union(*causes), harms, helps)
    bench = Bench((effect.item.agent for effect in (*harms, *helps)), suite.path, options)
    chosen, scores = _choose(bench, candidates(edits, causes, reworded), harms, helps)

    terms = trial.plan.terms
    left = options.less(bench.calls, bench.cost).model_dump()
    whole_suite = Options(**left, repetitions=terms.rules.repetitions, strict=terms.strict)
    memory.versions.add(chosen.version, f"proposed for trial {trial.id}")
    labels = (invocation.control_label, f"{invocation.treatment_label}, as proposed")
    tested = Job(memory, suite, trial.plan.control, chosen.version, whole_suite, labels).run()
    store = TrialStore(memory)
    note = {"mends": trial.id, "name": chosen.name, "scores": [asdict(each) for each in scores]}
    store.set_note(tested.id, "proposal", note)
    patch = None
    try:
        patch = make_patch(invocation.treatment_label, Path(invocation.working_folder), edits.treatment, chosen.version)
    except NoPatchError as why:
        warnings.append(f"There is no patch. {why}")
    changes = diff_versions(edits.treatment, chosen.version)
    return Proposal(chosen.name, changes, read_trial(store, tested.id), blame, scores, len(helps), patch, warnings)


def _rewordings(
    suite: Suite, edits: Edits, blamed: Subset, harms: Sequence[Effect], helps: Sequence[Effect]
) -> tuple[Mapping[str, Mapping[int, str]], list[str]]:
    if suite.settings.model is None:
        return {}, []
    try:
        with BlockingModel(suite.settings.model) as model:
            found = rewordings(model, edits, blamed, harms, helps)
    except MemtrialError as error:
        return {}, [f"The model was unavailable, so no rewording was tried. {error}"]
    return found, [] if found else ["The model gave no rewording."]


def _choose(
    bench: Bench, options: Sequence[Candidate], harms: Sequence[Effect], helps: Sequence[Effect]
) -> tuple[Candidate, list[Score]]:
    async def score_all() -> list[Score]:
        return [await score(bench, candidate, harms, helps) for candidate in options]

    try:
        scores = bench.work("Trying edits", score_all)
    except OutOfCallsError as why:
        raise NoProposalError(f"The candidate edits could not all be tried. {why}") from None
    if (index := best(scores)) is None:
        raise NoProposalError("No edit short of going back to the control removes the harm. Keep the control.")
    return options[index], scores
