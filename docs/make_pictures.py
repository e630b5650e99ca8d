"""Remake reports/sample.html, docs/report.png and docs/serve.png: python docs/make_pictures.py"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

import memtrial
from memtrial_memory import Memory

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
        page = browser.new_page(viewport={"width": WIDTH, "height": 2400})
        page.goto(SAMPLE.as_uri())
        height = page.locator(".row").nth(ROWS_SHOWN).evaluate("row => row.getBoundingClientRect().top")
        page.screenshot(path=SCREENSHOT, clip={"x": 0, "y": 0, "width": WIDTH, "height": height})
        with tempfile.TemporaryDirectory() as folder:
            _picture_the_incident(page, Path(folder))


def _picture_the_incident(page: Page, folder: Path) -> None:
    command = [sys.executable, "-m", "memtrial"]
    subprocess.run([*command, "demo", "incident", "--folder", folder / "demo"], check=True, stdout=subprocess.DEVNULL)
    store = folder / "demo" / "store.db"
    with Memory.open(store) as memory:
        belief = memory.history("latency.cause")[0]
    with subprocess.Popen([*command, "serve", "--port", "0", "--db", store], stdout=subprocess.PIPE, text=True) as app:
        try:
            address = next(line.split()[1] for line in app.stdout or () if line.startswith("Open"))
            page.goto(f"{address}memory/{belief.id}")
            page.wait_for_selector(".graph path", state="attached")
            height = page.locator("#lineage").evaluate("part => part.getBoundingClientRect().top - 12")
            page.screenshot(path=ROOT / "docs" / "serve.png", clip={"x": 0, "y": 0, "width": WIDTH, "height": height})
        finally:
            app.terminate()


if __name__ == "__main__":
    main()
