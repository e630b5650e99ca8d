"""A typed program can name whatever the engine hands it, without importing from a module that may change."""

import typing

import memtrial_memory
from memtrial_memory import effects
from memtrial_memory.versions import Versions


def types_in(hint):
    if isinstance(hint, type) and hint.__module__.startswith("memtrial"):
        yield hint
    for inner in typing.get_args(hint):
        yield from types_in(inner)


def test_every_record_that_memory_returns_is_exported():
    public = {getattr(memtrial_memory, name) for name in memtrial_memory.__all__}
    methods = [each for name, each in vars(memtrial_memory.Memory).items() if callable(each) and name[0] != "_"]
    hints = [typing.get_type_hints(method)["return"] for method in methods]
    hints += [hint for record in public for hint in typing.get_type_hints(record).values()]
    named = {each for hint in hints for each in types_in(hint)}
    assert memtrial_memory.Erasure in named and named - public == set()


def test_every_public_class_and_method_has_a_docstring_for_the_reference():
    classes = [getattr(module, name) for module in (memtrial_memory, effects) for name in module.__all__]
    # A dataclass that has none is given its signature.
    missing = [each for each in classes if not each.__doc__ or each.__doc__.startswith(f"{each.__name__}(")]
    for owner in (memtrial_memory.Memory, Versions, effects.Actions, effects.Worker):
        methods = [getattr(owner, name) for name in vars(owner) if not name.startswith("_")]
        missing += [method for method in methods if not method.__doc__]
    assert missing == []
