"""The read-only tools over a memory and its trials. Their docstrings are what the model reads."""

from typing import Any, Literal

from memtrial.api import Project, TrialSummary
from memtrial.reports.groups import group_message, notable_groups
from memtrial.reports.json_report import report_data
from memtrial.verdicts.words import Verdict
from memtrial_agents.tools.bounded import bounded
from memtrial_agents.tools.memory_tools import ToolFunction, check_page, read_only_tools
from memtrial_memory import InputError, Memory
from memtrial_memory.internal import not_one_of

_SUMMARY = ("trial", "suite", "gate", "headline", "finished", "control", "treatment", "alarms", "warnings")
_CASE = ("agent", "case", "verdict", "reason", "fields", "control", "treatment", "role", "split")
_CASE_IF_SET = ("accepted", "placebos", "note", "what_changed", "diagnosis")
_GROUP = ("agent", "by", "value", "verdict", "reason", "accepted")
_RANK = {verdict: place for place, verdict in enumerate(Verdict)}


def inspection_tools(memory: Memory) -> list[ToolFunction]:
    """`read_only_tools`, and two more for trials."""
    project = Project(memory)

    def trials(limit: int = 20) -> dict[str, Any]:
        """List trials, the latest first. A trial runs agents' cases with a control memory and a treatment memory.

        Its gate is pass, fail (the treatment did harm) or undecided. `more` says whether there are older ones.
        """
        check_page(limit, 0)
        found = project.trials(limit + 1)
        return bounded({"trials": [_listed(trial) for trial in found[:limit]], "more": len(found) > limit})

    def verdicts(
        trial: str | None = None,
        verdict: Literal["harmed", "inconclusive", "helped", "no_change"] | None = None,
        agent: str | None = None,
        limit: int = 20,
        offset: int = 0,
    ) -> dict[str, Any]:
        """Read a trial (default: the latest): its gate, what changed in the memory, and each case's verdict.

        Harmed cases come first. `verdict` and `agent` narrow the cases, and `offset` skips that many of them.
        `what_changed` says which fields most of a case's failed runs got wrong, in which reply, and with what words.
        `alarms` names agents that did worse over all their cases but the helped ones, so not always worse overall.
        `causes` is what blame found, if it was run.
        `groups` has the kinds of case that changed as a whole, or may have. A harmed one fails the gate by itself.
        The reason `fragile` means that the answer changed, but is unsteady with filler sentences (`placebos`) too.
        """
        check_page(limit, offset)
        if verdict is not None and verdict not in tuple(Verdict):
            raise InputError(f"The verdict {not_one_of(str(verdict), Verdict)}")
        loaded = project.load(trial or None)
        report = report_data(loaded)
        if agent is not None and agent not in report["agents"]:
            raise InputError(f"The agent {not_one_of(agent, report['agents'])}")
        cases = [c for c in report["cases"] if verdict in (None, c["verdict"]) and agent in (None, c["agent"])]
        cases.sort(key=lambda case: _RANK[case["verdict"]])
        summary = {name: report[name] for name in _SUMMARY} | {
            "counts": {name: figures["verdicts"] for name, figures in report["agents"].items()},
            "groups": [
                {name: getattr(group, name) for name in _GROUP} | {"summary": group_message(loaded, group)}
                for group in notable_groups(loaded)
                if verdict in (None, group.verdict) and agent in (None, group.agent)
            ],
            "changes": report["changes"],
            "causes": (report["blame"] or {}).get("causes"),
            "total_cases": len(cases),
            "cases": [
                {name: case[name] for name in _CASE} | {name: case[name] for name in _CASE_IF_SET if case[name]}
                for case in cases[offset:]
            ],
        }
        return bounded(summary, limit)

    return [*read_only_tools(memory), trials, verdicts]


def _listed(trial: TrialSummary) -> dict[str, object]:
    return {
        "trial": trial.id,
        "suite": trial.suite,
        "updated": trial.updated_at,
        "control": trial.control_label,
        "treatment": trial.treatment_label,
        "gate": trial.state,
        "counts": trial.verdicts,
        "found": trial.findings,
    }
