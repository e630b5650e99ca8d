"""Which trial a command continues, and which earlier runs spare it a call. Nothing here writes."""

from collections import Counter
from collections.abc import Iterable

from memtrial.runner.results import CallResult
from memtrial.trials.format1 import plan_hashes
from memtrial.trials.head import TrialHead
from memtrial.trials.plan import Plan
from memtrial.trials.runs import Origin, Run, RunGrader
from memtrial.trials.store import TrialStore
from memtrial.verdicts.case import Outcome
from memtrial.verdicts.schedule import Call
from memtrial.verdicts.words import ARMS, Arm, Phase, Status
from memtrial_memory.internal import DAY, content_hash, new_id, now_micros

_RESUMABLE_DAYS = 7


class RunCache:
    def __init__(self, store: TrialStore, plan: Plan, reuse_days: float, fresh: bool) -> None:
        self._plan = plan
        self._graders = {name: RunGrader(agent) for name, agent in plan.agents.items()}
        self._oldest = now_micros() - int(reuse_days * DAY)
        self.hashes = plan_hashes(plan)
        siblings = store.with_same_calls(self.hashes.calls)
        self.continued = None if fresh else self._to_continue(siblings)
        """The trial that this command resumes, or returns if it is finished."""
        self.fresh = self.continued.invocation.fresh if self.continued else fresh
        # Seeds follow from the id, so a job that lost its store gets the same ones, and no second roll of the dice.
        nonce = new_id() if fresh else len(siblings)
        self.trial_id = self.continued.id if self.continued else content_hash(*self.hashes, nonce)[:12]

        own = store.runs.of_trial(self.trial_id) if self.continued and not self.continued.finished else []
        self.crashed = _crashed_controls(own)
        """Subjects whose control mostly crashed. They start again in both arms."""
        self.to_repeat = {run.call for run in own if not self._stands(run, self.crashed)}
        self.taken: list[Run] = []
        """Runs from other trials that `outcome` has handed out, for the caller to store."""
        self._own = {run.call: run.outcome for run in own if run.call not in self.to_repeat}
        self._regradable: dict[Call, Run] = {}
        self._reusable: dict[tuple[str, int], CallResult] = {}
        if not self.fresh and not (self.continued and self.continued.finished):
            self._find_regradable(store, [head for head in siblings if head.id != self.trial_id])
            self._find_reusable(store)

    def outcome(self, call: Call) -> Outcome | None:
        """The outcome of a call that need not be made."""
        if call in self._own:
            return self._own[call]
        item = self._plan.items[call.subject]
        if call.subject in self.crashed or not item.agent.known:
            return None
        if same := self._regradable.pop(call, None):
            result, origin = same.result, Origin.REUSED if same.origin is Origin.REUSED else Origin.REGRADED
        elif call.phase is Phase.SCREEN and self._reusable:
            found = self._reusable.pop((item.reuse_key(call.arm), call.number), None)
            if not found or found.attempt.seconds > item.agent.settings.timeout:
                return None
            result, origin = found, Origin.REUSED
        else:
            return None
        self.taken.append(self._graders[item.agent.name].run(call, item, result, origin))
        return self.taken[-1].outcome

    def _to_continue(self, siblings: list[TrialHead]) -> TrialHead | None:
        head = next((head for head in siblings if head.grading_hash == self.hashes.grading), None)
        if head is None:
            return None
        if not head.finished:
            return head if head.created_at > min(self._oldest, now_micros() - _RESUMABLE_DAYS * DAY) else None
        all_known = all(agent.known for agent in self._plan.agents.values())
        return head if all_known and head.created_at > self._oldest else None

    def _find_regradable(self, store: TrialStore, siblings: list[TrialHead]) -> None:
        """The same calls were made before, so every reply stands: crashes and confirmation runs too."""
        if not siblings or not any(agent.known for agent in self._plan.agents.values()):
            return
        ordinals = {(item.agent.name, item.case_hash): ordinal for ordinal, item in enumerate(self._plan.items)}
        moved = [ordinals[place] for place in store.places(siblings[0].id)]  # the rows may have been sorted since
        runs = store.runs.of_trial(siblings[0].id)
        crashed = _crashed_controls(runs)
        self._regradable = {
            run.call._replace(subject=moved[run.call.subject]): run
            for run in runs
            if self._stands(run, crashed) and run.result.started_at > self._oldest
        }

    def _find_reusable(self, store: TrialStore) -> None:
        pairs = zip(self._plan.items, self._plan.subjects, strict=True)
        keys = {item.reuse_key(arm) for item, subject in pairs if subject.affected and item.agent.known for arm in ARMS}
        self._reusable = store.runs.reusable(list(keys), self._oldest)

    @staticmethod
    def _stands(run: Run, crashed: set[int]) -> bool:
        return run.status is not Status.MISSING and run.call.subject not in crashed


def _crashed_controls(runs: Iterable[Run]) -> set[int]:
    balance: Counter[int] = Counter()
    for run in runs:
        if run.call.phase is Phase.SCREEN and run.call.arm is Arm.CONTROL and run.status is not Status.MISSING:
            balance[run.call.subject] += 1 if run.status is Status.CRASHED else -1
    return {subject for subject, more_crashes in balance.items() if more_crashes > 0}
