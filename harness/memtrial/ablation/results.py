"""An ablation as the API returns it: its record, and the reports that can be drawn from that."""

import json
from dataclasses import asdict, dataclass

from memtrial.ablation.page import ablation_page
from memtrial.ablation.record import CAVEAT, AblationRecord


@dataclass(frozen=True, repr=False)
class Ablation(AblationRecord):
    """A verdict for each entry of a memory, and a smaller memory if one passed its trial."""

    def to_json(self) -> str:
        """The report that `--json` writes."""
        trial = self.trial and {"id": self.trial.id, "gate": self.trial.gate, "headline": self.trial.headline}
        report = {
            "format": 1,
            "suite": self.suite,
            "memory": self.memory,
            "version": self.version,
            "gate": self.gate,
            "headline": self.headline,
            "why": self.why,
            "note": CAVEAT,
            "counts": self.counts,
            "cases": {"searched": self.searched, "held_out": self.held_out},
            "trial": trial,
            "smaller": self.smaller,
            "tokens": {"whole": self.tokens, "saved": self.tokens_saved, "saved_a_run": dict(self.tokens_saved_a_run)},
            "calls": {"made": self.calls_made, "reused": self.calls_reused},
            "cost": self.cost,
            "warnings": list(self.warnings),
            "entries": list(map(asdict, self.entries)),
        }
        return json.dumps(report, indent=2, ensure_ascii=False) + "\n"

    def to_html(self) -> str:
        """The page that `--html` writes."""
        return ablation_page(self)

    def __repr__(self) -> str:
        return f"<Ablation of {self.memory}: {self.headline}>"
