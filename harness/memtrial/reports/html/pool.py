"""Values that the page holds once, however many cases or runs refer to them."""

from collections.abc import Hashable
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


class Pool(dict[T, int]):
    """`pool[value]` is the value's place in `list(pool)`."""

    def __missing__(self, value: T) -> int:
        place = self[value] = len(self)
        return place
