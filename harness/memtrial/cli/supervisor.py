"""Ending the process, and with memtrial's own exit code, whatever a user's code does inside it.

An agent can call `os._exit(0)`, or crash in C. So the command runs in a child process, which tells its parent the exit
code. The parent believes nothing else.
"""

import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from memtrial.cli.options import UNDECIDED
from memtrial.cli.output import flush_streams, say

STOP_SIGNALS = [stop for stop in signal.Signals if stop.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_SAME_SIGNAL_SECONDS = 0.5
_EXIT_SECONDS = 3
"""For the threads and `atexit` functions that a user's code leaves behind."""
_OBJECTS_A_COLLECTION = 2000
"""As in Python 3.13. At the older 700, a trial stops for full collections that find nothing."""
_PR_SET_PDEATHSIG = 1
_exit_now = os._exit


def on_stop_signals(handle: Callable[[int], object]) -> None:
    """Ctrl-C reaches the child twice, from the terminal and from the parent, and counts once."""
    last = -_SAME_SIGNAL_SECONDS

    def once(number: int, frame: object) -> None:
        nonlocal last
        if time.monotonic() - last >= _SAME_SIGNAL_SECONDS:
            last = time.monotonic()
            handle(number)

    for stop in STOP_SIGNALS:
        if stop == signal.SIGTERM or signal.getsignal(stop) != signal.SIG_IGN:  # as under nohup
            signal.signal(stop, once)


def run_and_exit(command: Callable[[], int], *, supervised: bool) -> NoReturn:
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    if supervised and hasattr(os, "fork"):
        tell_parent = _fork()
        code = _run(command)
        tell_parent(code)
    else:
        with guard_exits(execs=supervised):
            code = _run(command)
    gc.freeze()  # spares a last collection
    if any(thread.name.startswith("memtrial-abandoned") for thread in threading.enumerate()):
        _leave(code)  # an agent that never returned has had its time
    with suppress(RuntimeError):  # no thread is to be had
        deadline = threading.Timer(_EXIT_SECONDS, _leave, [code])
        deadline.daemon = True
        deadline.start()
    sys.exit(code)


@contextmanager
def guard_exits(before: Callable[[], object] = lambda: None, *, execs: bool = True) -> Iterator[None]:
    """Where there is no parent to see it, as on Windows and in pytest. Only Python's own calls can be caught so."""
    process = os.getpid()
    originals = {name: getattr(os, name) for name in (("_exit", "execv", "execve") if execs else ("_exit",))}

    def guarded(name: str) -> Callable[..., object]:
        def call(*arguments: object) -> object:
            if os.getpid() != process:  # a worker of multiprocessing ends this way
                return originals[name](*arguments)
            try:
                before()
                _say_ended(f"called os.{name}")
            finally:
                _exit_now(UNDECIDED)

        return call

    vars(os).update({name: guarded(name) for name in originals})
    try:
        yield
    finally:
        vars(os).update(originals)


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Modules last as long as the process, so the garbage collector need not look at them, now or later."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _run(command: Callable[[], int]) -> int:
    def interrupt(number: int) -> None:
        raise KeyboardInterrupt  # a cancelled CI job or a closed terminal cleans up as after Ctrl-C

    try:
        on_stop_signals(interrupt)
        code = command()
        on_stop_signals(lambda number: None)
        flush_streams()
    except BaseException:
        return UNDECIDED
    return code


def _leave(code: int) -> NoReturn:
    try:
        if multiprocessing := sys.modules.get("multiprocessing"):
            for child in multiprocessing.active_children():
                child.kill()
    finally:
        _exit_now(code)


def _fork() -> Callable[[int], object]:
    """Returns only in the child, with the function that tells the parent the exit code."""
    hear, tell = os.pipe()  # both close on exec
    parent = os.getpid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it is ignored, a child cannot be waited for
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    if child := os.fork():
        try:
            os.close(tell)
            for stop in STOP_SIGNALS:
                signal.signal(stop, lambda number, frame: _send(child, number))
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            _exit_now(_wait_for(child, hear))
        finally:
            _exit_now(UNDECIDED)
    os.close(hear)
    _die_with(parent)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    pipe = os.fdopen(tell, "wb", buffering=0)
    os.register_at_fork(after_in_child=pipe.close)  # or the parent would wait for an agent's own children
    return lambda code: pipe.write(bytes([code]))


def _die_with(parent: int) -> None:
    """So that `kill -9` of the command ends its work."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.05)
        _exit_now(UNDECIDED)

    if sys.platform == "linux":  # the kernel does it at once, even while C code holds the interpreter
        import ctypes

        if ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL)) == 0 and os.getppid() == parent:
            return
    threading.Thread(target=watch, name="memtrial-parent", daemon=True).start()


def _wait_for(child: int, pipe: int) -> int:
    told = os.read(pipe, 1)  # nothing, if the child has ended or become another program
    overdue = False

    def kill(number: int, frame: object) -> None:
        nonlocal overdue
        overdue = True
        _send(child, signal.SIGKILL)

    signal.signal(signal.SIGALRM, kill)
    signal.alarm(_EXIT_SECONDS + 1 if told else 1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    signal.alarm(0)
    if told:
        return told[0]
    if overdue:
        _say_ended("replaced the process with another program")
    elif code >= 0:
        _say_ended(f"ended the process with exit code {code}")
    elif -code in (signal.SIGKILL, *STOP_SIGNALS):  # sent from outside, so the caller sees the same signal
        for stop in STOP_SIGNALS:
            signal.signal(stop, signal.SIG_DFL)
        signal.raise_signal(-code)
    else:
        _say_ended(f"crashed the process ({signal.strsignal(-code)})")
    return UNDECIDED


def _send(child: int, number: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(child, number)


def _say_ended(how: str) -> None:
    if os.isatty(2):
        os.write(2, b"\x1b[?25h\n")  # the progress bar has hidden the cursor
    say(
        f"Error: memtrial did not finish, because code that it loaded {how}. What it had finished is stored. Look for "
        'os._exit, os.exec or native code in your agent, hooks or handlers. An agent of type = "command" has a process '
        "of its own.",
        err=True,
    )
