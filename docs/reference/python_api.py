"""The Python half of api.md. Types are shown as the source spells them, so they do not vary with Python."""

import re
from collections.abc import Iterator

import griffe
from griffe import ParameterKind

from docs.reference.markdown import code, fenced, link, prose, table
from docs.reference.source import definition, docstring, find, named_in, spelling

MODULES = (
    "memtrial",
    "memtrial.plugins",
    "memtrial_memory",
    "memtrial_memory.effects",
    "memtrial_memory.adapters.langgraph",
    "memtrial_memory.adapters.anthropic",
    "memtrial_agents",
)
VERSIONS = "memtrial_memory.versions.Versions"
FIRST = ("run", "Trial", "Memory", "Actions", "Worker")
WIDTH = 100

# Of these classes, only the members named here are kept from release to release.
ONLY = {
    "AgentType": ("answer", "is_service", "setup", "teardown"),
    "FieldType": ("parse", "matches", "describe", "json_type"),
    "MemoryFormat": ("suffixes", "recognises", "read"),
    "MemoryFile": ("name", "data", "text", "warn", "leave_out"),
    "MemoryItem": ("text", "key", "headings", "metadata", "place"),
    "AsyncMemory": ("sync", "scoped"),
    "Versions": ("add", "get", "resolve", "list", "refs", "log", "set_ref"),
}
NOT_KEPT = {
    "Trial": ("head", "plan", "conclusion", "notes", "reach", "gaps", "gap_of", "passed_untested", "is_accepted"),
    "Experiment": ("head",),
    "Acceptance": ("subject",),
    "CaseResult": ("item", "runs"),
    "Memory": ("engine", "namespace"),
    "ModelJudge": ("ask",),
    "Tally": ("of",),
    "Usage": ("of",),
}
# Only these show a constructor. memtrial makes the other classes, and their users only read them.
MADE_BY_USERS = {
    *("Actions", "Assessment", "Chat", "Claim", "Entry", "HttpHandler", "MemoryItem", "ModelJudge", "Policy"),
    *("Prepared", "Project", "Reply", "Request", "TitanEmbedder", "ToolCall", "TryAgain", "Unavailable", "Worker"),
    *("MemoryTool", "MemtrialStore"),
}
# These are tables of a suite file too, so that page has their settings with the defaults and ranges.
SETTINGS = {"BedrockModelConfig": "model", "OpenAIModelConfig": "model", "Price": "price"}

OPTIONS = "Keyword options"
RECORDS = "Other types"

INTRODUCTION = """\
Later releases [keep what this page lists](architecture.md#compatibility). Any other name may change. Signatures
leave out `self`. A `ModelConfig` is an `OpenAIModelConfig` or a `BedrockModelConfig`.

| Part | Use it to |
|---|---|
| [`memtrial`](#memtrial) | Run a trial, read its result, find the cause of harm and ship a change |
| [`memtrial.plugins`](#memtrialplugins) | Add a type of agent, field or system, or a format of memory |
| [`memtrial_memory`](#memtrial_memory) | Keep an agent's beliefs, decisions and versions |
| [`memtrial_memory.effects`](#memtrial_memoryeffects) | Carry out actions, under policies and with receipts |
| [Adapters](#memtrial_memoryadapterslanggraph) | Use the engine as LangGraph's store or Anthropic's memory tool |
| [`memtrial_agents`](#memtrial_agents) | Write an agent, configure a model or chat |
| [Keyword options](#keyword-options) | See what `**options` and `**where` accept |
| [Other types](#other-types) | Read the records that these functions return |
| [HTTP API](#http-api) | Call `memtrial serve` from any language |
| [MCP tools](#mcp-tools) | Let an MCP client read the memory and its trials |"""


class PythonApi:
    def __init__(self) -> None:
        self._exports = {module: [find(f"{module}.{name}") for name in _all_of(module)] for module in MODULES}
        self._headings: dict[str, str] = {}
        """For each documented object, by the path of its definition."""
        for module in sorted(MODULES, key=lambda name: name == "memtrial"):  # it repeats names of the other packages
            for each in self._exports[module]:
                self._headings.setdefault(each.path, _heading(each, f"{module}.{each.name}"))
        self._headings[VERSIONS] = code("Memory.versions")
        self._unexported: list[griffe.Object] = []
        for each in [find(path) for path in self._headings]:
            self._add_types_of(each)

    def links_by_name(self) -> dict[str, str]:
        return {find(path).name: self._link(find(path)) for path in self._headings}

    def blocks(self) -> Iterator[str]:
        yield INTRODUCTION
        for module, exports in self._exports.items():
            yield from (f"## {module}", prose(docstring(find(module))), ", ".join(map(self._link, exports)))
            for each in exports:
                if f"`{module}.{each.name}`" in self._headings[each.path]:
                    yield from self._section(each)
                if each.name == "Memory":
                    yield from self._section(find(VERSIONS))
        unexported = sorted(self._unexported, key=lambda each: each.name)
        yield f"## {OPTIONS}"
        yield "A function with `**options: Unpack[NAME]` takes the options of `NAME` as optional keyword arguments."
        for each in filter(_is_options, unexported):
            yield from self._section(each)
        yield f"## {RECORDS}"
        yield "The functions above return or accept these types. Their fields are kept, but do not import them by name."
        for each in (each for each in unexported if not _is_options(each)):
            yield from self._section(each)

    def _add_types_of(self, owner: griffe.Object) -> None:
        """Follow what it returns. Of what it accepts, only options and type aliases need explaining."""
        constructor = [owner] if owner.name in MADE_BY_USERS else []
        for member in [*constructor, *_members(owner)] if owner.is_class else [owner]:
            accepted = [each for parameter in _parameters(member) for each in named_in(parameter.annotation)]
            wanted = named_in(_type_of(member)) + [each for each in accepted if each.is_attribute or _is_options(each)]
            for each in wanted:
                if each.path not in self._headings:
                    self._headings[each.path] = _heading(each, each.name)
                    self._unexported.append(each)
                    self._add_types_of(each)

    def _link(self, target: griffe.Object) -> str:
        return link(code(target.name), self._headings[target.path])

    def _section(self, subject: griffe.Object) -> Iterator[str]:
        yield f"### {self._headings[subject.path]}"
        if isinstance(subject, griffe.Class):
            yield from self._class(subject)
        elif isinstance(subject, griffe.Function):
            yield from self._function(subject)
        elif isinstance(subject, griffe.Attribute):
            yield from (_python(f"{subject.name} = {spelling(subject.value)}"), prose(docstring(subject)))

    def _class(self, subject: griffe.Class) -> Iterator[str]:
        if subject.name in MADE_BY_USERS:
            yield _python(_signature(subject.name, _constructor_parameters(subject)))
        # The rest of that docstring is about methods that are not kept.
        yield prose(docstring(subject).partition("\n\n")[0] if subject.path == VERSIONS else docstring(subject))
        if bases := _bases(subject):
            yield f"Extends {' and '.join(self._type(base) for base in bases)}."
        if subject.name in SETTINGS:
            yield f"Its keyword arguments are [the suite file's settings](suite-file.md#{SETTINGS[subject.name]})."
        if "__enter__" in subject.all_members and "`with`" not in docstring(subject):
            yield "A `with` block closes it."
        attributes = [each for each in _members(subject) if isinstance(each, griffe.Attribute)]
        constants = [each for each in attributes if each.name.isupper()]
        yield table(
            ("Member", "Value", "Meaning"),
            ((code(each.name), code(each.value), prose(docstring(each))) for each in constants),
        )
        yield table(
            ("Option" if _is_options(subject) else "Field", "Type", "Meaning"),
            (
                (_field_name(each), self._type(_type_of(each)), prose(docstring(each)))
                for each in attributes
                if each not in constants
            ),
        )
        owner = "Memory.versions" if subject.path == VERSIONS else subject.name
        for method in (each for each in _members(subject) if isinstance(each, griffe.Function)):
            yield f"#### `{owner}.{method.name}`"
            yield from self._function(method)

    def _function(self, function: griffe.Function) -> Iterator[str]:
        labels = "".join(f"@{label}\n" for label in ("classmethod", "staticmethod") if label in function.labels)
        name = f"{'async ' * ('async' in function.labels)}def {function.name}"
        yield _python(labels + _signature(name, _parameters(function), f" -> {spelling(function.returns)}"))
        yield prose(docstring(function))
        annotations = [*(parameter.annotation for parameter in _parameters(function)), function.returns]
        named = [each for annotation in annotations for each in named_in(annotation) if each.path in self._headings]
        if links := dict.fromkeys(map(self._link, named)):
            yield f"See {', '.join(links)}."

    def _type(self, annotation: str | griffe.Expr | None) -> str:
        """As code. It links to the first type in it that this page has."""
        headings = [self._headings[each.path] for each in named_in(annotation) if each.path in self._headings]
        if headings:
            return link(code(spelling(annotation)), headings[0])
        return code(annotation) if annotation else ""


def _all_of(module: str) -> list[str]:
    """What a reader starts with, then the other functions, and then the other classes."""
    names = sorted(str(name) for name in find(module).exports or ())
    return sorted(names, key=lambda name: (name not in FIRST, name[0].isupper()))


def _heading(subject: griffe.Object, name: str) -> str:
    """The word "class" keeps the anchors of `blame` and `Blame` apart."""
    return f"class `{name}`" if subject.is_class and not _is_options(subject) else code(name)


def _is_options(subject: griffe.Object) -> bool:
    classes = [subject, *subject.mro()] if isinstance(subject, griffe.Class) else []
    return any(str(base) == "TypedDict" for each in classes for base in each.bases)


def _bases(subject: griffe.Class) -> list[str | griffe.Expr]:
    """Those that matter to a user: of an error, an enum, a protocol or a list."""
    return [base for base in subject.bases if re.fullmatch(r"\w*(Error|Exception|Enum)|Protocol|list\[.*", str(base))]


def _members(subject: griffe.Object) -> list[griffe.Object]:
    if subject.name in SETTINGS:
        return []
    names = ONLY.get(subject.name) or [name for name in subject.all_members if not name.startswith("_")]
    return [definition(subject.all_members[name]) for name in names if name not in NOT_KEPT.get(subject.name, ())]


def _field_name(field: griffe.Attribute) -> str:
    if field.labels & {"property", "cached"}:
        return f"`{field.name}` (property)"
    if "instance-attribute" not in field.labels and field.value is not None:
        return f"`{field.name} = {field.value}` (class variable)"
    return code(field.name)


def _type_of(member: griffe.Object) -> str | griffe.Expr | None:
    if isinstance(member, griffe.Function):
        return member.returns
    if not isinstance(member, griffe.Attribute):
        return None
    if not isinstance(member.parent, griffe.Class):  # a type alias
        return member.value
    given = member.parent.parameters  # as in `self.judge = judge`
    return member.annotation or (given[member.name].annotation if member.name in given else None)


def _parameters(member: griffe.Object) -> list[griffe.Parameter]:
    given = member.parameters if isinstance(member, griffe.Function | griffe.Class) else ()
    return [each for each in given if each.name not in ("self", "cls")]


def _constructor_parameters(subject: griffe.Class) -> list[griffe.Parameter]:
    """After one that is left out, the rest have to be given by name."""
    shown: list[griffe.Parameter] = []
    for position, each in enumerate(_parameters(subject)):
        if each.name in ONLY.get(subject.name, [each.name]):
            kind = each.kind if position == len(shown) else ParameterKind.keyword_only
            shown.append(griffe.Parameter(each.name, annotation=each.annotation, kind=kind, default=each.default))
    return shown


def _signature(name: str, parameters: list[griffe.Parameter], returns: str = "") -> str:
    parts: list[str] = []
    for each in parameters:
        if each.kind is ParameterKind.keyword_only and not any(part.startswith("*") for part in parts):
            parts.append("*")
        stars = {ParameterKind.var_positional: "*", ParameterKind.var_keyword: "**", None: ""}.get(each.kind, "")
        default = "" if stars or each.default is None else f" = {_value(each.default)}"
        parts.append(f"{stars}{each.name}: {spelling(each.annotation)}{default}")
    line = f"{name}({', '.join(parts)}){returns}"
    return line if len(line) <= WIDTH else "\n".join([f"{name}(", *(f"    {part}," for part in parts), f"){returns}"])


def _value(default: str | griffe.Expr) -> object:
    """A constant's value says more than its name."""
    constants = named_in(default) if isinstance(default, griffe.ExprName) else []
    return next((each.value for each in constants if isinstance(each, griffe.Attribute)), default)


def _python(text: str) -> str:
    """`skip` tells the test of the manual's examples not to run it."""
    return fenced("python skip", text)
