"""Keeping secrets out of what the chat stores and sends."""

import re

from memtrial_agents.core.secrets import REDACTED, SECRET_SHAPES, redactor
from memtrial_memory.internal import storable

_IN_ADDRESS = re.compile(r"(://[^/:@\s]{0,200}:)[^@/\s]{1,200}(?=@)")
_ANNOUNCED = re.compile(
    r"""(?ix) (\b(?:password|passphrase|api[ _-]?key|(?:access|api|auth)[ _-]?token|secret[ _-]?key)
        (?:\ for(?:\ [\w.-]+){1,3}?)? (?:\ is\ (?:now\ )?|\ ?[:=]\ ?))
        (?!(?:not|wrong|expired|invalid|required|missing|in|on|the|a|an|too|stored|kept|rotated)\b(?![\w!@#$%-]))
        (?:"[^"\n]+"|\S*[^\s.,;"])"""
)


def redacted(text: str) -> str:
    # People paste secrets that the environment has never held, and these can be known by their shape.
    text = SECRET_SHAPES.sub(REDACTED, redactor()(storable(text)))
    for pattern in (_IN_ADDRESS, _ANNOUNCED):
        text = pattern.sub(lambda found: found[1] + REDACTED, text)
    return text
