import os
import shutil
import signal
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from memtrial.cli.supervisor import lasting_imports
from support import unavailable
from support.postgres import HOW_TO_INSTALL, PostgresServer, create_database, drop_database, find_postgres

# Whatever the developer's shell is configured for, tests reach only what they started.
for name in list(os.environ):
    configures = name.startswith(("AWS_", "OPENAI_", "OPENROUTER_", "PHOENIX_", "OTEL_", "GITHUB_", "MEMTRIAL_"))
    if configures and not name.startswith(("MEMTRIAL_TEST_", "MEMTRIAL_DATA")):
        del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    DO_NOT_TRACK="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    ORT_DISABLE_TELEMETRY="1",
    PHOENIX_DISCOVER_CONFIG="false",
    PHOENIX_TELEMETRY_ENABLED="false",
)

# A job started in the background ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

NO_DATA = "The public data was not found. Download it as datasets/README.md says, and name it in MEMTRIAL_DATA."
COCKROACH_URL = os.environ.get("MEMTRIAL_TEST_COCKROACH_URL", "").replace("cockroachdb://", "postgresql://")

# Each has a test of half a minute or more. Begun last, it would keep one worker busy while the others stood idle.
LONG_FILES = ("test_real_phoenix.py", "test_docs.py")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    with lasting_imports():
        return (yield)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: (*LONG_FILES, item.path.name).index(item.path.name))


def pytest_terminal_summary(terminalreporter):
    skipped = terminalreporter.stats.get("skipped", [])
    causes = Counter(report.longrepr[2].removeprefix("Skipped: ") for report in skipped)
    if not causes:
        return
    terminalreporter.section("skipped tests, by cause", yellow=True)
    for cause, count in causes.most_common():
        terminalreporter.line(f"{count:>5}  {cause}")
    if os.environ.get("CI") != "true" and set(causes) != {NO_DATA}:
        terminalreporter.line("`make test-all` installs the missing programs, then runs the tests.")


@pytest.fixture(scope="session")
def postgres_programs():
    return find_postgres() or unavailable(HOW_TO_INSTALL)


@pytest.fixture(scope="session")
def postgres(postgres_programs):
    with PostgresServer(postgres_programs, "-c fsync=off") as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres", *(["cockroach"] if COCKROACH_URL else [])])
def db_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path / 'store.db'}"
        return
    server_url = COCKROACH_URL if request.param == "cockroach" else request.getfixturevalue("postgres").url
    name, url = create_database(server_url)
    yield url
    drop_database(server_url, name)


@pytest.fixture(scope="session")
def actionlint():
    program = shutil.which(os.environ.get("MEMTRIAL_TEST_ACTIONLINT") or "actionlint")
    if not program:
        unavailable("actionlint was not found. Install it, or name its program in MEMTRIAL_TEST_ACTIONLINT.")
    return program


@pytest.fixture(scope="session")
def public_data():
    if not os.environ.get("MEMTRIAL_DATA"):
        pytest.skip(NO_DATA)
    return Path(os.environ["MEMTRIAL_DATA"]).resolve()


@pytest.fixture(scope="module")  # Playwright keeps an event loop running, which later modules must not inherit
def browser():
    from playwright.sync_api import sync_playwright

    names = [os.environ.get("MEMTRIAL_TEST_BROWSER"), "chromium", "chromium-browser", "google-chrome"]
    program = next(filter(None, map(shutil.which, filter(None, names))), None)
    if not program:
        unavailable("Chromium was not found. Install it, or name its program in MEMTRIAL_TEST_BROWSER.")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program, args=["--disable-quic", "--disable-gpu"])
        yield chromium
        chromium.close()
