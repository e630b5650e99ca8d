"""A suite whose cases depend on known entries."""

import memtrial
from support.suites import Project

NOTES = "".join(f"- Note {n} is idle.\n" for n in range(6))
MEMORY = f"# Desk\n\n- ALPHA rule.\n{NOTES}- POISON rule.\n\n# Manners\n\n- Never force-push.\n"
RULES = """
if case == "C0" and "ALPHA" not in memory: return WRONG
if case == "C1" and "POISON" in memory: return WRONG
"""
EXACT = {"ALPHA rule.": "needed", "POISON rule.": "harmful"}


def desk(folder, rules=RULES, memory=MEMORY, name="memory.md", **settings):
    project = Project(folder, f"memory = request.memory\n{rules}\nreturn RIGHT", **settings)
    project.write(name, memory)
    return project


def ablate(project, name="memory.md", **options):
    return memtrial.ablate(project.folder, project.folder / name, **options)


def notable(ablation):
    return {entry.text: entry.verdict for entry in ablation.entries if entry.verdict != "unneeded"}
