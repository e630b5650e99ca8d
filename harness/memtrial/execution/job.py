"""The main job: a suite and two memories in, a stored trial out."""

import time
from collections.abc import Callable, Collection, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from memtrial.arms.revision import arm_deliveries
from memtrial.arms.spec import ArmSpec
from memtrial.arms.workspaces import with_workspaces
from memtrial.execution.diagnosis import diagnoses
from memtrial.execution.executor import TrialExecutor
from memtrial.execution.memory_probe import ProbeCase, cases_to_probe, probe
from memtrial.execution.run_cache import RunCache, cache_for
from memtrial.execution.systems import build_usage, systems_for
from memtrial.execution.untouched import untouched_warnings
from memtrial.files.text import display_name
from memtrial.lint import lint
from memtrial.lint.ungraded import skipped_cases
from memtrial.options import RunOptions
from memtrial.results import Trial, as_trial
from memtrial.runner.budget import Budget, cost_of
from memtrial.runner.pool import AgentPool
from memtrial.runner.results import INTERRUPTED, Stop
from memtrial.sources import LoadedMemory, ignored_parts, ignored_warnings, without_new_ids
from memtrial.suite import Suite
from memtrial.trials.acceptance import AcceptedFile
from memtrial.trials.conclusion import Conclusion, conclude
from memtrial.trials.format1 import plan_hashes
from memtrial.trials.head import Invocation
from memtrial.trials.plan import Plan, columns_without_groups, make_plan
from memtrial.trials.record import assemble
from memtrial.trials.runs import Run, without_placebos
from memtrial.trials.store import TrialStore
from memtrial.trials.store.builds import BuildStore
from memtrial.trials.store.holdout import Holdout
from memtrial.trials.store.impact import impact_note
from memtrial.trials.store.lease import TrialLease
from memtrial.trials.untested import Probe, is_opaque, unsent
from memtrial.trials.user_checks import UserChecks
from memtrial.verdicts.decide import Finding
from memtrial.verdicts.words import Gate, Phase
from memtrial_agents.core.attempt import Tokens
from memtrial_memory import InputError, Memory
from memtrial_memory.internal import now_micros


class TrialJob:
    """Making one reads and checks everything, and calls nothing."""

    def __init__(
        self,
        memory: Memory,
        suite: Suite,
        control: ArmSpec,
        treatment: ArmSpec,
        options: RunOptions,
        earlier: Plan | None = None,
        rivals: Sequence[LoadedMemory] = (),
    ) -> None:
        """`earlier` is a trial whose memories these are made from, and which knows where their files belong.

        `rivals` are the treatments of its experiment, whose files a workspace must not show.
        """
        self.options = options
        self.store = TrialStore(memory)
        self._memory = memory
        self._folder = suite.path.parent
        old, new = (arm.load(memory, suite.settings.encoding, suite.memory_files) for arm in (control, treatment))
        new = without_new_ids(old, new)
        findings = lint(suite, old.version, new.version)
        self.warnings = list(
            dict.fromkeys((*ignored_warnings(old, new), *old.warnings, *new.warnings, *findings.warnings))
        )
        suite, control_delivery = arm_deliveries(suite, control.source, treatment.source, self.warnings)
        workspaces = with_workspaces(
            suite, old, new, earlier.agents if earlier else {}, memory.namespace.database.location, rivals
        )
        suite = workspaces.suite
        self.warnings += workspaces.warnings
        self.builds = BuildStore(memory.namespace, suite.settings.reuse_days)
        self._systems = systems_for(suite, self.builds, (old, new), [control.label, treatment.label])
        self.warnings += self._systems.warnings if self._systems else ()
        plan = make_plan(suite, old.version, new.version, options, findings.copied, control_delivery, self._systems)
        self.warnings += filter(None, (skipped_cases(suite, agent) for agent in plan.agents))
        self._accepted = AcceptedFile(suite.path, suite.settings.encoding)
        self.plan = self._accepted.applied_to(replace(plan, ignored=(*ignored_parts(old, new), *workspaces.unloaded)))
        self.warnings += columns_without_groups(self.plan)
        self.store.runs.require_room_for(self.plan)
        self.checks = UserChecks(self._folder)
        self._probes: dict[str, str] = {}
        self._reuse_days = suite.settings.reuse_days
        shown = display_name(suite.path)
        # A version's id does not bring its revision's [memory] settings with it.
        exact = [arm.label if control_delivery else arm.version.id[:12] for arm in (old, new)]
        self.sources, self.exact_sources = [old.label, new.label], exact
        self._begun: Collection[str] = ()
        self._first: TrialJob | None = None
        self._invocation = Invocation(
            str(suite.path),
            control.label or old.label,
            treatment.label or new.label,
            options.command(shown, old.label, new.label),
            options.command(shown, *exact),
            options.fresh,
            str(Path.cwd()),
            encoding=options.encoding,
        )

    @cached_property
    def cache(self) -> RunCache:
        """Made on first use, which in `run` is after the wait for another process that has this trial."""
        cache = cache_for(self.store, self.plan, self._reuse_days, self.options.fresh, self.checks, self._begun)
        self.plan = cache.plan
        if self._systems:
            self._systems.salt = (self._first.cache if self._first else cache).trial_id if cache.fresh else ""
            self.builds.reuse_since(cache.continued.created_at if cache.continued else now_micros())
        return cache

    def join(self, jobs: Sequence["TrialJob"], command: str, exact_command: str, begun: Collection[str]) -> None:
        """Make this one of an experiment's `jobs`, before `cache` is used. `begun` is as for RunCache."""
        self.plan = self.plan.with_rules(treatments=len(jobs))
        self._first = None if jobs[0] is self else jobs[0]  # whose builds of the control serve, even with --fresh
        self._invocation = replace(self._invocation, command=command, exact_command=exact_command)
        self._begun = begun

    def reserve(self) -> str:
        """Store the trial before its turn, so that it can be resumed and shown. Returns its id."""
        with closing(self.checks):
            self.checks.load(self.plan.agents.values())
            cache = self.cache
        if not cache.continued:
            self.store.create(cache.trial_id, self.plan, cache.hashes, replace(self._invocation, fresh=cache.fresh))
        return cache.trial_id

    def run(self, stop: Stop | None = None, before_calls: Callable[[Budget], object] = lambda budget: None) -> Trial:
        """With `stop` it makes no call. `before_calls` comes once the agents have loaded and the trial is stored."""
        lease = TrialLease(self._memory.namespace, plan_hashes(self.plan).calls)
        with closing(self.checks), lease.held(wait=not self.options.fresh, say=self.options.progress):
            self.checks.load(self.plan.agents.values())
            self._invocation = replace(self._invocation, fresh=self.cache.fresh)
            return self._run(stop, before_calls)

    def _run(self, stop: Stop | None, before_calls: Callable[[Budget], object]) -> Trial:
        store, cache, trial_id = self.store, self.cache, self.cache.trial_id
        stored = cache.continued and cache.continued.conclusion
        probes = (stored.probes if stored else None) or {}
        self._probes = {agent: found for agent, found in probes.items() if found != Probe.UNFINISHED}
        if cache.continued and cache.continued.finished:
            # It is judged again, since accepted.csv may have changed. That can call for runs which it could skip.
            runs = self._stored_runs()
            conclusion, findings = conclude(self.plan, runs, None, self._probes)
            if conclusion.finished and not self._to_probe(runs, findings):
                self._write_notes()
                return self._store_result(self._invocation, runs, conclusion, findings)

        pool = AgentPool(self.plan.agents.values(), self._folder, self.options, load=False)
        if self.plan.settings.blocks_untested and {gap.key for gap in unsent(self.plan)} - self.plan.accepted_gaps:
            pool.stop(Stop("No call was made, since the edit would stay untested."))
        if stop:
            pool.stop(stop)
        executor = TrialExecutor(self.plan, cache, store.runs, pool, self.options.fail_fast)
        # Otherwise no secret is needed, and a fork's pull request has none.
        if not pool.stopped and (executor.has_calls_due or self._has_probe_due()):
            pool.load()
        started = time.monotonic()
        if cache.continued:
            self.warnings += (
                f"This trial was resumed. memtrial cannot see whether the data files or services of {name} changed in "
                "between. If they did, run it with --fresh."
                for name, agent in self.plan.agents.items()
                if not agent.known
            )
            store.update(trial_id, self._invocation, None)
            store.runs.discard(trial_id, cache.to_repeat)
        else:
            store.create(trial_id, self.plan, cache.hashes, self._invocation)
        self._write_notes()
        try:
            before_calls(pool.budget)
            pool.run(lambda: self._execute(executor, pool), self._preload)
        except KeyboardInterrupt:
            self._conclude(pool, INTERRUPTED, started)
            raise
        trial = self._conclude(pool, pool.stopped, started)
        if pool.stopped and pool.stopped.is_bad_input and trial.gate is not Gate.FAIL:
            raise InputError(pool.stopped.message)
        return trial

    async def _execute(self, executor: TrialExecutor, pool: AgentPool) -> None:
        if not pool.stopped and any(agent.workspace for agent in self.plan.agents.values()):
            await self._grade_untouched(pool)
        await executor.execute()
        if any(map(is_opaque, self.plan.agents.values())):
            runs = self._stored_runs()
            conclusion, findings = conclude(self.plan, runs, pool.stopped)
            if conclusion.finished:
                made = pool.budget.made
                try:
                    self._probes |= await probe(pool, self.cache.graders, self._to_probe(runs, findings))
                finally:
                    self._invocation = replace(self._invocation, probed=pool.budget.made - made or None)

    async def _grade_untouched(self, pool: AgentPool) -> None:
        if "untouched" not in self.store.notes(self.cache.trial_id):
            with suppress(InputError):  # a trial that needs no call may lack the agent's secrets
                warnings = await untouched_warnings(self.plan, pool, self.cache.graders)
                self.store.set_note(self.cache.trial_id, "untouched", warnings)

    def _stored_runs(self) -> list[Run]:
        return list(map(self.cache.with_answer, self.store.runs.of_trial(self.cache.trial_id)))

    def _has_probe_due(self) -> bool:
        """For a trial that needs no other call."""
        if not any(map(is_opaque, self.plan.agents.values())):
            return False
        runs = [*self._stored_runs(), *self.cache.taken]
        return bool(self._to_probe(runs, conclude(self.plan, runs, None)[1]))

    def _to_probe(self, runs: Sequence[Run], findings: Sequence[Finding]) -> dict[str, list[ProbeCase]]:
        due = cases_to_probe(self.plan, without_placebos(runs), findings)
        return {agent: cases for agent, cases in due.items() if agent not in self._probes}

    def _preload(self) -> None:
        """Waiting for a model leaves time for the price list, and for what draws the reports."""
        if models := [agent for agent in self.plan.agents.values() if agent.prompt]:
            cost_of(models[0].settings, Tokens(1, 1))
            from memtrial.reports.html.shell import load_templates

            load_templates()

    def _write_notes(self) -> None:
        store, trial_id = self.store, self.cache.trial_id
        store.set_note(trial_id, "warnings", self.warnings)
        store.set_note(trial_id, "impact", impact_note(self._memory, self.plan.control, self.plan.treatment))
        Holdout(self._memory.namespace, self.plan.name).note_on(store, trial_id, self.plan)

    def _conclude(self, pool: AgentPool, stop: Stop | None, started: float) -> Trial:
        runs = self._stored_runs()
        conclusion, findings = conclude(self.plan, runs, stop, self._probes)
        if conclusion.finished and (unprobed := self._to_probe(runs, findings)):  # the probe was interrupted
            probes = self._probes | dict.fromkeys(unprobed, Probe.UNFINISHED)
            conclusion, findings = conclude(self.plan, runs, stop, probes)
        invocation = replace(
            self._invocation,
            made=pool.budget.made,
            cost=pool.budget.spent,
            seconds=time.monotonic() - started,
            adds=pool.budget.adds or None,
        )
        return self._store_result(invocation, runs, conclusion, findings)

    def _store_result(
        self, invocation: Invocation, runs: Sequence[Run], conclusion: Conclusion, findings: Sequence[Finding]
    ) -> Trial:
        store, trial_id = self.store, self.cache.trial_id
        store.update(trial_id, invocation, conclusion, findings)
        record = assemble(store.head(trial_id), self.plan, runs, conclusion, findings, store.notes(trial_id))
        if self._systems:
            notes = {"diagnoses": list(diagnoses(record.cases, self.builds)), "builds": build_usage(runs, self.builds)}
            if self.plan.settings.rules.treatments > 1:  # arms are compared on one build for each user
                first = [run for run in runs if run.call.phase is Phase.SCREEN and not run.call.number]
                notes["first_builds"] = build_usage(first, self.builds)
            for kind, note in notes.items():
                store.set_note(trial_id, kind, note)
            record = replace(record, notes={**record.notes, **notes})
        if self._accepted.rows:
            warnings = [*self._accepted.remarks(record), *self.warnings]
            store.set_note(trial_id, "warnings", warnings)
            record = replace(record, notes={**record.notes, "warnings": warnings})
        return as_trial(record)
