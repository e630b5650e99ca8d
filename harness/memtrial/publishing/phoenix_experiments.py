"""One agent's part of a trial as a Phoenix dataset and two experiments.

Nothing here remembers what it sent. It reads what Phoenix holds and sends the difference, until there is none.
"""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple
from urllib.parse import urlencode

from memtrial.publishing.connection import AlreadyHeldError, Connection, Json
from memtrial.publishing.grades import Evaluation, check_results, grade
from memtrial.publishing.sending import PublishError
from memtrial.publishing.spans import shortened
from memtrial.reports.faults import expected, failed_turn
from memtrial.reports.outcomes import case_notes
from memtrial.reports.sentences import REASONS
from memtrial.reports.transcripts import has_transcript, messages_of, transcript_text
from memtrial.results import Trial
from memtrial.trials.case_result import CaseResult
from memtrial.trials.runs import Run
from memtrial.verdicts.words import ARMS, Arm
from memtrial.wording import plural
from memtrial_agents.core.secrets import redactor
from memtrial_memory.internal import content_hash, from_micros, storable

_WRITERS = 4
_SENDINGS = 3
_MARK = "memtrial_experiment"


@dataclass
class _Held:
    """A run that Phoenix holds."""

    id: str
    example: str
    repetition: int
    replaceable: bool
    labels: dict[str, str] = field(default_factory=dict)


class _Gap(NamedTuple):
    """A run of which Phoenix lacks the whole, or some evaluations."""

    case: CaseResult
    run: Run
    example: str
    repetition: int
    held: _Held | None
    evaluations: list[Evaluation]


class ExperimentPublisher:
    def __init__(self, connection: Connection, trial: Trial, agent: str, advance: Callable[[int], None]) -> None:
        self._connection = connection
        self._trial, self._agent, self._advance = trial, agent, advance
        self._cases = [case for case in trial.cases if case.agent == agent]
        self._notes = case_notes(trial)
        self._redact = redactor()
        self._name = self._clean(f"{trial.plan.name}: {agent} (memtrial)")
        self.runs_sent = 0

    def publish(self) -> str:
        """Returns the address of the comparison."""
        api = self._connection
        datasets = list(api.pages("v1/datasets", name=self._name))
        existing = list(api.pages(f"v1/datasets/{datasets[0]['id']}/experiments")) if datasets else []
        own = {arm: [each for each in existing if each["metadata"].get(_MARK) == self._mark(arm)] for arm in ARMS}
        # Uploading an old trial's cases again would make them the dataset's newest version.
        earlier = next((each for arm in ARMS for each in own[arm]), None)
        dataset, version = (earlier["dataset_id"], earlier["dataset_version_id"]) if earlier else self._upload()
        examples = api.get(f"v1/datasets/{dataset}/examples", version_id=version)["data"]["examples"]
        nodes = {example["id"]: example["node_id"] for example in examples}
        chosen = []
        for arm in ARMS:
            continued = self._continued(arm, own[arm], nodes)
            experiment, held = continued or (self._create(arm, dataset, version, len(own[arm])), {})
            self._fill(experiment, arm, nodes, held)
            chosen.append(("experimentId", experiment))
        return f"{api.address}/datasets/{dataset}/compare?{urlencode(chosen)}"

    def _upload(self) -> tuple[str, str]:
        """The ids of the dataset and its version. Unchanged cases make no new version."""
        clean, keys = self._clean, [case.item.key for case in self._cases]
        body = {
            "action": "update",
            "name": self._name,
            "description": "Cases and their answer key. memtrial adds a version when they change.",
            "example_ids": [clean(case.case) for case in self._cases],
            "inputs": [self._input(case) for case in self._cases],
            "outputs": [{name: clean(expected(case, name)) for name in case.item.key.expected} for case in self._cases],
            "metadata": [{"role": key.role, "split": key.split, "note": clean(key.note)} for key in keys],
        }
        uploaded = self._connection.post("v1/datasets/upload", body, sync=True)
        return uploaded["dataset_id"], uploaded["version_id"]

    def _input(self, case: CaseResult) -> Json:
        """The user's messages are one list, named after their columns."""
        agent, clean = case.item.agent, self._clean
        given: dict[str, object] = {clean(name): clean(text) for name, text in agent.shown(case.item.case).items()}
        if columns := agent.settings.turns_column:
            given[clean(", ".join(columns))] = list(map(clean, messages_of(case.item)))
        return given

    def _output(self, case: CaseResult, run: Run) -> str:
        if has_transcript(case.item.agent):
            return shortened(self._clean(transcript_text(case, run)))
        return self._clean("\n".join(filter(None, (run.attempt.text, run.attempt.tool_calls))))

    def _mark(self, arm: Arm) -> str:
        # Two stores can give the same id to trials with different runs.
        return content_hash(self._trial.id, self._trial.head.created_at, self._agent, arm)

    def _continued(
        self, arm: Arm, candidates: list[Json], nodes: Mapping[str, str]
    ) -> tuple[str, dict[str, _Held]] | None:
        """Phoenix deletes no run, and replaces only failed ones. A trial that dropped others needs a new experiment."""
        ids = {run.result.id for case in self._cases for run in case.runs if run.call.arm is arm}
        for experiment in sorted(candidates, key=lambda each: each["created_at"]):
            held = self._held(experiment["id"])
            refilled = {(gap.example, gap.repetition) for gap in self._gaps(arm, nodes, held) if not gap.held}
            dropped = (run for trace, run in held.items() if trace not in ids)
            if all(run.replaceable and (run.example, run.repetition) in refilled for run in dropped):
                return experiment["id"], held
        return None

    def _create(self, arm: Arm, dataset: str, version: str, earlier: int) -> str:
        trial, invocation = self._trial, self._trial.head.invocation
        label = self._clean(invocation.control_label if arm is Arm.CONTROL else invocation.treatment_label)
        facts = {"trial": trial.id, "arm": arm.value, "memory": label, "version": getattr(trial, arm)}
        body = {
            "version_id": version,
            "name": f"{arm} {trial.id}" + (f" ({earlier + 1})" if earlier else ""),
            "description": f"With the memory {label}",
            "metadata": {**facts, _MARK: self._mark(arm)},
            "repetitions": max(1, *(sum(run.call.arm is arm for run in case.runs) for case in self._cases)),
        }
        # Sent twice, this request alone would make a duplicate.
        return str(self._connection.post(f"v1/datasets/{dataset}/experiments", body, once=True)["id"])

    def _fill(self, experiment: str, arm: Arm, nodes: Mapping[str, str], held: Mapping[str, _Held]) -> None:
        gaps = list(self._gaps(arm, nodes, held))
        self.runs_sent += sum(gap.held is None for gap in gaps)
        self._advance(sum(run.call.arm is arm for case in self._cases for run in case.runs) - len(gaps))
        for attempt in range(_SENDINGS):
            if not gaps:
                return
            writers = ThreadPoolExecutor(_WRITERS, "memtrial-publish")
            try:
                for _ in writers.map(lambda gap: self._send(experiment, gap), gaps):
                    self._advance(0 if attempt else 1)
            finally:
                writers.shutdown(cancel_futures=True)
            gaps = list(self._gaps(arm, nodes, self._held(experiment)))
        if gaps:
            lost = plural(len(gaps), "run")
            raise PublishError(f"Phoenix at {self._connection.address} accepted {lost} that it does not give back.")

    def _held(self, experiment: str) -> dict[str, _Held]:
        """By trace id. One route gives the runs' ids, and another their evaluations."""
        held = {
            run["trace_id"]: _Held(run["id"], run["dataset_example_id"], run["repetition_number"], bool(run["error"]))
            for run in self._connection.pages(f"v1/experiments/{experiment}/runs")
        }
        for run in self._connection.get(f"v1/experiments/{experiment}/json") if held else ():
            if found := held.get(run["trace_id"]):
                found.labels = {evaluation["name"]: evaluation["label"] for evaluation in run["annotations"]}
        return held

    def _gaps(self, arm: Arm, nodes: Mapping[str, str], held: Mapping[str, _Held]) -> Iterator[_Gap]:
        for case in self._cases:
            runs = [run for run in case.runs if run.call.arm is arm]
            taken = {held[run.result.id].repetition for run in runs if run.result.id in held}
            free = count(1)
            for run in runs:
                found = held.get(run.result.id)
                repetition = found.repetition if found else next(number for number in free if number not in taken)
                evaluations = [grade(case, run), *check_results(case, run)]
                if arm is Arm.TREATMENT and repetition == 1:
                    why = f"{REASONS[case.reason]} {self._notes.get((case.agent, case.case), '')}".rstrip()
                    evaluations.append(Evaluation("verdict", case.verdict.value, None, why))
                labels = found.labels if found else {}
                lacking = [each for each in evaluations if each and labels.get(each.name) != each.label]
                if lacking or not found:
                    yield _Gap(case, run, nodes[self._clean(case.case)], repetition, found, lacking)

    def _send(self, experiment: str, gap: _Gap) -> None:
        result, attempt = gap.run.result, gap.run.attempt
        start, end = (from_micros(result.started_at + round(after * 1e6)).isoformat() for after in (0, attempt.seconds))
        answered = attempt.status == "answered"
        where = f" at message {turn}" if (turn := failed_turn(gap.case, gap.run)) else ""
        run = {
            "dataset_example_id": gap.example,
            "repetition_number": gap.repetition,
            "output": self._output(gap.case, gap.run) if answered else None,
            "error": None if answered else self._clean(f"{gap.run.status.capitalize()}{where}: {attempt.text}"),
            "start_time": start,
            "end_time": end,
            "trace_id": result.id,
        }
        try:
            run_id = gap.held.id if gap.held else self._connection.post(f"v1/experiments/{experiment}/runs", run)["id"]
        except AlreadyHeldError:
            return  # it arrived after all, or another process sent it: the next reading tells
        for name, label, score, explanation in gap.evaluations:
            scored = {"label": label, "score": score, "explanation": self._clean(explanation) or None}
            evaluation = {"experiment_run_id": run_id, "name": name, "annotator_kind": "CODE", "result": scored}
            self._connection.post("v1/experiment_evaluations", {**evaluation, "start_time": end, "end_time": end})

    def _clean(self, text: str) -> str:
        return storable(self._redact(text))
