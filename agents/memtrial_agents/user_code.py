"""Loading a user's Python functions, and calling them where they cannot hold up the trial."""

import importlib
import inspect
import sys
import traceback
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from memtrial_agents.threads import AgentLoop, DaemonThreads
from memtrial_memory import InputError
from memtrial_memory.errors import did_you_mean
from memtrial_memory.hashing import content_hash


class UserCode:
    """Closing it unloads the user's modules, so that a notebook's next trial runs them as they are then."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._added_paths: list[str] = []
        self._modules_before = set(sys.modules)
        self._threads = DaemonThreads()
        self._loop = AgentLoop()

    def load(self, target: str) -> Callable[..., Any]:
        location, _, name = target.rpartition(":")
        module = self._module(location)
        try:
            function = reduce(getattr, name.split("."), module)
        except AttributeError:
            names = [candidate for candidate, value in vars(module).items() if callable(value)]
            raise InputError(f'{location} has no function "{name}".{did_you_mean(name, names)}') from None
        if not callable(function) or not _takes_one_argument(function):
            raise InputError(f"{target} must be a function that takes one argument.")
        return function

    def sibling(self, target: str, name: str) -> Callable[..., Any] | None:
        """The function of this name in the target's module, if there is one."""
        location = target.rpartition(":")[0]
        return self.load(f"{location}:{name}") if hasattr(self._module(location), name) else None

    async def call(self, function: Callable[..., Any], argument: object) -> Any:
        """Call a sync or async function. Cancelling this abandons the call."""
        if inspect.iscoroutinefunction(function):
            return await self._loop.run(lambda: function(argument))
        result = await self._threads.run(lambda: function(argument))
        return await self._loop.run(lambda: result) if inspect.isawaitable(result) else result

    def close(self) -> None:
        self._threads.close()
        self._loop.close()
        for name in set(sys.modules) - self._modules_before:
            if self._is_users(name):
                del sys.modules[name]
        for path in self._added_paths:
            if path in sys.path:
                sys.path.remove(path)

    def _module(self, location: str) -> ModuleType:
        path = self._folder / location
        if location.endswith(".py") and not path.is_file():
            raise InputError(f"{path} does not exist. A target's path starts from the suite file's folder.")
        self._search(self._folder)
        try:
            return self._module_from_file(path) if location.endswith(".py") else importlib.import_module(location)
        except (Exception, SystemExit) as error:
            raise InputError(f"Cannot load {location}: {describe_exception(error)}") from None

    def _module_from_file(self, path: Path) -> ModuleType:
        self._search(path.parent)
        name = f"_agent_{content_hash(str(path.resolve()))[:8]}"
        if name not in sys.modules:
            module = sys.modules[name] = ModuleType(name)
            module.__file__ = str(path)
            try:
                # From the source, because cached bytecode can miss an edit made within the same second.
                exec(compile(path.read_bytes(), path, "exec"), vars(module))
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]

    def _search(self, folder: Path) -> None:
        if str(folder) not in self._added_paths:
            self._added_paths.append(str(folder))
            sys.path.insert(0, str(folder))
            importlib.invalidate_caches()

    def _is_users(self, name: str) -> bool:
        """Whether the module was found through one of the folders that were added to the path."""
        package = name.partition(".")[0]
        file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__") or ""
        homes = (str(Path(folder, package)) for folder in self._added_paths)
        return bool(self._added_paths) and (name.startswith("_agent_") or file.startswith(tuple(homes)))


def describe_exception(error: BaseException) -> str:
    """The exception, and the last places in the user's code that it passed through."""
    ours = str(Path(__file__).parent)
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((ours, "<")) and "asyncio" not in Path(frame.filename).parts
    ]
    places = "".join(f"\n  {Path(frame.filename).name}, line {frame.lineno}, in {frame.name}" for frame in frames[-3:])
    return f"{type(error).__name__}: {error}{places}"


def _takes_one_argument(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        return False
    except ValueError:  # a built-in with no signature
        pass
    return True
