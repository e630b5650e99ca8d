"""Stores for the pages about trials."""

import csv
import re
from html import unescape
from types import SimpleNamespace

import memtrial
from support import ablations, conversations
from support.approvals import Desk
from support.experiments import Shop
from support.group_trials import FRAGILE_CASE, HARMED_GROUP, grouped_project
from support.report_trials import MARKUP
from support.suites import Project
from support.systems import SystemProject

ODD_NAME = "<i>é 100%_!.md"
_DRAFT_KEY = "id,decision,reviewed\nC0,link,no\nC1,link,no\nC2,link,no\n"


def every_kind(url, folder):
    """One of each kind of trial, with the grouped trial's suite in `folder` itself."""
    grouped = grouped_project(folder, HARMED_GROUP, FRAGILE_CASE).run(db=url)
    drafts = Project(folder / "drafts")
    drafts.write("key.csv", _DRAFT_KEY)
    drafts.write(ODD_NAME, f"- A plain note.\n- {MARKUP}\n")
    shop = Shop(folder / "shop", cases=3, agent='version = "1"')
    shop.write(ODD_NAME, "- A plain note.\n- FIX this.\n")
    shop.write("key.csv", _DRAFT_KEY)
    slim = ablations.desk(folder / "slim", memory=f"- ALPHA rule.\n- Secret idle note. {MARKUP}\n", name=ODD_NAME)
    for name in ("talk", "system"):
        (folder / name).mkdir()
    talk = conversations.suite(folder / "talk", conversations.PYTHON, bot_py=conversations.BOT)
    return SimpleNamespace(
        grouped=grouped,
        untested=drafts.run(treatment=ODD_NAME, db=url),
        experiment=shop.experiment(ODD_NAME, "bad.md", db=url),
        ablation=ablations.ablate(slim, ODD_NAME, db=url),
        conversation=conversations.run(talk, db=url),
        system=SystemProject(folder / "system").run(db=url),
    )


def shipped(url, folder, days=(30, 14, 7)):
    """A desk on which the belief `window` has been live with each of these values in turn."""
    desk, trials = Desk(folder), []
    for number in (*days, 3):
        with (folder / f"{number}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("key", "text"), ("window", f"{number} days {MARKUP}")])
    for number in days:
        trials.append(desk.run("live" if trials else "none", f"{number}.csv", db=url))
        memtrial.promote(trials[-1], db=url, actor="Ana", reason=f"Now {number}% {MARKUP}")
    return desk, trials


def words_of(response):
    """What a page shows without its script."""
    shown = re.sub(r"<(script|style)\b.*?</\1>|<[^>]+>", "", response.text, flags=re.S)
    return " ".join(unescape(shown).split())
