"""What a trial would take, worked out with no call."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from statistics import fmean

from memtrial.execution.job import TrialJob
from memtrial.execution.memory_probe import CALLS_A_CASE, FIRST_CASES
from memtrial.execution.systems import builds_for
from memtrial.grading.field_type import TEXT
from memtrial.runner.budget import CHARACTERS_A_TOKEN, cost_of, known_total
from memtrial.runner.builds import is_built
from memtrial.runner.pool import DEFAULT_CONCURRENCY, concurrency_of
from memtrial.sources.system import system_of, varies
from memtrial.suite.agents import Agent
from memtrial.trials.plan import Plan
from memtrial.verdicts.calls import Call, Outcome
from memtrial.verdicts.schedule import Schedule
from memtrial.verdicts.words import Arm, Phase
from memtrial_agents.core.attempt import Attempt, Tokens
from memtrial_agents.core.details import read_details
from memtrial_agents.core.environment import unset_variables
from memtrial_agents.models.prompt import case_message

_TOKENS_A_FIELD = 12
_ASSUMED_SECONDS, _ASSUMED_SECONDS_OF_CODING = 2.0, 120.0
_TOKENS_OF_PROSE = 100
_MOST_SIMULATED = 200


@dataclass(frozen=True)
class AgentEstimate:
    agent: str
    cases: int
    unaffected: int
    stored: int
    """Runs that need no call."""
    calls: int
    """Before any confirmation. With `quick`, if every case settles after its first runs."""
    most_calls: int
    """The same, if each needs as many as without it."""
    cost: float | None
    seconds: float
    measured: bool
    """Whether cost and time come from this agent's earlier runs, rather than from assumptions."""
    seconds_a_call: float = _ASSUMED_SECONDS
    harmed_calls: int = 0
    """The further calls that it takes to confirm one plainly harmed case, with its placebos and builds."""
    harmed_cost: float | None = None
    harmed_seconds: float = 0
    probe_calls: int = 0
    """For a coding agent: the further calls after an edit that changes nothing, to see that it reads its files."""


@dataclass(frozen=True)
class BuildEstimate:
    """The builds that one arm's memory system needs for screening."""

    arm: str
    builds: int
    stored: int
    """Those that need not be made again."""
    conversations: int
    calls: int
    cost: float | None
    seconds: float
    measured: bool


@dataclass(frozen=True)
class Estimate:
    """The calls, cost and time that a trial would take."""

    agents: Sequence[AgentEstimate]
    seconds: float
    warnings: Sequence[str]
    builds: Sequence[BuildEstimate] = ()

    @property
    def calls(self) -> int:
        return sum(agent.calls for agent in self.agents) + sum(arm.calls for arm in self.builds)

    @property
    def cost(self) -> float | None:
        """US dollars. None if any agent's price is unknown."""
        return known_total([*(agent.cost for agent in self.agents), *(arm.cost for arm in self.builds)])


def estimate_job(job: TrialJob, shared: Container[int] = ()) -> Estimate:
    """`shared` are the subjects whose control an earlier trial of the same experiment will have screened."""
    with closing(job.checks):
        job.checks.load(job.plan.agents.values())
        return _estimate(job, shared)


def _estimate(job: TrialJob, shared: Container[int]) -> Estimate:
    plan, cache = job.cache.plan, job.cache
    finished = cache.continued is not None and cache.continued.finished
    outcomes = {run.call: run.outcome for run in job.store.runs.of_trial(cache.trial_id)} if finished else {}

    def stored(call: Call) -> Outcome | None:
        if call not in outcomes and (outcome := cache.outcome(call)):
            outcomes[call] = outcome
        return outcomes.get(call)

    def unshared(calls: Iterable[Call]) -> list[Call]:
        return [
            call
            for call in calls
            if not (call.phase is Phase.SCREEN and call.arm is Arm.CONTROL and call.subject in shared)
        ]

    schedule = Schedule(plan.subjects, plan.settings.rules, stored)
    stored_runs = Counter(plan.subjects[call.subject].agent for call in outcomes)
    unsettled = {call.subject for queue in schedule.ready.values() for call in queue}
    thorough = (
        Schedule(plan.subjects, replace(plan.settings.rules, quick=False), stored) if job.options.quick else schedule
    )
    due = _first_calls(schedule)
    agents = []
    busy_seconds = 0.0
    for name, agent in plan.agents.items():
        calls, subjects = unshared(due[name]), [subject for subject in plan.subjects if subject.agent == name]
        history = [result.attempt for result in job.store.runs.recent(plan.name, name)]
        guess = _ASSUMED_SECONDS_OF_CODING if agent.workspace else _ASSUMED_SECONDS
        latency = fmean(attempt.seconds / _turns(attempt) for attempt in history) if history else guess
        spacing = max(latency / concurrency_of(agent, job.options), 60 / (agent.settings.requests_per_minute or 1e12))
        count, harmed = _count(plan, calls), _confirmation(plan, name)
        busy_seconds += count * latency
        again = _confirming_builds(job, harmed)
        agents.append(
            AgentEstimate(
                name,
                len(subjects),
                sum(not subject.affected for subject in subjects),
                stored_runs[name],
                count,
                max(
                    count, _count(plan, (call for call in unshared(thorough.ready[name]) if call.subject in unsettled))
                ),
                _cost(job, agent, calls, history),
                count * spacing,
                bool(history),
                latency,
                _count(plan, harmed) + sum(each.calls for each in again),
                known_total([_cost(job, agent, harmed, history), *(each.cost for each in again)]),
                _count(plan, harmed) * spacing + sum(each.seconds for each in again),
                _probe_calls(plan, agent) if count else 0,
            )
        )
    shared_limit = busy_seconds / job.options.concurrency if job.options.concurrency else 0
    to_make = unshared(call for own in due.values() for call in own)
    builds = [each for arm in Arm if (each := _builds(job, arm, to_make))]
    seconds = max(shared_limit, *(agent.seconds for agent in agents)) + sum(each.seconds for each in builds)
    return Estimate(agents, seconds, [*job.warnings, *_missing_variables(plan, builds)], builds)


def _missing_variables(plan: Plan, builds: Sequence[BuildEstimate]) -> list[str]:
    systems = (system_of(plan.control if each.arm == Arm.CONTROL else plan.treatment) for each in builds if each.builds)
    names = {name for system in systems for name in unset_variables(dict(system.options))}
    return [f"The environment variable {name} is not set, so the builds would fail." for name in sorted(names)]


def _confirming_builds(job: TrialJob, calls: Sequence[Call]) -> list[BuildEstimate]:
    """A system that varies is built again for each confirming pair."""
    versions = {Arm.CONTROL: job.plan.control, Arm.TREATMENT: job.plan.treatment}
    return [each for arm, version in versions.items() if varies(version) and (each := _builds(job, arm, calls))]


def _builds(job: TrialJob, arm: Arm, calls: Sequence[Call]) -> BuildEstimate | None:
    """A system that has never been built is priced by the other arm's."""
    versions = (job.plan.control, job.plan.treatment)[:: 1 if arm is Arm.CONTROL else -1]
    wanted = builds_for(job.plan, job.cache.trial_id, (call for call in calls if call.arm is arm))
    keyed = [(block.build_key(replicate), block) for block, replicate in wanted]
    if not keyed:
        return None
    due = {key: block.searches[-1].seen for key, block in keyed if not is_built(block, key)}
    conversations, is_paid = sum(due.values()), system_of(versions[0]).calls_a_model
    earlier = [usage for usage in job.builds.recent(versions) if usage.calls] if is_paid else []
    paid = sum(usage.calls for usage in earlier)
    is_priced = bool(earlier) and all(usage.cost is not None for usage in earlier)
    cost = conversations * sum(usage.cost or 0 for usage in earlier) / paid if is_priced else None
    each = sum(usage.seconds for usage in earlier) / paid if earlier else _ASSUMED_SECONDS if is_paid else 0.05
    return BuildEstimate(
        arm.value,
        len(due),
        len(dict(keyed)) - len(due),
        conversations,
        conversations * is_paid,
        cost if is_paid and conversations else 0.0,
        conversations * each / max(min(job.options.concurrency or DEFAULT_CONCURRENCY, len(due)), 1),
        bool(earlier),
    )


def _first_calls(schedule: Schedule) -> dict[str, list[Call]]:
    """Adaptive screening asks for a few at a time, so it is played on as if every run were right."""
    due = {agent: list(queue) for agent, queue in schedule.ready.items()}
    for agent, queue in schedule.ready.items() if schedule.rules.is_adaptive else ():
        due[agent] = []
        while queue:
            due[agent].append(call := queue.popleft())
            if call.phase is Phase.SCREEN:
                schedule.record(call, Outcome(0))
    return due


def _confirmation(plan: Plan, agent: str) -> list[Call]:
    """The runs that the schedule asks for when one case is always wrong with the treatment, beyond the usual ones."""
    own = [index for index, subject in enumerate(plan.subjects) if subject.agent == agent and subject.affected]
    subjects = [plan.subjects[index]._replace(reviewed=True, accepted=False) for index in own[:_MOST_SIMULATED]]

    def asked(is_harmed: bool) -> set[Call]:
        calls: set[Call] = set()

        def outcome(call: Call) -> Outcome:
            calls.add(call)
            return Outcome(int(is_harmed and call.subject == 0 and call.arm is Arm.TREATMENT))

        Schedule(subjects, plan.settings.rules, outcome)
        return calls

    return [call._replace(subject=own[call.subject]) for call in asked(True) - asked(False)] if own else []


def _probe_calls(plan: Plan, agent: Agent) -> int:
    """If the first cases that are tried need the memory."""
    items = [item for item in plan.items if item.agent.name == agent.name and item.differs and agent.workspace]
    tried = [item for item in items if item.control.ordinals and item.treatment.ordinals][:FIRST_CASES]
    return sum(CALLS_A_CASE * agent.calls_for(item.case) for item in tried)


def _count(plan: Plan, runs: Iterable[Call]) -> int:
    return sum(item.agent.calls_for(item.case) for item in (plan.items[run.subject] for run in runs))


def _turns(attempt: Attempt) -> int:
    return len(read_details(attempt.details).turns) or 1


def _cost(job: TrialJob, agent: Agent, calls: Sequence[Call], history: Sequence[Attempt]) -> float | None:
    if not (count := _count(job.plan, calls)):
        return 0.0
    costs = [attempt.cost / _turns(attempt) for attempt in history if attempt.cost is not None]
    measured = count * fmean(costs) if costs and len(costs) == len(history) else None
    if agent.prompt is None or (measured is not None and any(attempt.details for attempt in history)):
        return measured
    items = ((job.plan.items[call.subject], call.arm) for call in calls)
    characters = fmean(len(item.block(arm).text) + len(case_message(item.case.columns)) for item, arm in items)
    outputs = [attempt.tokens.output / _turns(attempt) for attempt in history if attempt.tokens.output is not None]
    writes_prose = any(field.location == TEXT for field in agent.fields)
    output_tokens = (
        fmean(outputs) if outputs else _TOKENS_OF_PROSE if writes_prose else _TOKENS_A_FIELD * len(agent.fields)
    )
    earlier_replies = output_tokens * (count / len(calls) - 1) / 2
    input_tokens = (characters + len(agent.prompt.system(""))) / CHARACTERS_A_TOKEN + earlier_replies
    each = cost_of(agent.settings, Tokens(round(input_tokens), round(output_tokens)))
    return None if each is None else each * count
