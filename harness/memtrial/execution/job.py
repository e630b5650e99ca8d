"""The main job: a suite and two memories in, a stored trial out."""

import time
from dataclasses import replace
from pathlib import Path

from memtrial.arms.spec import ArmSpec
from memtrial.execution.executor import TrialExecutor
from memtrial.execution.run_cache import RunCache
from memtrial.files.text import display_name
from memtrial.lint import lint
from memtrial.options import RunOptions
from memtrial.results import Trial, as_trial
from memtrial.runner.budget import cost_of
from memtrial.runner.pool import AgentPool
from memtrial.runner.results import Stop
from memtrial.sources import ignored_warnings, without_new_ids
from memtrial.suite import Suite
from memtrial.trials.conclusion import conclude
from memtrial.trials.head import Invocation
from memtrial.trials.plan import make_plan
from memtrial.trials.record import assemble
from memtrial.trials.store import TrialStore
from memtrial.trials.store.holdout import Holdout
from memtrial.trials.store.impact import impact_note
from memtrial_agents.core.attempt import Tokens
from memtrial_memory import Memory


class TrialJob:
    """Making one reads and checks everything, and calls nothing."""

    def __init__(self, memory: Memory, suite: Suite, control: ArmSpec, treatment: ArmSpec, options: RunOptions) -> None:
        self.options = options
        self.store = TrialStore(memory)
        self._memory = memory
        self._folder = suite.path.parent
        old, new = (arm.load(memory, suite.settings.encoding) for arm in (control, treatment))
        new = without_new_ids(old, new)
        findings = lint(suite, old.version, new.version)
        self.warnings = list(
            dict.fromkeys((*ignored_warnings(old, new), *old.warnings, *new.warnings, *findings.warnings))
        )
        self.plan = make_plan(
            suite, old.version, new.version, (control.backend, treatment.backend), options, findings.copied
        )
        self.cache = RunCache(self.store, self.plan, suite.settings.reuse_days, options.fresh)
        shown = display_name(suite.path)
        self._invocation = Invocation(
            str(suite.path),
            control.label or old.label,
            treatment.label or new.label,
            options.command(shown, old.label, new.label),
            options.command(shown, old.version.id[:12], new.version.id[:12]),
            self.cache.fresh,
            str(Path.cwd()),
            encoding=options.encoding,
        )

    def run(self) -> Trial:
        store, cache, trial_id = self.store, self.cache, self.cache.trial_id
        if cache.continued and cache.continued.finished:
            store.update(trial_id, self._invocation, cache.continued.conclusion)
            self._write_notes()
            return as_trial(store.read(trial_id))

        pool = AgentPool(self.plan.agents.values(), self._folder, self.options)
        started = time.monotonic()
        if cache.continued:
            store.update(trial_id, self._invocation, None)
            store.runs.discard(trial_id, cache.to_repeat)
        else:
            store.create(trial_id, self.plan, cache.hashes, self._invocation)
        self._write_notes()
        try:
            executor = TrialExecutor(self.plan, cache, store.runs, pool, self.options.fail_fast)
            pool.run(executor.execute, self._preload)
        except KeyboardInterrupt:
            self._conclude(pool, Stop("It was interrupted."), started)
            raise
        return self._conclude(pool, pool.stopped, started)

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
        store, trial_id = self.store, self.cache.trial_id
        runs = store.runs.of_trial(trial_id)
        conclusion, findings = conclude(self.plan, runs, stop)
        invocation = replace(
            self._invocation, made=pool.budget.made, cost=pool.budget.spent, seconds=time.monotonic() - started
        )
        store.update(trial_id, invocation, conclusion, findings)
        return as_trial(assemble(store.head(trial_id), self.plan, runs, conclusion, findings, store.notes(trial_id)))
