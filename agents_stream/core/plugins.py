"""Finds and loads plugins: the classes that installed packages name in their entry points.

Entry points are read only when a name is not a built-in's, and a plugin is imported only when
something names it. docs/plugins.md is the manual for their authors.
"""

import asyncio
import inspect
import sys
import traceback
from collections.abc import Awaitable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from agents_stream.core.errors import RunError, SetupError
from agents_stream.core.jsonio import Json, decode, encode, well_formed
from agents_stream.core.log import log
from agents_stream.core.secrets import secrets
from agents_stream.core.wording import clip, describe

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

Base = TypeVar("Base")


class PluginError(SetupError, ValueError):
    """A plugin can't be used. It is a ValueError so that validation reports it with its line."""


@dataclass(frozen=True)
class Plugin:
    """One entry point of an installed distribution."""

    kind: str
    """`node`, `tool`, `check`, `provider`, `evaluator` or `format`."""
    name: str
    distribution: str
    version: str
    target: str
    """Its class, as `module:name`."""
    entry_point: "EntryPoint" = field(compare=False, repr=False)

    def __str__(self) -> str:
        return f"the {self.kind} plugin '{self.name}' of {self.distribution} {self.version}"

    def load(self, *bases: type[Base]) -> type[Base]:
        """Import its class. Raises PluginError unless it is a complete subclass of a base."""
        with self.loading(f"can't be imported from '{self.target}'"):
            found = self.entry_point.load()
        if not (inspect.isclass(found) and issubclass(found, bases)):
            wanted = " or ".join(base.__name__ for base in bases)
            raise self.error(
                f"names '{self.target}', which is not a subclass of {wanted}",
                "Derive it from that class of agents_stream.plugins, or correct the entry point",
            )
        if missing := sorted(getattr(found, "__abstractmethods__", ())):
            names = " and ".join(f"`{name}`" for name in missing)
            raise self.error(f"does not implement {names}", f"Add that to '{self.target}'")
        return found

    def error(self, problem: str, fix: str) -> PluginError:
        return PluginError(f"{self} {problem}. {fix}")

    def clash(self, detail: str = "") -> PluginError:
        """The error for a plugin that has a built-in's name. The built-in keeps the name."""
        return self.error(
            f"has the name of a built-in, which is used instead{detail}",
            f"To use the plugin, rename its entry point in {self.distribution}",
        )

    @contextmanager
    def loading(self, problem: str) -> Iterator[None]:
        """Turn whatever the plugin's code raises in this block into a PluginError."""
        try:
            yield
        except (Exception, SystemExit) as error:
            raise self.load_error(problem, error) from error

    def load_error(self, problem: str, error: BaseException) -> PluginError:
        own = self.target.partition(":")[0].partition(".")[0]
        lacking = (error.name or own) if isinstance(error, ModuleNotFoundError) else own
        if lacking.partition(".")[0] == own:
            fix = f"Fix or upgrade {self.distribution}"
        else:
            fix = f"Install the package that provides '{lacking}'"
        return self.error(f"{problem} ({cause_of(error)})", fix)

    async def open(self, opening: Awaitable[Base]) -> Base:
        """Await the plugin's `open`. Raises SetupError, which names the plugin."""
        try:
            return await opening
        except SetupError as error:
            raise SetupError(self.sentence(f"failed to open: {error}")) from error
        except (Exception, SystemExit) as error:
            fix = f"Check its settings, or fix or upgrade {self.distribution}"
            message = self.sentence(f"failed to open ({cause_of(error)}). {fix}.")
            raise SetupError(message) from error

    @contextmanager
    def running(self) -> Iterator[None]:
        """Turn an unexpected exception in this block into a RunError, which fails only one run."""
        try:
            yield
        except RunError:
            raise
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if is_cancellation(error):
                raise
            raise RunError("plugin_error", self.report(error)) from error

    def report(self, error: BaseException) -> str:
        """Log where the plugin's code failed, and return the message for its run."""
        # The exception's text is not logged: it may quote data that only the run's redactor knows.
        frames = "".join(traceback.format_tb(error.__traceback__))
        log.error("a plugin raised", plugin=self.name, package=self.distribution, frames=frames)
        fix = f"Report it to the authors of {self.distribution}"
        return self.sentence(f"failed ({cause_of(error)}). {fix}.")

    def sentence(self, predicate: str) -> str:
        """A message that starts with the plugin's kind, name and distribution."""
        return f"T{str(self)[1:]} {predicate}"


def cause_of(error: BaseException) -> str:
    """An exception's type and text, on one short line and without credentials."""
    return clip(" ".join(secrets.hide(well_formed(describe(error))).split()), 500)


def is_cancellation(error: BaseException) -> bool:
    """Whether this task is being cancelled, as opposed to a task that a plugin awaited."""
    task = asyncio.current_task()
    return isinstance(error, asyncio.CancelledError) and bool(task and task.cancelling())


def expect(value: object, kind: type[Base], what: str) -> Base:
    """Return what a plugin's code gave, or raise TypeError if it is not of this class."""
    if not isinstance(value, kind):
        raise TypeError(f"it returned {type(value).__name__}, not {what}")
    return value


def as_json(value: object) -> Json:
    """A plugin's value as a later step would read it from Kafka. Raises TypeError."""
    try:
        return decode(encode(value))
    except ValueError as error:
        raise TypeError(f"it gave a value that is not JSON: {error}") from None


def installed(*kinds: str) -> Mapping[str, list[Plugin]]:
    """The plugins of these kinds, by name. None of them is imported."""
    return _installed(kinds, tuple(sys.path))


@cache
def _installed(kinds: tuple[str, ...], _search_path: tuple[str, ...]) -> dict[str, list[Plugin]]:
    from importlib.metadata import entry_points

    found: dict[str, list[Plugin]] = {}
    for kind in kinds:
        for entry in entry_points(group=f"agents_stream.{kind}s"):
            assert entry.dist
            plugin = Plugin(
                kind, entry.name, entry.dist.name, entry.dist.version, entry.value, entry
            )
            found.setdefault(entry.name, []).append(plugin)
    return dict(sorted(found.items()))


def find(name: str, *kinds: str) -> Plugin | None:
    """The plugin with this name, if there is one. Raises PluginError if there are several."""
    if name not in installed(*kinds):
        return None
    first, *others = sorted(installed(*kinds)[name], key=str)
    if others:
        raise first.error(
            f"has the same name as {' and '.join(map(str, others))}",
            "Uninstall one of them, or rename its entry point",
        )
    return first


def plugin_of(component: object) -> Plugin | None:
    """The plugin that a class or an instance was loaded from. None for a built-in."""
    return getattr(component, "__plugin__", None)
