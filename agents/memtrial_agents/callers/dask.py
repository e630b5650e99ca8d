"""Sending an agent's calls to a Dask cluster. Scheduling and storing stay with whoever calls."""

import asyncio
import logging
import time
import uuid
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from typing import Any

from memtrial_agents.callers import dask_worker
from memtrial_agents.callers.agent_types import AgentSpec
from memtrial_agents.callers.caller import ONE_CALL, Script
from memtrial_agents.callers.dask_worker import Call, Missing
from memtrial_agents.core.attempt import Attempt
from memtrial_agents.protocol import Request
from memtrial_agents.usercode.modules import file_digest
from memtrial_agents.usercode.threads import DaemonThreads
from memtrial_memory import InputError, Version
from memtrial_memory.internal import missing_extra

_CONNECT_SECONDS = 10
_WORKER_WAIT_SECONDS = 30
"""For how long a cluster may have no worker."""
_CHECK_SECONDS = 1
_CLOSE_SECONDS = 60


class DaskCaller:
    """Making one loads the agent on every worker, so that a mistake shows before any call.

    Calls are ordinary tasks, which Dask moves when it loses a worker. The agent and the versions are not Dask's data,
    which it would drop and copy as it saw fit: a worker that lacks one says so, and is sent it once.
    """

    def __init__(self, spec: AgentSpec, address: str) -> None:
        self._spec = replace(spec, folder=spec.folder.absolute())
        self._address = address
        self._token = uuid.uuid4().hex
        self._threads = DaemonThreads()
        self._supplies: dict[tuple[str, str, str], asyncio.Future[None]] = {}
        self._watchdog: asyncio.Task[None] | None = None
        self._loss = ""
        self._client = _connect(address)
        try:
            self._check_workers()
            self._load(None)
        except BaseException as error:
            self._release()
            if isinstance(error, OSError):
                raise InputError(f"The Dask cluster at {address} stopped answering: {error}") from None
            raise

    async def attempt(self, request: Request, version: Version, script: Script = ONE_CALL) -> Attempt:
        started = time.perf_counter()
        self._watchdog = self._watchdog or asyncio.create_task(self._watch())
        call = replace(Call.of(self._token, request, version), script=script)
        try:
            while not self._loss:
                outcome = await self._submit(call)
                if isinstance(outcome, Attempt):
                    return outcome
                await self._supply(outcome, version)
        except InputError as error:  # a worker that joined later is not fit
            return Attempt("refused", time.perf_counter() - started, str(error))
        except Exception as error:  # the agent's own failures come back as Attempts, so this one is the cluster's
            if not self._loss:
                text = f"The Dask cluster lost the run. {type(error).__name__}: {error}"
                return Attempt("unavailable", time.perf_counter() - started, text)
        return Attempt("refused", time.perf_counter() - started, self._loss)

    async def close(self) -> None:
        if self._watchdog:
            self._watchdog.cancel()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._threads.run(self._release), _CLOSE_SECONDS)
        self._threads.close()

    def _check_workers(self) -> None:
        try:
            self._client.wait_for_workers(1, timeout=_WORKER_WAIT_SECONDS)
        except TimeoutError:
            raise InputError(f"The Dask cluster has no worker. Start one with: dask worker {self._address}") from None

        def probe() -> str:  # nested, so that it travels as code to a machine that cannot import it
            try:
                from memtrial_agents.callers.dask_worker import release
            except ImportError as error:
                return f"no memtrial ({error})"
            return release()

        releases = {f"worker {name}": has for name, has in self._client.run(probe, on_error="return").items()}
        wanted = dask_worker.release()
        for machine, has in {**releases, "scheduler": self._client.run_on_scheduler(probe)}.items():
            if has != wanted:
                raise InputError(f"The Dask {machine} has {has}. Install {wanted} on the scheduler and every worker.")

    def _load(self, workers: list[str] | None) -> None:
        if plugin := dask_worker.plugin_digest(kind := self._spec.config.type):
            for worker, has in self._client.run(dask_worker.plugin_digest, kind, workers=workers).items():
                if has != plugin:
                    raise InputError(
                        f'The Dask worker {worker} lacks the agent type "{kind}" as it is here. '
                        "Install the same release of its package on every worker."
                    )
        loaded = self._client.run(dask_worker.load, self._token, self._spec, workers=workers)
        for worker, digests in loaded.items():
            if isinstance(digests, str):
                raise InputError(f"On the Dask worker {worker}: {digests}")
            for name, digest in digests.items():
                if file_digest(self._spec.folder / name) != digest:
                    raise InputError(
                        f"Agent {self._spec.name}: {name} on the Dask worker {worker} differs from the one here, so "
                        "the trial would test another agent. Give every worker the suite's folder as it is now."
                    )

    async def _submit(self, call: Call) -> Attempt | Missing:
        task = self._client.submit(dask_worker.attempt, call, key=f"memtrial-{uuid.uuid4().hex}")
        try:
            outcome: Attempt | Missing = await self._threads.run(task.result)
        finally:
            task.release()
        return outcome

    async def _supply(self, missing: Missing, version: Version) -> None:
        """Many calls can find the same thing missing at once. They share one delivery."""

        def send() -> None:
            self._load([missing.worker])  # every time, so that a worker with other files never gets a version to run
            if missing.loading:
                self._client.run(dask_worker.keep, self._token, version, workers=[missing.worker])

        key = (missing.worker, missing.loading, version.id if missing.loading else "")
        if key not in self._supplies:
            self._supplies[key] = asyncio.ensure_future(self._threads.run(send))
        supply = self._supplies[key]
        try:
            await asyncio.shield(supply)
        except InputError:
            raise
        except Exception:
            self._supplies.pop(key, None)
            raise
        if not missing.loading and self._supplies.get(key) is supply:
            del self._supplies[key]  # a worker unloads an agent that has long been idle, and may ask again

    async def _watch(self) -> None:
        """Dask would keep a task for ever in a cluster that has lost its last worker."""
        last_seen = time.monotonic()
        while time.monotonic() - last_seen < _WORKER_WAIT_SECONDS and self._client.status != "closed":
            await asyncio.sleep(_CHECK_SECONDS)
            with suppress(Exception):
                if await asyncio.wait_for(self._threads.run(self._client.nthreads), _CONNECT_SECONDS):
                    last_seen = time.monotonic()
        self._loss = f"The Dask cluster at {self._address} is gone, or has no worker left."
        await self._threads.run(self._release)  # which ends the calls that are waiting

    def _release(self) -> None:
        with suppress(Exception):  # a lost cluster has nothing left to unload
            if not self._loss:
                self._client.run(dask_worker.unload, self._token, on_error="ignore")
        with suppress(Exception):
            self._client.close()


def _connect(address: str) -> Any:
    try:
        distributed = import_module("distributed")
    except ImportError:
        raise missing_extra("--dask", "dask") from None
    if not address.strip():  # Dask would start a cluster of its own
        raise InputError("--dask needs a scheduler's address, such as tcp://127.0.0.1:8786.")
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # its tracebacks repeat what an Attempt says
    try:
        return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False, name="memtrial")
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address}: {error}. Give the address that `dask scheduler` prints."
        ) from None
