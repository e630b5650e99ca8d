"""What every page shares: the templates, and styles and scripts inlined under a policy that allows nothing else."""

import base64
import hashlib
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemBytecodeCache, FileSystemLoader, StrictUndefined, pass_context
from jinja2.bccache import Bucket
from jinja2.runtime import Context
from markupsafe import Markup, escape

from memtrial.reports.sources import source_name
from memtrial.wording import dollars, duration, plural, whole
from memtrial_memory.internal import in_app

TEMPLATES = Path(__file__).parent / "templates"
STATIC = Path(__file__).parent / "static"

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


@dataclass(frozen=True)
class Assets:
    """What base.html needs."""

    style: Markup
    script: Markup
    policy: str


class _CompiledTemplates(FileSystemBytecodeCache):
    """Compiling takes longer than drawing most reports, so Jinja keeps the result in its temporary folder."""

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)


@cache
def inline_assets(*names: str | Path, reach: str = "'none'") -> Assets:
    """These files of static/, after the base's own. The scripts become one module, so they share their names.

    `reach` is where the page's requests and forms may go.
    """
    paths = [STATIC / name for name in ("base.css", "theme.js", *names)]
    style, script = (
        "\n".join(path.read_text(encoding="utf-8") for path in paths if path.suffix == suffix)
        for suffix in (".css", ".js")
    )
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; img-src data:; "
        f"base-uri 'none'; connect-src {reach}; form-action {reach}; require-trusted-types-for 'script'"
    )
    return Assets(Markup(style), Markup(script), policy)


@cache
def templates() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,  # or each page would look at the files of all its templates
        optimized=False,  # it would cost more than it saves
    )
    with suppress(OSError, RuntimeError):  # there is no such folder that is the user's alone
        # The number rises when a filter's signature changes, since that is compiled into unchanged templates.
        environment.bytecode_cache = _CompiledTemplates(pattern="memtrial-2-%s.cache")
    environment.filters.update(dollars=dollars, duration=duration, plural=plural, whole=whole, with_code=_with_code)
    environment.filters.update(source_name=source_name)
    return environment


def load_templates() -> None:
    for name in templates().list_templates():
        templates().get_template(name)


def script_json(data: object) -> str:
    """JSON that cannot end the script element that holds it, or start a comment in it."""
    return _encode(data).replace("<", "\\u003c")


@pass_context
def _with_code(context: Context, sentence: str) -> Markup:
    sentence = in_app(sentence) if context.get("served") else sentence
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(sentence))))


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
