"""Suites with a group of cases that an edit harms mildly, and with cases that any change to the memory breaks."""

import csv

from support.suites import Project

QUEUE = "it's <b>@team</b> `$(x)` | é&#"
LABEL = f"queue={QUEUE}"
MEMBERS = [f"C{number}" for number in range(6)]

# `slips` is true on one call in five, so no single case is a suspect. `changed` is true of a placebo as well.
_START = """
changed, counts = request.memory != "- A plain note.\\n", globals().setdefault("counts", {})
turn = counts[case, request.memory] = counts.get((case, request.memory), int(case[1:])) + 1
slips, member = turn % 5 == 0, int(case[1:]) < 6
answer = lambda wrong: Reply(json.dumps(WRONG if wrong else RIGHT), input_tokens=100, output_tokens=5, cost=0.001)
"""
HARMED_GROUP = "edited and member and slips"
FRAGILE_GROUP = "changed and member and slips"
FRAGILE_CASE = "changed and case == 'C20'"
MENDED_CASE = "edited and case == 'C20' and request.memory.count('\\n') % 2 == 0"
HARMED_CASE = "edited and case == 'C21'"


def grouped_project(folder, *wrong_when, cases=40, placebo=True):
    """Its first six cases share a queue."""
    body = f"{_START}return answer({' or '.join(f'({each})' for each in wrong_when) or False})"
    settings = f'version = "1"\nplacebo = {str(placebo).lower()}'
    project = Project(folder, body, cases, settings, top='groups = ["queue"]')
    rows = [(f"C{n}", f"ticket about topic{n}", QUEUE if n < len(MEMBERS) else f"other{n % 4}") for n in range(cases)]
    with (folder / "cases.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("id", "text", "queue"), *rows])
    return project
