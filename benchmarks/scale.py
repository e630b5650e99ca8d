"""Start-up, and large suites with an instant agent: python benchmarks/scale.py [--cases N ...]"""

import shutil
import tempfile
import time
from pathlib import Path
from statistics import median

import click
from measuring import MEMTRIAL, measure
from playwright.sync_api import sync_playwright

_SUITE = """
name = "scale"
cases = "cases.csv"
[fields]
decision = ["link", "new"]
severity = ["low", "high"]
[agents.instant]
type = "python"
target = "agent.py:decide"
answer_key = "key.csv"
version = "1"
"""
# One case in 500 is harmed, and no two replies are the same, so that nothing is saved by sharing them.
_AGENT = """
def decide(request):
    harmed = "edited" in request.memory and int(request.case["id"]) % 500 == 0
    return {"decision": "new" if harmed else "link", "severity": "low", "why": f"Seen before as {request.seed}."}
"""


def write_suite(folder: Path, cases: int) -> None:
    ticket = "Since the update the export page hangs and then logs me out. " * 4
    notes = "".join(f"- Known issue {number}: exports over 10 MB time out.\n" for number in range(50))
    files = {
        "memtrial.toml": _SUITE,
        "agent.py": _AGENT,
        "cases.csv": "id,text\n" + "".join(f"{number},Ticket {number}. {ticket}\n" for number in range(cases)),
        "key.csv": "id,decision,severity\n" + "".join(f"{number},link,low\n" for number in range(cases)),
        "control.md": notes,
        "treatment.md": notes + "- This was edited.\n",
    }
    for name, text in files.items():
        (folder / name).write_text(text)


def seconds_to_open(page_file: Path) -> float:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        started = time.perf_counter()
        page.goto(page_file.as_uri())
        page.wait_for_selector("body[data-ready]")
        page.evaluate("new Promise(painted => requestAnimationFrame(() => requestAnimationFrame(painted)))")
        return time.perf_counter() - started


@click.command()
@click.option("--cases", "sizes", multiple=True, default=(1000, 10_000), show_default=True)
def main(sizes: tuple[int, ...]) -> None:
    print(f"memtrial --help: {median(measure(MEMTRIAL, '--help').wall for _ in range(21)):.3f} s, median of 21\n")
    print("| Cases | Wall | CPU | Peak memory | Report | It opens in |\n|---|---|---|---|---|---|")
    for cases in sizes:
        with tempfile.TemporaryDirectory() as name:
            folder, arms = Path(name), ("--control", "control.md", "--treatment", "treatment.md")
            write_suite(folder, cases)
            run = measure(MEMTRIAL, "run", *arms, "--json", "r.json", "--html", "r.html", cwd=folder)
            if run.exit_code != 1:
                raise click.ClickException(f"The planted harm should give exit 1, not {run.exit_code}.")
            report = f"{(folder / 'r.html').stat().st_size / 1e6:.1f} MB | {seconds_to_open(folder / 'r.html'):.2f} s"
            print(f"| {cases:,} | {run.wall:.1f} s | {run.cpu:.1f} s | {run.megabytes:.0f} MB | {report} |", flush=True)


if __name__ == "__main__":
    main()
