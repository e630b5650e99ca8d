"""A trial as a table, with a row for each agent and case."""

from memtrial.trials.record import TrialRecord
from memtrial.trials.usage import Usage, mean_tokens
from memtrial.verdicts.words import ARMS


def case_rows(trial: TrialRecord) -> list[dict[str, object]]:
    rows = []
    for case in trial.cases:
        row: dict[str, object] = {
            "agent": case.agent,
            "case": case.case,
            "verdict": case.verdict.value,
            "reason": case.reason.value,
            "fields": ", ".join(case.fields),
            "role": case.role,
            "split": case.split,
            "copied": case.copied,
        }
        for arm, tokens in zip(ARMS, mean_tokens(case.runs) or (None, None), strict=True):
            usage = Usage.of([run for run in case.runs if run.call.arm is arm])
            row |= {f"{arm}_{name}": getattr(usage, name) for name in ("passed", "runs", "crashed", "missing", "cost")}
            row |= {f"{arm}_mean_tokens": tokens, f"{arm}_median_seconds": usage.median_seconds}
        rows.append(row | {f"case.{column}": text for column, text in case.item.case.columns.items() if column != "id"})
    return rows
