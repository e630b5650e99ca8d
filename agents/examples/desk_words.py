"""Turn English text into the terms that the demo agents compare."""

import re
from itertools import pairwise

_FILLER = """
    a about after again all also am an and another any anything are as at be because been before being but by can
    could customer d did do does each every for from get got had has have he her here him his how i if in into is it
    its just ll m may me my no not now of on only or other our out please re s said say says she should since so
    some someone something still such t than that the their them then there these they this though ticket to too us
    ve was we were what when where which while who will with would you your
"""
# Words that turn up in tickets of every kind. They say little alone, but count in a pair.
_EVERYDAY = """
    account amount app arrive back box came cannot card change day delivery email end first item itself last left
    link many month name never number off once one open order page question receive request same second see send
    sent show shown thing time turn two up use week within without work
"""
_FILLER_WORDS = frozenset(_FILLER.split())
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|es|e|(?<!s)s)$")
_EVERYDAY_STEMS = frozenset(_ENDING.sub("", word) for word in _EVERYDAY.split())


def sentences(text: str) -> list[str]:
    return re.split(r"(?<=[.!?]) ", " ".join(text.split()))


def terms(text: str) -> list[str]:
    """The distinct word stems of a text and its pairs of neighbouring stems, in order."""
    words = re.findall(r"ki-\d+|\w+", text.lower())
    stems = [_ENDING.sub("", word) for word in words if word not in _FILLER_WORDS]
    return list(dict.fromkeys(stems + [f"{first} {second}" for first, second in pairwise(stems)]))


def weight(term: str) -> float:
    """How much it says that a ticket and a note have this term in common."""
    return 0.3 if term in _EVERYDAY_STEMS else 1.0
