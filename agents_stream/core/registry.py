"""Turns a type's name in a flow file or data set into its class, built in or from a plugin."""

from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, cast

from pydantic import SecretStr, ValidatorFunctionWrapHandler, model_validator

from agents_stream.core.component import Chosen, Component, type_name
from agents_stream.core.jsonio import Json
from agents_stream.core.plugins import Plugin, find, installed
from agents_stream.core.secrets import secrets
from agents_stream.core.wording import closest, suggest


@dataclass(frozen=True)
class PluginKind:
    """What the plugins of one entry-point group must be, and how their code is guarded."""

    name: str
    bases: tuple[type[Component], ...]
    guard: Callable[[Plugin, Any, Awaitable[Any]], Awaitable[Any]]
    """Given the plugin, the component and the pending call of its `method`, it awaits the call,
    checks the result, and makes every failure name the plugin."""
    method: str = "open"
    hooks: tuple[str, ...] = ()
    """Methods that the loader calls. They are tried during validation, where a fault has a line."""
    reserved_keys: tuple[str, ...] = ()
    """Keys that stand beside the plugin's own in a file, so that it can't declare them."""
    fixed_keys: tuple[str, ...] = ()
    """Keys of the base class whose type a plugin can't change."""


class Registry(Generic[Chosen]):
    """The types that one key of a file can name: the built-in ones, and the installed plugins."""

    def __init__(
        self, noun: str, built_in: Mapping[str, type[Chosen]], *kinds: PluginKind, key: str = "type"
    ) -> None:
        self.built_in = built_in
        self.key = key
        self._noun = noun
        self._kinds = {kind.name: kind for kind in kinds}

    def plugins(self) -> Mapping[str, list[Plugin]]:
        return installed(*self._kinds)

    def names(self) -> list[str]:
        return list({**self.built_in, **self.plugins()})

    def choose(self, given: Json, shared_keys: Collection[str] = ()) -> type[Chosen]:
        """The class that a mapping names. Raises ValueError.

        `shared_keys` may be in the mapping though the class doesn't declare them.
        """
        name = type_name(given, self._noun, self.key, self.names)
        if name not in self.built_in:
            return self.load(name)
        kind = self.built_in[name]
        # Keys that don't suit the built-in suggest that a plugin of the same name was meant.
        if (misfit := _misfit(kind, set(given), shared_keys)) and name in self.plugins():
            raise self.plugins()[name][0].clash(f", and {misfit}")
        return kind

    def load(self, name: str) -> type[Chosen]:
        """The class of the plugin with this name. Raises ValueError."""
        if not (plugin := find(name, *self._kinds)):
            fix = suggest(name, self.names())
            if not closest(name, self.names()):
                fix += " If it is a plugin's, install that package."
            what = self.key if self.key == self._noun else f"{self._noun} {self.key}"
            raise ValueError(f"unknown {what} '{name}'. {fix}")
        if name in self.built_in:
            raise plugin.clash()
        return cast(type[Chosen], _load(plugin, self._kinds[plugin.kind]))


def _misfit(kind: type[Component], keys: set[str], shared: Collection[str]) -> str | None:
    if unknown := keys - {*kind.known_keys(), *shared}:
        return f"has no key '{min(map(str, unknown))}'"
    required = {f.alias or name for name, f in kind.model_fields.items() if f.is_required()}
    return f"needs the key '{min(required - keys)}'" if required - keys else None


@cache
def _load(plugin: Plugin, kind: PluginKind) -> type[Component]:
    """A subclass of the plugin's class that guards its code, so that no caller has to."""
    declared = plugin.load(*kind.bases)
    own, base = declared.model_fields, kind.bases[0].model_fields
    taken = [key for key in declared.known_keys() if key in kind.reserved_keys]
    taken += [key for key in kind.fixed_keys if own[key].annotation != base[key].annotation]
    if taken:
        raise plugin.error(
            f"declares the key '{taken[0]}', which agents-stream reads itself", "Rename that key"
        )

    inherited = {name for base in kind.bases for name in base.model_fields}

    async def guarded(self: Component, *arguments: Any) -> Any:
        async def call() -> Any:
            return await getattr(declared, kind.method)(self, *arguments)

        return await kind.guard(plugin, self, call())

    def validate(_: type, given: Json, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            component = handler(given)
        except ValueError:
            raise
        except (Exception, SystemExit) as error:
            raise plugin.load_error("failed while checking its keys", error) from error
        _note_secrets([value for key, value in component if key not in inherited])
        for hook in kind.hooks:
            with plugin.loading(f"failed in `{hook}`"):
                if isinstance(result := getattr(component, hook)(), Iterator):
                    list(result)
        return component

    validator: Any = classmethod(validate)
    namespace = {
        "__module__": declared.__module__,
        "__doc__": declared.__doc__,
        "__plugin__": plugin,
        "_validate_plugin": model_validator(mode="wrap")(validator),
        kind.method: guarded,
    }
    with plugin.loading("declares keys that can't be validated"):
        declared.model_rebuild()
        subclass: type[Component] = type(declared.__name__, (declared,), namespace)
        subclass.model_rebuild()
    return subclass


def _note_secrets(value: object) -> None:
    """Have every SecretStr among a plugin's settings hidden in traces, logs and errors."""
    if isinstance(value, SecretStr):
        secrets.add(value.get_secret_value())
    elif isinstance(value, Component):
        _note_secrets([item for _, item in value])
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            _note_secrets(item)
