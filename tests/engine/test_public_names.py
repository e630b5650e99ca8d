"""A typed program can name whatever the engine hands it, without importing from a module that may change."""

import typing

import memtrial_memory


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
