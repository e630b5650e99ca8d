"""The command always ends, with its verdict printed and the right exit code."""

import os
import pty
import signal
import subprocess
import sys
import time

import psutil
import pytest

from support.suites import Project, memtrial_command

HARM = "return WRONG if edited and case == 'C1' else RIGHT"
RUN = ("run", *Project.ARMS)
FULL = pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="needs a device that is always full")


def python(folder, before, *arguments):
    command = [sys.executable, "-c", f"{before}\nfrom memtrial.cli import main\nmain()", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)


def shell(folder, redirection, *arguments):
    command = ["sh", "-c", f'exec "$@" {redirection}', "sh", *memtrial_command(*arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        ("os._exit(0)", "exit code 0"),
        ("os._exit(1)", "exit code 1"),
        ("import ctypes; ctypes.CDLL(None).exit(0)", "exit code 0"),
        ("os.execv('/bin/sleep', ['sleep', '600'])", "another program"),
        ("os.kill(os.getpid(), signal.SIGSEGV); time.sleep(60)", "Segmentation fault"),
    ],
)
def test_an_agent_that_ends_the_process_exits_3(tmp_path, ending, words):
    done = Project(tmp_path, ending).command(*RUN)
    assert done.returncode == 3 and words in done.stderr


def test_without_fork_it_exits_3_too(tmp_path):
    Project(tmp_path, "os._exit(0)")
    done = python(tmp_path, "import asyncio, os, random, concurrent.futures.thread; del os.fork", *RUN)
    assert done.returncode == 3 and "called os._exit" in done.stderr


def test_other_commands_that_load_code_do_not_take_its_exit_code(tmp_path):
    project = Project(tmp_path, f"LOG.with_name('die').exists() and os._exit(0)\n{HARM}")
    project.run()
    project.write("die", "")
    assert project.command("blame").returncode == 3
    project.write("handlers.py", "import os\nos._exit(0)")
    assert project.command("worker", "--once").returncode == 3
    project.write("handlers.py", "def handlers(memory):\n    raise SystemExit(0)")
    assert project.command("worker", "--once").returncode == 2
    project.write("agent.py", "import sys\nsys.exit(0)")
    assert project.command(*RUN).returncode == 2


@pytest.mark.parametrize(
    "leftover",
    [
        "import threading; threading.Thread(target=time.sleep, args=(600,)).start()",
        "import concurrent.futures as c; pool = c.ThreadPoolExecutor(); pool.submit(time.sleep, 600)",
        "import concurrent.futures as c; pool = c.ProcessPoolExecutor(1); pool.submit(time.sleep, 600)",
        "import atexit; atexit.register(os._exit, 0)",
        "import io; sys.stdout = io.TextIOWrapper(sys.stdout.buffer)",
        "sys.stdout.close(); os.dup2(os.open(os.devnull, os.O_WRONLY), 1)",
    ],
)
def test_what_an_agent_leaves_behind_changes_nothing(tmp_path, leftover):
    project = Project(tmp_path, HARM)
    project.edit("agent.py", "def decide", f"{leftover}\ndef decide")
    done = project.command(*RUN)
    assert done.returncode == 1 and "Do not ship" in done.stdout


@pytest.mark.parametrize("sink", ["io.StringIO()", "open(os.devnull, 'w')"])
def test_an_agent_that_redirects_its_output_hides_no_verdict(tmp_path, sink):
    quiet = f"import contextlib, io\nwith {sink} as sink, contextlib.redirect_stdout(sink):\n    time.sleep(0.01)\n"
    project = Project(tmp_path, quiet + HARM)
    done = project.command(*RUN)
    assert done.returncode == 1 and "Do not ship" in done.stdout and list(tmp_path.glob("reports/*.html"))
    stdout = sys.stdout
    project.run()
    assert sys.stdout is stdout


def test_a_file_named_reports_is_refused_before_any_call(tmp_path):
    project = Project(tmp_path, HARM)
    project.write("reports", "mine")
    done = project.command(*RUN)
    assert (done.returncode, project.take_calls()) == (2, []) and "--html" in done.stderr
    project.run()
    project.take_calls()
    assert (project.command("propose").returncode, project.take_calls()) == (2, [])


@FULL
@pytest.mark.parametrize(("body", "code"), [(HARM, 1), ("return RIGHT", 3)])
def test_a_report_that_cannot_be_written_is_neither_harm_nor_a_pass(tmp_path, body, code):
    done = Project(tmp_path, body).command(*RUN, "--html", "/dev/full", "--json", "out.json")
    assert done.returncode == code and "memtrial report" in done.stderr and (tmp_path / "out.json").exists()


@FULL
def test_a_full_or_closed_stream_is_neither_harm_nor_a_pass(tmp_path):
    Project(tmp_path, HARM)
    assert shell(tmp_path, "2>/dev/full", "run").returncode == 3
    assert shell(tmp_path, ">/dev/full", "--help").returncode == 3
    assert shell(tmp_path, ">/dev/full 2>&1", *RUN).returncode == 3
    assert shell(tmp_path, "<&- >&- 2>&-", *RUN).returncode == 1


def test_an_error_handler_that_fails_exits_3(tmp_path):
    broken = """
import memtrial.api, traceback
def no_memory(*arguments): raise MemoryError
memtrial.api.Project.open, traceback.format_exception = lambda *arguments, **options: 1 / 0, no_memory"""
    done = python(tmp_path, broken, "report")
    assert (done.returncode, done.stderr) == (3, "memtrial failed, and could not say why.\n")


@pytest.mark.parametrize("stop", [signal.SIGHUP, signal.SIGINT])
def test_a_signal_leaves_no_command_agent_running(tmp_path, stop):
    Project(tmp_path, agent='type = "command"\ncommand = ["sh", "-c", "touch started; exec sleep 100"]')
    with subprocess.Popen(memtrial_command(*RUN), cwd=tmp_path) as process:
        until((tmp_path / "started").exists)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(stop)
        assert process.wait(60) == 3
    until(lambda: all(map(has_ended, children)))


def test_under_nohup_a_hangup_is_ignored(tmp_path):
    Project(tmp_path, "os.kill(os.getppid(), signal.SIGHUP)\nreturn RIGHT")
    assert python(tmp_path, "import signal; signal.signal(signal.SIGHUP, signal.SIG_IGN)", *RUN).returncode == 0


@pytest.mark.parametrize("platform", [sys.platform, "darwin"])
def test_killing_the_command_ends_its_work(tmp_path, platform):
    script = f"""
import pathlib, sys, time
from memtrial.cli.supervisor import run_and_exit
sys.platform = {platform!r}
run_and_exit(lambda: pathlib.Path("started").touch() or time.sleep(600), supervised=True)"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) as process:
        until((tmp_path / "started").exists)
        (child,) = psutil.Process(process.pid).children()
        process.kill()
    until(lambda: has_ended(child))


def test_an_agent_reads_the_terminal_and_ctrl_c_lets_it_clean_up(tmp_path):
    project = Project(
        tmp_path, "LOG.with_name(input()).touch()\ntime.sleep(600)", tables='[memory]\ndelivery = "agent"'
    )
    hooks = "def setup(version): return version.id\ndef teardown(_): time.sleep(1); LOG.with_name('cleaned').touch()\n"
    project.edit("agent.py", "def decide", f"{hooks}def decide")
    keyboard, terminal = pty.openpty()
    login = "import os, sys; os.login_tty(0); os.execv(sys.executable, sys.argv[1:])"
    command = [sys.executable, "-c", login, *memtrial_command(*RUN, "--concurrency", 1)]
    with subprocess.Popen(command, cwd=tmp_path, stdin=terminal, env=os.environ | {"TERM": "dumb"}) as process:
        try:
            os.write(keyboard, b"typed\n")
            until((tmp_path / "typed").exists)
            os.write(keyboard, b"\x03")
            assert process.wait(60) == 3 and (tmp_path / "cleaned").exists()
        finally:
            process.kill()
            os.close(keyboard)
            os.close(terminal)
