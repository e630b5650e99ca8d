"""What a trial would take, worked out with no call."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from memtrial.execution.job import TrialJob
from memtrial.runner.budget import cost_of
from memtrial.runner.pool import concurrency_of
from memtrial.suite.agents import Agent
from memtrial.verdicts.calls import Call, Outcome
from memtrial.verdicts.schedule import Schedule
from memtrial.verdicts.words import Phase
from memtrial_agents.core.attempt import Attempt, Tokens
from memtrial_agents.models.prompt import case_message

_CHARACTERS_A_TOKEN = 4
_TOKENS_A_FIELD = 12
_ASSUMED_SECONDS = 2.0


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


@dataclass(frozen=True)
class Estimate:
    """The calls, cost and time that a trial would take."""

    agents: Sequence[AgentEstimate]
    seconds: float
    warnings: Sequence[str]

    @property
    def calls(self) -> int:
        return sum(agent.calls for agent in self.agents)

    @property
    def cost(self) -> float | None:
        """US dollars. None if any agent's price is unknown."""
        costs = [agent.cost for agent in self.agents]
        return None if None in costs else sum(cost or 0 for cost in costs)


def estimate_job(job: TrialJob) -> Estimate:
    plan, cache = job.cache.plan, job.cache
    finished = cache.continued is not None and cache.continued.finished
    outcomes = {run.call: run.outcome for run in job.store.runs.of_trial(cache.trial_id)} if finished else {}

    def stored(call: Call) -> Outcome | None:
        if call not in outcomes and (outcome := cache.outcome(call)):
            outcomes[call] = outcome
        return outcomes.get(call)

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
        calls, subjects = due[name], [subject for subject in plan.subjects if subject.agent == name]
        history = [result.attempt for result in job.store.runs.recent(plan.name, name)]
        latency = fmean(attempt.seconds for attempt in history) if history else _ASSUMED_SECONDS
        spacing = max(latency / concurrency_of(agent, job.options), 60 / (agent.settings.requests_per_minute or 1e12))
        busy_seconds += len(calls) * latency
        agents.append(
            AgentEstimate(
                name,
                len(subjects),
                sum(not subject.affected for subject in subjects),
                stored_runs[name],
                len(calls),
                max(len(calls), sum(call.subject in unsettled for call in thorough.ready[name])),
                _cost(job, agent, calls, history),
                len(calls) * spacing,
                bool(history),
            )
        )
    shared_limit = busy_seconds / job.options.concurrency if job.options.concurrency else 0
    return Estimate(agents, max(shared_limit, *(agent.seconds for agent in agents)), job.warnings)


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


def _cost(job: TrialJob, agent: Agent, calls: Sequence[Call], history: Sequence[Attempt]) -> float | None:
    if not calls:
        return 0.0
    if agent.prompt is None:
        costs = [attempt.cost for attempt in history]
        return len(calls) * fmean(cost or 0 for cost in costs) if costs and None not in costs else None
    items = ((job.plan.items[call.subject], call.arm) for call in calls)
    characters = fmean(len(item.block(arm).text) + len(case_message(item.case.columns)) for item, arm in items)
    input_tokens = (characters + len(agent.prompt.system(""))) / _CHARACTERS_A_TOKEN
    outputs = [attempt.tokens.output for attempt in history if attempt.tokens.output is not None]
    output_tokens = fmean(outputs) if outputs else _TOKENS_A_FIELD * len(agent.fields)
    each = cost_of(agent.settings, Tokens(round(input_tokens), round(output_tokens)))
    return None if each is None else each * len(calls)
