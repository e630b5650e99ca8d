"""What a reader should know before trusting the gate."""

from collections.abc import Iterator, Sequence

from memtrial.grading.transcript import Transcript
from memtrial.grading.values import Invalid
from memtrial.reports.coverage import gap_advice, gap_message
from memtrial.reports.faults import usual_failure
from memtrial.reports.fragile import fragile_lines
from memtrial.reports.groups import notable_groups, suite_message, suites_that_are
from memtrial.reports.repeated_calls import repeated_calls, unseen_calls
from memtrial.reports.sentences import headline
from memtrial.suite.agents import Agent
from memtrial.trials.case_result import CaseResult
from memtrial.trials.given import given_block
from memtrial.trials.record import TrialRecord
from memtrial.trials.untested import is_known_unread, is_opaque
from memtrial.verdicts.words import ARMS, Arm, Reason, Status
from memtrial.wording import dollars, listed, plural
from memtrial_memory.internal import excerpt, source_matches

_TRUNCATION_SHOWS_AT = 400  # characters by which two blocks must differ for equal token counts to be suspicious
_MOST_FRAGILE = 5
_MOST_REPLIES = 5
_FAILURES = {
    Status.MISSING: "got no reply",
    Status.CRASHED: "crashed",
    Status.CUT_OFF: "reached the limit of tokens with no answer, so raise max_tokens",
    Status.MALFORMED: "held no answer",
}
_DOUBTS = {
    Reason.NOISY: "too noisy to settle",
    Reason.UNREVIEWED: "changed against a draft key that nobody has reviewed",
    Reason.BASELINE_WRONG: "wrong with either memory (`memtrial key review` lists them)",
}


def all_warnings(trial: TrialRecord) -> list[str]:
    """With what is fragile, which the reports for people give a part of its own."""
    fragile = [f"Fragile: {line}" for line in fragile_lines(trial)]
    if fragile[_MOST_FRAGILE:]:
        fragile[_MOST_FRAGILE:] = [f"Fragile: {len(fragile) - _MOST_FRAGILE:,} more."]
    return [*alerts(trial), *fragile, *cautions(trial)]


def alerts(trial: TrialRecord) -> list[str]:
    """What could make the gate meaningless."""
    found = [trial.conclusion.stopped] if trial.conclusion.stopped else []
    if trial.plan.erased:
        return [*found, "Text was erased from this trial's memory, and the replies that had received it went too."]
    found += (gap_message(trial, gap) for gap in trial.gaps)
    explained = {gap.agent for gap in trial.gaps}
    for agent, cases in _by_agent(trial):
        if agent.name in explained:
            continue
        if sign := _sign_of_no_memory(trial, agent, cases):
            found.append(f"{agent.name} {sign} An agent without its memory passes every trial.")
    if not (rules := trial.plan.settings.rules).confirm:
        found.append(
            f"With --no-confirm, suspects are taken at their word: the {rules.promise:.0%} promise on false alarms "
            "does not hold."
        )
    return found


def alerts_under_headline(trial: TrialRecord) -> list[str]:
    """Of a gap that the headline has named, only what to do is left. Of several, each step needs its gap."""
    gaps, said = trial.gaps, headline(trial)
    if len(gaps) != 1 or gaps[0].why not in said:
        return alerts(trial)
    whole, rest = gap_message(trial, gaps[0]), "" if trial.is_accepted(gaps[0]) else gap_advice(trial, gaps[0])
    return list(filter(None, (rest if alert == whole else alert for alert in alerts(trial))))


def cautions(trial: TrialRecord) -> list[str]:
    found: list[str] = [*trial.notes.get("untouched", ()), *trial.notes.get("warnings", ())]
    found += (suite_message(trial, agent) for agent in suites_that_are(trial, "unsettled"))
    noisy = [group for group in notable_groups(trial) if group.reason is Reason.NOISY]
    for agent, cases in _by_agent(trial):
        if labels := [excerpt(group.label, 60) for group in noisy if group.agent == agent.name]:
            found.append(
                f"{agent.name}: {plural(len(labels), 'group')} may be worse, but did not settle: {listed(labels)}."
            )
        found += _failures(agent, cases)
        found += _nothing_to_grade(agent, cases)
        found += repeated_calls(agent, cases)
        found += unseen_calls(agent, cases)
        for reason, words in _DOUBTS.items():
            if ids := [case.case for case in cases if case.reason is reason]:
                found.append(f"{agent.name}: {plural(len(ids), 'case')} {words}: {listed(ids)}.")
        found += _always_wrong(agent, cases)
        before, after = (trial.usage[agent.name][arm].cost_per_correct for arm in ARMS)
        if before and after and after > before * (1 + (limit := trial.plan.settings.max_cost_rise)):
            found.append(
                f"{agent.name}: cost per correct answer rose {after / before - 1:.0%}, from {dollars(before)} to "
                f"{dollars(after)}, past the limit of {limit:.0%} (max_cost_rise)."
            )
        if _is_unprobed(trial, agent) and _replies_alike(cases) and not _has_empty_arm(trial):
            found.append(
                f"{agent.name} gave the same replies with both memories. Either the edit is nothing to it, or it "
                "never reads its memory: a trial with --control none will tell."
            )
    sources = {entry.source for version in (trial.plan.control, trial.plan.treatment) for entry in version.entries}
    for pattern in dict.fromkeys(pattern for agent in trial.plan.agents.values() for pattern in agent.delivery.always):
        if not any(source_matches(source, pattern) for source in sources):
            found.append(f'always = "{pattern}" matches no file of either memory. It names files in a memory folder.')
    if not trial.plan.erased and (count := len(trial.reach.without_a_case)):
        found.append(f"{plural(count, 'change is', 'changes are')} for users who have no case, so went untested.")
    return found


def _by_agent(trial: TrialRecord) -> Iterator[tuple[Agent, list[CaseResult]]]:
    for name, agent in trial.plan.agents.items():
        yield agent, [case for case in trial.cases if case.agent == name]


def _failures(agent: Agent, cases: Sequence[CaseResult]) -> Iterator[str]:
    for status, words in _FAILURES.items():
        if failed := [run for case in cases for run in case.runs if run.status is status]:
            in_control = sum(run.call.arm is Arm.CONTROL for run in failed)
            yield (
                f"{agent.name}: {plural(len(failed), 'run')} {words} ({in_control:,} with the control, "
                f"{len(failed) - in_control:,} with the treatment). The first: {excerpt(failed[0].attempt.text, 240)}"
            )


def _always_wrong(agent: Agent, cases: Sequence[CaseResult]) -> Iterator[str]:
    """When nothing ever passes, the fault is most likely in the suite, such as a mistyped test command."""
    if any(case.control.passed or case.treatment.passed for case in cases):
        return
    for case in [case for case in cases if case.reason is Reason.BASELINE_WRONG][:1]:
        if failure := usual_failure(case):
            yield f"{agent.name} passed no run with either memory. In case {case.case}, {excerpt(str(failure), 400)}"


def _nothing_to_grade(agent: Agent, cases: Sequence[CaseResult]) -> Iterator[str]:
    """Why verdicts are open although the agent replied. To run again would not mend a slip in a field's path."""
    runs = ((case, run) for case in cases if case.reason is Reason.ERRORS for run in case.runs)
    answers = [(case, run, run.answer(agent) or {}) for case, run in runs if run.status is Status.ANSWERED]
    for at, field in enumerate(agent.fields):
        blank = [
            (case, run, actual)
            for case, run, answer in answers
            if run.wrong >> at & 1 and isinstance(actual := answer.get(field.name), Invalid)
        ]
        if blank:
            case, run, actual = blank[0]
            where = f' It reads "{field.location}" in the reply\'s JSON, so check its path.' * (
                field.reads_json and not actual.given
            )
            said = ", ".join(f"“{excerpt(turn.text, 80)}”" for turn in Transcript.of(run.attempt).turns[:_MOST_REPLIES])
            yield (
                f'{agent.name}: the field "{field.name}" found nothing to grade in {plural(len(blank), "run")}. '
                f"{actual.why}{where} The first such run, of case {case.case}, said {said}"
            )


def _sign_of_no_memory(trial: TrialRecord, agent: Agent, cases: Sequence[CaseResult]) -> str | None:
    """The signs that are not sure enough for a gap, and any in a trial that has no edit to leave untested."""
    if is_known_unread(agent, (run for case in cases for run in case.runs)):
        return "never gets or never reads its memory."
    if _is_unprobed(trial, agent) and _has_empty_arm(trial) and _replies_alike(cases):
        return "may never read its memory: it gave the same replies with it and with none."
    if agent.prompt and _tokens_ignore_the_memory(cases):
        return "may not get all its memory: its prompts differ in length but not in tokens. Check the context size."
    return None


def _is_unprobed(trial: TrialRecord, agent: Agent) -> bool:
    return is_opaque(agent) and agent.name not in (trial.conclusion.probes or ())


def _has_empty_arm(trial: TrialRecord) -> bool:
    return not (trial.plan.control.entries and trial.plan.treatment.entries)


def _replies_alike(cases: Sequence[CaseResult]) -> bool:
    def said(case: CaseResult, arm: Arm) -> set[tuple[str, ...]]:
        attempts = (run.attempt for run in case.runs if run.call.arm is arm)
        return {attempt.behaviour for attempt in attempts if attempt.status == "answered"}

    replies = ((said(case, Arm.CONTROL), said(case, Arm.TREATMENT)) for case in cases)
    compared = [control == treatment for control, treatment in replies if control and treatment]
    return bool(compared) and all(compared)


def _tokens_ignore_the_memory(cases: Sequence[CaseResult]) -> bool:
    ran = [case for case in cases if case.control.runs and case.treatment.runs]
    counts = ({run.attempt.tokens.input for run in case.runs} for case in ran)
    if not all(len(seen) == 1 and None not in seen and 0 not in seen for seen in counts):
        return False
    one_of_each = ((case.item, {run.call.arm: run for run in case.runs}.values()) for case in ran)
    lengths = ([len(given_block(item, run).text) for run in runs] for item, runs in one_of_each)
    return any(max(own) - min(own) > _TRUNCATION_SHOWS_AT for own in lengths)
