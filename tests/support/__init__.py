"""Real parts for tests to run against."""

import os
import socket

import pytest


def unavailable(reason):
    """Skip for want of a program. `make test-all` installs them all and sets CI, so there it is a failure."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
