"""Ablating a memory: search, try the smaller memory as a whole, and search again if that trial shows more."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from memtrial.ablation import unseen
from memtrial.ablation.agent_lab import AgentLab
from memtrial.ablation.entry_verdicts import EntryVerdicts
from memtrial.ablation.lab import StoppedError
from memtrial.ablation.memories import Memories
from memtrial.ablation.results import Ablation
from memtrial.ablation.screening import Suspect
from memtrial.ablation.search import Search
from memtrial.ablation.store import AblationStore
from memtrial.ablation.stored_runs import EarlierRuns, StoredRuns
from memtrial.ablation.unseen import Unseen, received_by
from memtrial.arms.blocks import delivered
from memtrial.arms.spec import ArmSpec
from memtrial.causes.groups import harmed_groups
from memtrial.causes.harms import Effect, effects
from memtrial.causes.probe import NOTHING, Rates, Subset
from memtrial.execution.job import TrialJob
from memtrial.options import AblationOptions, RunOptions
from memtrial.proposals.patch import NoPatchError, make_patch
from memtrial.results import Trial
from memtrial.runner.budget import CHARACTERS_A_TOKEN, Budget
from memtrial.sources import MemorySource
from memtrial.suite import Suite
from memtrial.trials.store.holdout import Holdout
from memtrial.trials.untested import Gap, UntestedReason, unsent
from memtrial.verdicts.words import ARMS, Gate, Phase, Verdict
from memtrial.wording import listed
from memtrial_memory import Memory, StoreError, Version
from memtrial_memory.internal import excerpt

MOST_TRIALS = 3
_STAY = ("needed", "untested")


class AblationJob:
    """Making one reads and checks everything, and calls nothing."""

    def __init__(self, memory: Memory, suite: Suite, source: MemorySource, given: AblationOptions) -> None:
        options = RunOptions.of(given.model_dump(exclude={"keep"}))
        self._memory, self._suite, self._source, self.options = memory, suite, source, options
        loaded = ArmSpec(source).load(memory, suite.settings.encoding, suite.memory_files)
        self._label, self.memories = loaded.label, Memories(loaded.version, loaded.label)
        self._kept = self.memories.matching(given.keep)
        self.against_nothing = self._trial_job(NOTHING)
        self._plan = plan = self.against_nothing.plan
        self._spent = Holdout(memory.namespace, plan.name).spent()
        self._blind = {gap.agent: _as_unseen(gap) for gap in unsent(plan)}
        """The agents whose runs say nothing of the memory."""
        dev = [item for item in plan.items if item.key.split == "dev" or item.case_id in self._spent]
        self._held_out = len({item.case_id for item in plan.items} - {item.case_id for item in dev})
        self._stored = StoredRuns(memory.namespace, loaded.version.id)
        earlier = EarlierRuns({}, {}) if options.fresh else self._stored.read(suite.settings.reuse_days)
        self.lab = AgentLab(plan, dev, self.memories, self._stored, earlier)
        self._unseen = self._out_of_reach()
        self._search = Search(self.lab, self.memories.everything, frozenset(self._unseen), self._kept)
        self._trials: list[Trial] = []
        self._tried: Subset | None = None
        self._budget: Budget | None = None
        self._warnings = list(self.against_nothing.warnings)

    @property
    def cases_to_screen(self) -> list[int]:
        """Those that receive an entry which may be taken out."""
        free = self.memories.everything.difference(self._unseen)
        pairs = enumerate(zip(self.lab.items, self.lab.cases, strict=True))
        return [at for at, (item, case) in pairs if item.agent.name not in self._blind and case.received & free]

    def run(self) -> Ablation:
        ablation = self._ablate()
        try:
            AblationStore(self._memory).add(ablation, self.memories.whole)
        except StoreError as error:  # the result is paid for, and its reports need no store
            return replace(ablation, warnings=[*ablation.warnings, f"It was not kept for the review app. {error}"])
        return ablation

    def _ablate(self) -> Ablation:
        with closing(self._stored):
            if self.options.fresh:
                self._stored.end_search()
            try:
                if self.cases_to_screen:
                    self._work(self._first_search)
                self._note_what_was_not_seen()
                self._try_smaller_memories()
            except StoppedError as why:
                return self._result(str(why))
            self._stored.end_search()
        return self._result()

    def _out_of_reach(self) -> dict[int, Unseen]:
        anywhere, searched = delivered({item.control for item in self._plan.items}), received_by(self.lab.cases)
        reasons = {
            place: unseen.HELD_OUT if place in anywhere else unseen.UNDELIVERED
            for place in self.memories.everything - searched
        }
        if not all(agent.delivery.as_files for agent in self._plan.agents.values()):  # those follow imports themselves
            reasons = dict.fromkeys(self.memories.importers(), unseen.IMPORTS) | reasons
        return reasons

    async def _first_search(self) -> None:
        await self._search.screen(self.cases_to_screen)
        for name, agent in self._plan.agents.items():
            if why := unseen.blind_in_screening(agent, self.lab.runs_of(name)):
                self._blind[name] = why
        await self._search.follow_up(set(self.cases_to_screen))

    def _note_what_was_not_seen(self) -> None:
        lab = self.lab
        for name, agent in self._plan.agents.items():
            if (runs := lab.runs_of(name)) and (why := unseen.blind_in_the_search(agent, runs, self._reacting())):
                self._blind.setdefault(name, why)
        for name, why in self._blind.items():  # what it does with its own copy of these entries is unknown
            self._mark(received_by(lab.cases[at] for at, item in enumerate(lab.items) if item.agent.name == name), why)
        explained = {at for each in self._search.findings for at in each.suspect.cases}
        failing = [at for at, runs in enumerate(lab.runs) if at not in explained and unseen.is_often_unanswered(runs)]
        self._mark(received_by(lab.cases[at] for at in failing), unseen.UNANSWERED)
        self._warn_of(failing, "the agent often gave no answer. `memtrial run` shows its replies.")
        lost = [at for at, stuck in self._search.stuck.items() if stuck == sum(lab.cases[at].fields)]
        useful = [lab.cases[at] for at in self._search.stuck.keys() - lost]
        self._mark(self.memories.everything - received_by(useful), unseen.NEVER_RIGHT)
        self._mark(received_by(useful) - received_by(case for case in useful if case.reviewed), unseen.DRAFT_KEY)
        self._warn_of(
            sorted({*lost} - {*failing}), "mostly wrong with every memory tried, and so no test of any entry."
        )

    def _warn_of(self, cases: Sequence[int], what: str) -> None:
        items = (self.lab.items[at] for at in cases)
        if ids := [item.case_id for item in items if item.agent.name not in self._blind]:
            self._warnings.append(f"{_case_names(ids)}: {what}")

    def _mark(self, entries: Subset, why: Unseen) -> None:
        self._unseen = dict.fromkeys(entries, why) | self._unseen

    def _reacting(self) -> set[str]:
        return {self.lab.items[each.suspect.cases[0]].agent.name for each in self._search.findings}

    def _verdicts(self) -> EntryVerdicts:
        return EntryVerdicts(self._search.findings, self.lab.items, self._unseen)

    def _staying(self) -> Subset:
        verdicts = self._verdicts()
        return self._kept.union(each for each in self.memories.entries if verdicts.of(each)[0] in _STAY)

    def _try_smaller_memories(self) -> None:
        """The same memory is never tried twice, and harm to a held-out case is never searched."""
        while len(self._trials) < MOST_TRIALS and (smaller := self._staying()) not in (
            self._tried,
            self.memories.everything,
        ):
            self._trials.append(trial := self._trial_job(smaller).run(before_calls=self._share_limits))
            self._tried = smaller
            if not trial.conclusion.finished:
                why = trial.conclusion.stopped or trial.headline
                raise StoppedError(f"The trial of the smaller memory is unfinished. {why}")
            if suspects := list(self._suspects_from(trial, smaller)):
                self._work(lambda: self._search.explain(suspects))
            places = {entry.key: place for place, entry in self.memories.entries.items()}
            for gap in self._open_gaps(trial) if trial.gate is not Gate.FAIL else ():
                before = (trial.changes[place].before for place in gap.changes)
                self._mark(
                    frozenset(places[each.key] for each in before if each and each.key in places), _as_unseen(gap)
                )

    def _trial_job(self, smaller: Subset) -> TrialJob:
        """Both arms name the source, for its workspace and settings, and hold to the version that was first read."""
        whole, version = self.memories.whole, self.memories.version(smaller)
        control = ArmSpec(self._source, self._label, lambda _: whole)
        treatment = ArmSpec(self._source, f"{self._label}, made smaller", lambda _: version)
        return TrialJob(self._memory, self._suite, control, treatment, self.options)

    def _suspects_from(self, trial: Trial, smaller: Subset) -> Iterator[Suspect]:
        """What screening missed: a case or group that needs a removed entry, or a case that one was harming."""
        numbers = {(item.agent.name, item.case_id): at for at, item in enumerate(self.lab.items)}

        def suspect(effect: Effect, harms: bool) -> Suspect:
            cases = tuple(numbers[item.agent.name, item.case_id] for item in effect.items)
            rates = effect.rates if harms else Rates(1 - effect.rates.harmed, 1 - effect.rates.without)
            return Suspect(cases, effect.mask, harms, smaller, self.memories.everything, rates, True, effect.group)

        harms = effects(trial, Verdict.HARMED, self._spent)
        groups = (group.effect() for group in harmed_groups(trial, self._spent) if not harms)
        yield from (suspect(effect, False) for effect in (*harms, *filter(None, groups)))
        helped = (suspect(effect, True) for effect in effects(trial, Verdict.HELPED, self._spent))
        yield from (each for each in helped if not self._search.knows_harm_to(each.cases[0]))

    def _open_gaps(self, trial: Trial) -> list[Gap]:
        """A trial makes only a few calls to see whether an agent reads its memory. The search may know better."""
        gaps = (gap for gap in trial.gaps if not trial.is_accepted(gap))
        return [gap for gap in gaps if not (gap.reason is UntestedReason.UNREAD and gap.agent in self._reacting())]

    def _work(self, start: Callable[[], Awaitable[None]]) -> None:
        self.lab.work(start, self._suite.path, self.options, self._share_limits)

    def _used(self) -> tuple[int, float]:
        invocations = [trial.head.invocation for trial in self._trials]
        made, cost = sum(each.made for each in invocations), sum(each.cost for each in invocations)
        return self.lab.made + made, self.lab.cost + cost

    def _share_limits(self, budget: Budget) -> None:
        if self._budget:
            budget.follow(self._budget)
        self._budget = budget

    def _outcome(self, stopped: str, smaller: Subset) -> tuple[Gate, str]:
        """Of the memory without its unneeded and harmful entries."""
        trial = self._trials[-1] if self._trials else None
        if trial and trial.gate is Gate.FAIL and smaller == self._tried:
            return Gate.FAIL, f"The smaller memory failed its trial, and the search cannot say why. {stopped}".strip()
        if stopped:
            return Gate.UNDECIDED, f"{stopped} {self._how_to_resume()}"
        if trial and smaller not in (self._tried, self.memories.everything):
            why = f"Each of {MOST_TRIALS} trials showed more that must stay. Name such entries with --keep."
            return Gate.FAIL if trial.gate is Gate.FAIL else Gate.UNDECIDED, why
        if trial and smaller == self._tried and (trial.gate is not Gate.PASS or self._open_gaps(trial)):
            return Gate.UNDECIDED, f"The smaller memory did not pass its trial. {trial.headline}"
        return Gate.PASS, ""

    def _how_to_resume(self) -> str:
        if not self._stored.is_available:
            return "Run the command again. To resume such a search in future, upgrade the store: `memtrial doctor`."
        return f"The same command{' without --fresh' * self.options.fresh} goes on from here."

    def _result(self, stopped: str = "") -> Ablation:
        memories, smaller = self.memories, self._staying()
        gate, why = self._outcome(stopped, smaller)
        if gate is not Gate.PASS:
            self._mark(memories.everything, unseen.UNFINISHED if stopped else unseen.NOT_CLEARED)
        removed = memories.everything - smaller if gate is Gate.PASS else NOTHING
        entries = list(self._verdicts().described(memories.entries, self._kept, removed))
        if gate is Gate.PASS and (self._blind or all(entry.verdict == "untested" for entry in entries)):
            reasons = [each.why for each in self._blind.values()] or [entry.why for entry in entries]
            gate, why = Gate.UNDECIDED, " ".join(dict.fromkeys(reasons))
            why = why if self._blind else f"No entry could be tested. {why}"
        version = memories.version(smaller) if removed else None
        trial = self._trials[-1] if self._trials else None
        tokens, tokens_left = (
            len(each.text) // CHARACTERS_A_TOKEN for each in (memories.whole, version or memories.whole)
        )
        patch, folder = self._patch(version) if version else (None, None)
        made, cost = self._used()
        return Ablation(
            suite=self._plan.name,
            memory=self._label,
            version=memories.whole.id,
            entries=entries,
            gate=gate,
            why=why,
            searched=len({item.case_id for item in self.lab.items}),
            held_out=self._held_out,
            trial=trial,
            smaller=version.id if version else None,
            patch=patch,
            patch_folder=folder,
            tokens=tokens,
            tokens_saved=tokens - tokens_left,
            tokens_saved_a_run=_tokens_saved_a_run(trial) if trial and version else {},
            calls_made=made,
            calls_reused=self.lab.reused + sum(each.calls.reused for each in self._trials),
            cost=cost,
            warnings=list(dict.fromkeys(self._all_warnings())),
        )

    def _patch(self, smaller: Version) -> tuple[bytes | None, Path | None]:
        encoding, files = self._suite.settings.encoding, self._suite.memory_files
        try:
            return make_patch(self._label, Path.cwd(), [self.memories.whole], smaller, encoding, files)
        except NoPatchError as why:
            self._warnings.append(f"There is no patch. {why}".replace("The treatment,", "The memory,"))
            return None, None

    def _all_warnings(self) -> Iterator[str]:
        if names := sorted(self.lab.resumed_unknown):
            yield (
                f"This ablation was resumed. memtrial cannot see whether the data files or services of {listed(names)} "
                "changed in between. If they did, run it with --fresh."
            )
        yield from self._loose_ends_of_the_trial()
        if ids := [self.lab.items[each.suspect.cases[0]].case_id for each in self._search.findings if each.fragile]:
            yield f"{_case_names(ids)}: fragile. Filler sentences change the answer too, so no entry is named for it."
        yield from self._warnings

    def _loose_ends_of_the_trial(self) -> Iterator[str]:
        known = {
            (item.agent.name, item.case_id) for at, item in enumerate(self.lab.items) if self._search.knows_harm_to(at)
        }
        for trial in self._trials[-1:]:
            helped = (case for case in trial.cases if case.verdict is Verdict.HELPED)
            if ids := [case.case for case in helped if (case.agent, case.case) not in known]:
                yield f"{_case_names(ids)}: better with the smaller memory, but no entry was confirmed to harm it."
            if ids := [case.case for case in trial.cases if case.verdict is Verdict.INCONCLUSIVE]:
                yield f"{_case_names(ids)}: inconclusive in the trial, and so may depend on an entry that is dropped."


def _as_unseen(gap: Gap) -> Unseen:
    return Unseen(gap.reason.value, f"{gap.sentence} {gap.next_step}.")


def _case_names(ids: Sequence[str]) -> str:
    names = list(dict.fromkeys(excerpt(each, 40) for each in ids))
    return f"Case{'s' * (len(names) > 1)} {listed(names, 8)}"


def _tokens_saved_a_run(trial: Trial) -> dict[str, int]:
    """Each case counts alike, however many runs it had."""
    saved: dict[str, list[float]] = {}
    for case in trial.cases:
        screening = [run for run in case.runs if run.call.phase is Phase.SCREEN]
        arms = [
            [n for run in screening if run.call.arm is arm and (n := run.attempt.tokens.input) is not None]
            for arm in ARMS
        ]
        if all(arms):
            saved.setdefault(case.agent, []).append(fmean(arms[0]) - fmean(arms[1]))
    return {agent: round(fmean(own)) for agent, own in saved.items()}
