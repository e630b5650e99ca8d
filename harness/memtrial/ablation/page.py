"""An ablation's page, and the sentences that it shares with the terminal."""

from itertools import groupby

from memtrial.ablation.record import CAVEAT, AblatedEntry, AblationRecord
from memtrial.reports.standing import shown_gate
from memtrial.wording import dollars, plural

_MEANINGS = {
    "harmful": "A case does better without it.",
    "needed": "A case does worse without it.",
    "untested": "These cases could not test it.",
    "unneeded": "No case here depends on it.",
}


def ablation_page(ablation: AblationRecord, served: bool = False) -> str:
    """A page that is `served` links to the rest of the review app."""
    from memtrial.reports.html.shell import inline_assets, templates

    page = templates().get_template("ablation.html")
    return page.render(
        ablation=ablation,
        caveat=CAVEAT,
        meanings=_MEANINGS,
        savings=savings(ablation),
        spending=spending(ablation),
        sections=[(place, list(entries)) for place, entries in groupby(ablation.entries, _place)],
        assets=inline_assets("ablation.css", "ablation.js"),
        served=served,
        shown_gate=shown_gate,
    )


def savings(ablation: AblationRecord) -> str:
    """Of an ablation that offers a smaller memory."""
    removed = plural(sum(entry.removed for entry in ablation.entries), "entry", "entries")
    measured = (
        f" {agent} read {plural(abs(count), 'token')} {'fewer' if count >= 0 else 'more'} in each run."
        for agent, count in ablation.tokens_saved_a_run.items()
    )
    saved = f"saves about {ablation.tokens_saved:,} of {plural(ablation.tokens, 'token')}"
    return f"The smaller memory drops {removed}, and {saved}.{''.join(measured)}"


def spending(ablation: AblationRecord) -> str:
    cost = f", at {dollars(ablation.cost)}" if ablation.cost else ""
    reused = f", and reused {ablation.calls_reused:,}" if ablation.calls_reused else ""
    return f"It made {plural(ablation.calls_made, 'call')}{cost}{reused}."


def _place(entry: AblatedEntry) -> str:
    return " › ".join(dict.fromkeys(filter(None, (entry.source, *entry.headings))))
