"""What it means when a provider rejects a request as invalid."""

import re

from memtrial_agents.protocol import Crash, Refused

_ABOUT_THE_CONTENT = re.compile(
    r"context[ _](length|window|size)|too (long|large|many (input )?tokens)|content[ _](filter|policy|management)"
    r"|tool_use_failed|json_validate_failed|invalid_prompt",
    re.I,
)


class Rejected(Crash):
    """The provider turned the request away before the model read it."""


def is_about_the_content(message: str) -> bool:
    return bool(_ABOUT_THE_CONTENT.search(message))


def rejection(message: str, has_answered: bool) -> Crash | Refused:
    """A memory can overflow the context or trip a filter, which is harm. A wrong setting fails from the first call."""
    if is_about_the_content(message):
        return Crash(message)
    if has_answered:
        return Rejected(message)
    return Refused(f'The model rejects the request. Check its name and settings, or try structured = "none". {message}')
