"""Pages, drawn with the report's templates and styles."""

import json
import re
from datetime import datetime
from functools import cache
from pathlib import Path
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemLoader
from starlette.responses import HTMLResponse

from memtrial.reports.html.page import GATES
from memtrial.reports.html.shell import TEMPLATES, inline_assets, templates
from memtrial.web.action_wording import named_records, standing
from memtrial.web.belief_wording import impact_summary
from memtrial.web.visitor import current_visitor
from memtrial_memory.internal import excerpt

_HERE = Path(__file__).parent
_ASSETS = ("report.css", "cases.css", "transcript.css", *sorted((_HERE / "static").iterdir()))
_TONES = {
    "helped": ("active", "valid", "done", "approved", "ok", "right", "taught", "supported"),
    "harmed": ("revised", "retracted", "invalid", "blocked", "failed", "rejected", "contradicted", "wrong", "crashed"),
    "inconclusive": (
        "disputed",
        "needs_person",
        "overridden",
        "note",
        "quarantined",
        "malformed",
        "cut_off",
        "missing",
    ),
}
# Characters that are invisible, or that reverse what follows, would make a request read as another.
_DISGUISING = re.compile("[\u200b\u202a-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e007f]")
_TONE_OF = {word: tone for tone, words in _TONES.items() for word in words}


def page(template: str, status: int = 200, /, **values: object) -> HTMLResponse:
    return HTMLResponse(_templates().get_template(template).render(values), status)


def load_templates() -> None:
    """Ahead of the first requests, which would otherwise each wait for it."""
    for environment in (_templates(), templates()):
        for name in environment.list_templates():
            environment.get_template(name)


def record_address(id: str, user_id: str | None = None) -> str:
    return address(f"/memory/{id}", user_id=user_id) if user_id else f"/memory/{id}"


def address(path: str, **query: object) -> str:
    given = {name: each.isoformat() if isinstance(each, datetime) else each for name, each in query.items() if each}
    return f"{path}?{urlencode(given)}" if given else path


def _as_json(data: object, indent: int | None = None) -> str:
    return _DISGUISING.sub(
        lambda found: json.dumps(found[0])[1:-1], json.dumps(data, indent=indent, ensure_ascii=False)
    )


@cache
def _templates() -> Environment:
    environment = templates().overlay(loader=FileSystemLoader([_HERE / "templates", TEMPLATES]))
    environment.filters = environment.filters | {
        "impact_summary": impact_summary,
        "one_line": lambda data: excerpt(_as_json(data), 120),
        "pretty": lambda data: _as_json(data, indent=2),
        "named_records": named_records,
        "standing": standing,
        "tone": lambda word: _TONE_OF.get(word, "no_change"),
    }
    assets = inline_assets(*_ASSETS, reach="'self'")
    environment.globals = environment.globals | {
        "assets": assets,
        "served": True,
        "address": address,
        "record_address": record_address,
        "gates": GATES,
    }
    environment.globals["visitor"] = current_visitor  # a function, since imported macros see no page's values
    return environment
