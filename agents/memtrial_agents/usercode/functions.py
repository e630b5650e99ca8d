"""Loading a user's Python functions, and calling them where they cannot hold up the trial."""

import inspect
import traceback
from collections.abc import Callable, Sequence
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from memtrial_agents.usercode.agent_loop import AgentLoop
from memtrial_agents.usercode.modules import UserModules
from memtrial_agents.usercode.surroundings import surroundings
from memtrial_agents.usercode.threads import DaemonThreads
from memtrial_memory import InputError
from memtrial_memory.internal import did_you_mean


class UserCode:
    """Closing it unloads the user's modules, so that a notebook's next trial runs them as they are then."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self.modules = UserModules(self._folder)
        self._threads = DaemonThreads()
        self._loop = AgentLoop()

    @property
    def working_folder(self) -> Path:
        """Where the code is loaded and called: its own folder, unless it has moved."""
        return surroundings.folder(self._folder)

    def load(self, target: str, arguments: Sequence[str] = ()) -> Callable[..., Any]:
        """`arguments` says what it is given, if that is more than one thing."""
        location, _, name = target.rpartition(":")
        module = self._module(location)
        try:
            function: Callable[..., Any] = attrgetter(name)(module)
        except AttributeError:
            names = [candidate for candidate, value in vars(module).items() if callable(value)]
            raise InputError(f'{location} has no function "{name}".{did_you_mean(name, names)}') from None
        if not callable(function) or not _takes(function, len(arguments) or 1):
            raise InputError(f"{target} must be a function that takes {' and '.join(arguments) or 'one argument'}.")
        return function

    def sibling(self, target: str, name: str) -> Callable[..., Any] | None:
        """The function of this name in the target's module, if there is one."""
        location = target.rpartition(":")[0]
        return self.load(f"{location}:{name}") if hasattr(self._module(location), name) else None

    async def call(self, function: Callable[..., Any], argument: object) -> Any:
        """Call a sync or async function. Cancelling this abandons the call."""
        with surroundings.of(self._folder):
            try:
                return await self._call(function, argument)
            except FileNotFoundError as missing:
                if not surroundings.go_home_for(missing):
                    raise
            return await self._call(function, argument)

    async def _call(self, function: Callable[..., Any], argument: object) -> Any:
        if inspect.iscoroutinefunction(function):
            return await self._loop.run(lambda: function(argument))
        result = await self._threads.run(lambda: function(argument))
        return await self._loop.run(lambda: result) if inspect.isawaitable(result) else result

    def close(self) -> None:
        self._threads.close()
        self._loop.close()
        self.modules.close()
        surroundings.forget(self._folder)

    def _module(self, location: str) -> ModuleType:
        path = self._folder / location
        if location.endswith(".py") and not path.is_file():
            raise InputError(f"{path} does not exist. A target's path starts from the suite file's folder.")
        try:
            return self._import(location)
        except (Exception, SystemExit) as error:
            hint = '\nName a file in a package as "package.module:function".' if "relative import" in str(error) else ""
            raise InputError(f"Cannot load {location}: {describe_exception(error)}{hint}") from None

    def _import(self, location: str) -> ModuleType:
        with surroundings.of(self._folder):
            try:
                return self.modules.load(location)
            except FileNotFoundError as missing:
                if not surroundings.go_home_for(missing):
                    raise
            return self.modules.load(location)


def describe_exception(error: BaseException) -> str:
    """The exception, and the last places in the user's code that it passed through."""
    ours = str(Path(__file__).parents[1])
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((ours, "<")) and "asyncio" not in Path(frame.filename).parts
    ]
    places = "".join(f"\n  {Path(frame.filename).name}, line {frame.lineno}, in {frame.name}" for frame in frames[-3:])
    return f"{type(error).__name__}: {error}{places}"


def _takes(function: Callable[..., Any], arguments: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * arguments)
    except TypeError:
        return False
    except ValueError:  # a built-in with no signature
        pass
    return True
