"""Generates the manual's three reference pages from the code. Run it with `make docs`."""

from docs.reference import commands, http_api, python_api, suite_file
from docs.reference.markdown import page


def pages() -> dict[str, str]:
    """The text of each page, by its file's name."""
    python = python_api.PythonApi()
    return {
        "commands.md": page("Commands", "the commands' own help", commands.blocks()),
        "suite-file.md": page("Suite file", "the classes that check a suite file", suite_file.blocks()),
        "api.md": page(
            "Python and HTTP API",
            "the code's signatures and docstrings",
            [*python.blocks(), *http_api.blocks(python.links_by_name())],
        ),
    }
