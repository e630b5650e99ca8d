"""The source as griffe reads it, since the docstrings of attributes do not exist at run time."""

import re
from functools import cache
from pathlib import Path

import griffe

ROOT = Path(__file__).parents[2]
PACKAGES = {"memtrial": "harness", "memtrial_agents": "agents", "memtrial_memory": "memory"}


def find(path: str) -> griffe.Object:
    """Where a dotted name is defined, however often it is imported on the way."""
    return definition(_modules()[path])


def definition(member: griffe.Object | griffe.Alias) -> griffe.Object:
    return member.final_target if isinstance(member, griffe.Alias) else member


def docstring(member: griffe.Object) -> str:
    """Its own, else that of the member of a base class which it overrides."""
    bases = member.parent.mro() if isinstance(member.parent, griffe.Class) else []
    candidates = [member, *(base.members[member.name] for base in bases if member.name in base.members)]
    return next((each.docstring.value for each in candidates if each.docstring), "")


def spelling(annotation: str | griffe.Expr | None) -> str:
    """As in the source, but without private modules (`past.Diff`) and validators (`Annotated[str, ...]`)."""
    text = re.sub(r"^Annotated\[(\w+), .*", r"\1", str(annotation))
    for each in named_in(annotation):
        text = re.sub(rf"\w+\.{each.name}\b", each.name, text)
    return text


def named_in(annotation: str | griffe.Expr | None) -> list[griffe.Object]:
    """memtrial's own classes, type aliases and constants in an expression."""
    parts = annotation.iterate(flat=True) if isinstance(annotation, griffe.Expr) else ()
    found = (_in_its_module(part) for part in parts if isinstance(part, griffe.ExprName))
    return [each for each in found if each is not None and (each.is_class or each.is_attribute)]


def _in_its_module(name: griffe.ExprName) -> griffe.Object | None:
    """griffe looks in the class first, and so takes `list[str]` for a method that is called `list`."""
    scope = name.parent
    while isinstance(scope, griffe.ExprName):
        scope = scope.parent
    if not isinstance(scope, griffe.Object) or (first := scope.module.members.get(name.path.split(".")[0])) is None:
        return None
    origin = first.target_path if isinstance(first, griffe.Alias) else first.path
    return find(f"{scope.module.path}.{name.path}") if origin.partition(".")[0] in PACKAGES else None


@cache
def _modules() -> griffe.ModulesCollection:
    loader = griffe.GriffeLoader(search_paths=[ROOT / folder for folder in PACKAGES.values()], allow_inspection=False)
    for package in PACKAGES:
        loader.load(package, try_relative_path=False)
    return loader.modules_collection
