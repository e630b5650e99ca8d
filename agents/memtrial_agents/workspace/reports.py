"""Knowing memtrial's own reports and patches in a project. They hold the answer key, or the other arm's memory."""

import os
import re

from memtrial_agents.workspace.spec import WorkspaceSpec

SUFFIXES = (".html", ".json", ".md", ".xml", ".csv", ".patch", ".diff")
WORDS = (
    "memtrial</title>",
    '"trial"',
    '"agent","case"',
    '"memory": "',
    "memtrial `",
    "memtrial experiment `",
    "--git a/",
)
"""Each report holds one of them."""
TELLING_BYTES = 70_000

_START = re.compile(
    rb"\s*<!doctype html>.{0,1500}\xc2\xb7 memtrial</title>"
    rb'|\{\s+"format": 1,\s+("(trial|experiment)"|"suite": "[^\n]*\s+"memory"): "'
    rb'|(\xef\xbb\xbf)?("treatment","trial",)?"agent","case","verdict",'
    rb'|<\?xml [^>]*>\s<testsuites [^>]*>\s*<testsuite [^>]*>\s*<properties>\s*<property name="trial"'
    rb"|### .*\nmemtrial (experiment )?`[0-9a-f]{12}` of `",
    re.DOTALL,
)
# git's own patches have an `index` line here.
_PATCH = re.compile(rb"diff --git a/(\S+) b/\1\n(new file mode 100644\n)?--- ")


def is_report(start: bytes, spec: WorkspaceSpec) -> bool:
    if patch := _PATCH.match(start):  # its path starts at the top of the repository, which may be above the workspace
        parts = os.fsdecode(patch[1]).split("/")
        return any(spec.is_memory("/".join(parts[depth:])) for depth in range(len(parts)))
    return bool(_START.match(start))
