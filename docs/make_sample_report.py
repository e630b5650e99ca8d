"""Remake reports/sample.html and docs/report.png from the demo's failing trial: python docs/make_sample_report.py"""

import os
import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import memtrial

ROOT = Path(__file__).resolve().parents[1]
SAMPLE = ROOT / "reports" / "sample.html"
SCREENSHOT = ROOT / "docs" / "report.png"
WIDTH = 1160
ROWS_SHOWN = 3
FLAGS = ["--disable-gpu", "--disable-lcd-text"]  # grey edges make a smaller file


def main() -> None:
    os.chdir(ROOT)  # so that the report names files by relative paths
    with tempfile.TemporaryDirectory() as folder:
        memories = ("memory/examples/current.md", "memory/examples/shortcut.md")
        db = f"{folder}/sample.db"
        memtrial.blame(memtrial.run("memtrial.toml", *memories, db=db), db=db)
        trial = memtrial.load(db=db)
    SAMPLE.parent.mkdir(exist_ok=True)
    SAMPLE.write_text(trial.to_html(), encoding="utf-8")

    program = shutil.which(os.environ.get("MEMTRIAL_TEST_BROWSER", "chromium"))
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=FLAGS) as browser:
        page = browser.new_page(viewport={"width": WIDTH, "height": 2000})
        page.goto(SAMPLE.as_uri())
        height = page.locator(".row").nth(ROWS_SHOWN).evaluate("row => row.getBoundingClientRect().top")
        page.screenshot(path=SCREENSHOT, clip={"x": 0, "y": 0, "width": WIDTH, "height": height})


if __name__ == "__main__":
    main()
