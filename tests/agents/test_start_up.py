"""What `memtrial run` puts off, so that its first call comes soon."""

import subprocess
import sys

from support.model_server import ModelServer

PYTHON = 'type = "python"\ntarget = "agent.py:decide"'
LISTS_MODULES_BEFORE_THE_CALLS = """
import sys, memtrial.cli
from memtrial.runner.pool import AgentPool

def run(*arguments, run=AgentPool.run):
    print("imported:", *sys.modules)
    return run(*arguments)

AgentPool.run = run
memtrial.cli.main()"""
SLOW_TO_IMPORT = {
    *("botocore", "charset_normalizer", "fastapi", "genai_prices", "httpx", "jinja2", "numpy", "openpyxl"),
    *("opentelemetry.sdk", "pandas", "psycopg", "requests", "rich", "tenacity"),
    *("memtrial.causes", "memtrial.lint.date_clauses", "memtrial.proposals", "memtrial_memory.effects"),
}


def imported_before_the_calls(desk):
    words = ["run", "--control", "control.md", "--treatment", "treatment.md", "--no-confirm"]
    command = [sys.executable, "-c", LISTS_MODULES_BEFORE_THE_CALLS, *words]
    done = subprocess.run(command, cwd=desk.folder, capture_output=True, text=True)
    assert done.stdout.startswith("imported:"), done.stderr
    return set(done.stdout.splitlines()[0].split())


def test_a_model_is_called_before_anything_slow_is_imported(desk, monkeypatch):
    monkeypatch.setenv("PYDANTIC_DISABLE_PLUGINS", "__all__")  # what other packages import is not memtrial's doing
    with ModelServer(lambda request: {"team": desk.team(request)}) as server:
        desk.describe(f'type = "openai"\nmodel = "gpt-4o-mini"\nbase_url = "{server.url}"')
        assert imported_before_the_calls(desk) & {*SLOW_TO_IMPORT, "aiohttp"} == {"aiohttp"}


def test_a_python_agent_does_not_wait_for_an_http_client(desk, monkeypatch):
    monkeypatch.setenv("PYDANTIC_DISABLE_PLUGINS", "__all__")
    desk.describe(PYTHON, {"agent.py": "def decide(request): return {'team': 'billing'}"})
    assert not imported_before_the_calls(desk) & {*SLOW_TO_IMPORT, "aiohttp"}


def test_an_agents_garbage_is_collected(desk):
    agent = """
        import gc

        def decide(request):
            assert gc.isenabled()
            return {"team": "billing" if "billing" in request.memory and "refund" in str(request.case) else "technical"}
    """
    desk.describe(PYTHON, {"agent.py": agent})
    desk.expect_harm()
