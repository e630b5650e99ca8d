"""Which trial a command continues, and which earlier runs spare it a call. Nothing here writes."""

from collections.abc import Collection, Sequence

from memtrial.runner.results import CallResult
from memtrial.trials.doubtful import unanswered, unsteady
from memtrial.trials.format1 import plan_hashes
from memtrial.trials.grader import RunGrader
from memtrial.trials.head import TrialHead
from memtrial.trials.plan import Plan
from memtrial.trials.runs import Origin, Run, without_placebos
from memtrial.trials.store import TrialStore
from memtrial.trials.untested import UntestedReason
from memtrial.trials.user_checks import UserChecks
from memtrial.verdicts.calls import PLACEBO_NUMBERS, Call, Outcome
from memtrial.verdicts.decide import decide_case, decide_gate, worthless_agents
from memtrial.verdicts.schedule import Schedule
from memtrial.verdicts.screening import most_runs
from memtrial.verdicts.words import ARMS, PLACEBO_PHASES, Arm, Gate, Phase, Reason, Status, Verdict
from memtrial_memory.internal import DAY, content_hash, new_id, now_micros

RESUMABLE_DAYS = 7


class RunCache:
    def __init__(
        self,
        store: TrialStore,
        plan: Plan,
        reuse_days: float,
        fresh: bool,
        checks: UserChecks,
        begun: Collection[str] = (),
    ) -> None:
        """`begun` are the trials of an unfinished experiment. One that has finished is kept, whatever its agents."""
        self.plan = plan
        self._store = store
        self.graders = {name: RunGrader(agent, checks) for name, agent in plan.agents.items()}
        self._oldest = now_micros() - int(reuse_days * DAY)
        self.hashes = plan_hashes(plan)
        earlier = store.with_same_calls(self.hashes.calls)
        siblings = [head for head in earlier if head.pruned_at is None]
        siblings = [head for head in siblings if not (plan.has_system and store.lost_runs(head.id))]
        self.continued = None if fresh else self._to_continue(siblings, begun)
        """The trial that this command resumes, or returns if it is finished."""
        own = store.runs.of_trial(self.continued.id) if self.continued else []
        graded = [self._graded_again(run) if self._may_be_misgraded(run) else run for run in own]
        self.restarted, self._spoilt = _unsound(plan, graded, same_key=True) if own else (set(), set())
        """Subjects whose runs could not have shown harm. They start again in both arms."""
        is_misgraded = any(
            (now.status, now.wrong) != (run.status, run.wrong) for now, run in zip(graded, own, strict=True)
        )
        if self.continued and (is_misgraded or (self.continued.finished and self.restarted)):
            self.continued = None  # it stays as it was stored, and a new trial takes over its sound runs
        self.fresh = self.continued.invocation.fresh if self.continued else fresh
        # Seeds follow from the id, so a job that lost its store gets the same ones, and no second roll of the dice.
        nonce = new_id() if fresh else len(earlier)
        self.trial_id = self.continued.id if self.continued else content_hash(*self.hashes, nonce)[:12]

        own = graded if self.continued else []
        unfinished = own if self.continued and not self.continued.finished else []
        self.to_repeat = {run.call for run in unfinished if not self._stands(run) or run.call.phase is Phase.HEALTH}
        self.taken: list[Run] = []
        """Runs from other trials that `outcome` has handed out, for the caller to store."""
        self._own = {run.call: run.outcome for run in own if run.call not in self.to_repeat}
        self._regradable: dict[Call, Run] = {}
        self._reusable: dict[tuple[str, int], CallResult] = {}
        self._reused: dict[tuple[int, Arm], dict[int, Run]] = {}
        self._reusable_placebos: dict[tuple[int, Arm], dict[tuple[str, int], CallResult]] = {}
        self._shared: dict[Call, Run] = {}
        self._may_reuse = not self.fresh and not (self.continued and self.continued.finished)
        if self._may_reuse:
            self._find_regradable(store, [head for head in siblings if head.id != self.trial_id])
            self._find_reusable(store)

    def share(self, control_runs: dict[Call, Run]) -> None:
        """From the other trials of an experiment. They serve as reused runs do, for any agent and with --fresh."""
        self._shared = control_runs

    def outcome(self, call: Call) -> Outcome | None:
        """The outcome of a call that need not be made."""
        if call in self._own:
            return self._own[call]
        if call.subject in self.restarted:
            return None
        is_known = self.plan.items[call.subject].agent.known
        run = (self._regradable.pop(call, None) if is_known else None) or self._shared.pop(call, None)
        if run is None and not is_known:
            return None
        if run is None and call.phase is Phase.SCREEN and (self._reusable or self._reused):
            run = self._reuse(call)
        if run is None and call.phase is Phase.PLACEBO and self._may_reuse and call not in self._spoilt:
            run = self._reuse_placebo(call)
        if run:
            self.taken.append(run)
            self._own[call] = run.outcome
        return run and run.outcome

    def with_answer(self, run: Run) -> Run:
        """0.1.0 stored no answers, and without its answer a blank or empty reply is taken for a decision."""
        again = run if run.answer_json else self._graded_again(run)
        return again if (again.status, again.wrong) == (run.status, run.wrong) else run

    def _to_continue(self, siblings: list[TrialHead], begun: Collection[str]) -> TrialHead | None:
        head = next((head for head in siblings if head.grading_hash == self.hashes.grading), None)
        if head is None:
            return None
        if not head.finished or head.id in begun:
            return head if head.created_at > min(self._oldest, now_micros() - RESUMABLE_DAYS * DAY) else None
        all_known = all(agent.known for agent in self.plan.agents.values())
        return head if all_known and head.created_at > self._oldest else None

    def _find_regradable(self, store: TrialStore, siblings: list[TrialHead]) -> None:
        """The same calls were made before, so the replies stand, those of confirmation too."""
        if not siblings or not any(agent.known for agent in self.plan.agents.values()):
            return
        ordinals = {(item.agent.name, item.case_hash): ordinal for ordinal, item in enumerate(self.plan.items)}
        moved = [ordinals[place] for place in store.places(siblings[0].id)]  # the rows may have been sorted since
        stored = store.runs.of_trial(siblings[0].id)
        runs = [run._replace(call=run.call._replace(subject=moved[run.call.subject])) for run in stored]
        runs = [self._graded(run.call, run.result, run.origin) for run in runs]
        restarted, spoilt = _unsound(self.plan, runs, same_key=False)
        self.restarted |= restarted
        self._spoilt |= spoilt
        # A reply that held a secret cannot be graded again. To redraw just those could flatter an arm.
        redacted = {(run.call.subject, run.call.arm) for run in runs if _is_ungradable(run)}
        # A health check vouches for the moment when it ran, and so for no run that is still to be made.
        self._regradable = {
            run.call: run._replace(origin=Origin.REUSED if run.origin is Origin.REUSED else Origin.REGRADED)
            for run in runs
            if self._stands(run) and run.result.started_at > self._oldest
            if (run.call.subject, run.call.arm) not in redacted
            if run.call.phase is not Phase.HEALTH or (siblings[0].finished and not self.restarted and not redacted)
        }

    def _find_reusable(self, store: TrialStore) -> None:
        pairs = zip(self.plan.items, self.plan.subjects, strict=True)
        keys = {item.reuse_key(arm) for item, subject in pairs if subject.affected and item.agent.known for arm in ARMS}
        self._reusable = store.runs.reusable(list(keys), self._oldest)

    def _reuse(self, call: Call) -> Run | None:
        """All of an arm's earlier runs or none, since to redraw just the unanswered ones would flatter that arm."""
        item, place = self.plan.items[call.subject], (call.subject, call.arm)
        if place not in self._reused:
            numbers = range(most_runs(self.plan.settings.rules))
            found = {number: self._reusable.pop((item.reuse_key(call.arm), number), None) for number in numbers}
            runs = {
                number: self._graded(call._replace(number=number), result, Origin.REUSED)
                for number, result in found.items()
                if result and result.attempt.seconds <= item.agent.settings.timeout * item.agent.calls_for(item.case)
            }
            is_unanswered = any(run.status is not Status.ANSWERED for run in runs.values())
            self._reused[place] = {} if is_unanswered else runs
        return self._reused[place].pop(call.number, None)

    def _reuse_placebo(self, call: Call) -> Run | None:
        """These only choose the placebo, and fresh runs test it. Few cases need them, so they are looked up then."""
        item, place = self.plan.items[call.subject], (call.subject, call.arm)
        if place not in self._reusable_placebos:
            calls = (Call.padded(call.subject, call.phase, 0, call.arm, number) for number in PLACEBO_NUMBERS)
            keys = list(map(item.reuse_key_for, calls))
            self._reusable_placebos[place] = self._store.runs.reusable(keys, self._oldest)
        result = self._reusable_placebos[place].get((item.reuse_key_for(call), call.number))
        run = result and self._graded(call, result, Origin.REUSED)
        return run if run and run.status is Status.ANSWERED else None

    def _graded(self, call: Call, result: CallResult, origin: Origin) -> Run:
        item = self.plan.items[call.subject]
        return self.graders[item.agent.name].run(call, item, result, origin)

    def _may_be_misgraded(self, run: Run) -> bool:
        """0.1.0 graded some replies wrongly. A user's check may read a list or a library that has changed since."""
        grader = self.graders[self.plan.items[run.call.subject].agent.name]
        return not run.answer_json or (grader.has_user_checks and run.attempt.can_be_graded)

    def _graded_again(self, run: Run) -> Run:
        return self._graded(run.call, run.result, run.origin) if run.status is Status.ANSWERED else run

    def _stands(self, run: Run) -> bool:
        return (
            run.status is not Status.MISSING and run.call.subject not in self.restarted and run.call not in self._spoilt
        )


def _is_ungradable(run: Run) -> bool:
    return not run.attempt.can_be_graded or (run.status is Status.MISSING and not run.result.is_missing)


def cache_for(
    store: TrialStore, plan: Plan, reuse_days: float, fresh: bool, checks: UserChecks, begun: Collection[str] = ()
) -> RunCache:
    """A trial that 0.1.0 began or finished is resumed or returned, by its own method, unless its runs are unsound."""
    if not fresh and store.has_first_method_trials() and (released := plan.by_first_method()):
        cache = RunCache(store, released, reuse_days, fresh, checks)
        if cache.continued:
            return cache
    return RunCache(store, plan, reuse_days, fresh, checks, begun)


def _unsound(plan: Plan, runs: Sequence[Run], same_key: bool) -> tuple[set[int], set[Call]]:
    """The subjects whose stored runs could not have shown harm, and the calls of later tests that a fault spoilt.

    An agent that was wrong too often to protect anything may have been broken, or its key may have been. Under the
    `same_key`, only calling it again can change the result.
    """
    outcomes = {run.call: run.outcome for run in runs if run.status is not Status.MISSING}
    schedule = Schedule(plan.subjects, plan.settings.rules, outcomes.get, eager=True)
    findings = [decide_case(schedule, case) for case in schedule.cases]
    found_harm = decide_gate(schedule, findings)[0] is Gate.FAIL
    worthless = worthless_agents(schedule, findings, plan.settings.all_cases) if same_key and not found_harm else {}
    doubts = {UntestedReason.UNANSWERED: unanswered, UntestedReason.UNSTEADY: unsteady}
    open_doubts = [] if found_harm else [find for why, find in doubts.items() if (why, "") not in plan.accepted_gaps]
    restarted = {subject for find in open_doubts for subject in find(without_placebos(runs), findings)} | {
        index
        for index, (case, finding) in enumerate(zip(schedule.cases, findings, strict=True))
        if finding.reason is Reason.ERRORS or (case.subject.agent in worthless and case.screened)
    }
    blind = {index for group in schedule.groups if group.reason is Reason.ERRORS for index in group.cases}
    fresh = [run for run in runs if run.call.phase is Phase.GROUP and run.call.subject in blind]
    # With no sign of an outage, it may be the screening that is out of date. A harm never gets a second roll.
    if not found_harm and not any(run.is_blank for run in fresh):
        restarted |= blind
    proven = [group for group in schedule.groups if group.verdict is Verdict.HARMED and group.evidence > 1]
    blind -= {index for group in proven for index in group.cases}
    padded = set() if schedule.waiting else schedule.unsettled_by_placebos  # those that were stopped just go on
    repeated = {run.call for run in fresh if run.call.subject in blind}
    return restarted, repeated | {
        run.call for run in runs if run.call.phase in PLACEBO_PHASES and run.call.subject in padded
    }
