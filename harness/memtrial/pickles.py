"""Loading what an earlier release pickled."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)


def gained_fields(*defaults: object) -> Callable[[Class], Class]:
    """For a frozen dataclass with slots: the values of its last fields, in a pickle of 0.1.0 that lacks them.

    It goes above @dataclass, which before Python 3.11.4 replaces a class's own `__setstate__`.
    """

    def set_state(self: Any, state: Sequence[Any]) -> None:
        for each, value in zip(fields(self), (*state, *defaults), strict=False):
            object.__setattr__(self, each.name, value)

    def decorate(cls: Class) -> Class:
        setattr(cls, "__setstate__", set_state)  # noqa: B010
        return cls

    return decorate
