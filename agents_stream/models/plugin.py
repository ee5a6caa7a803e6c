"""Base classes for provider plugins, and the adapter that puts one under the retry layer."""

import asyncio
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Hashable
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Self, TypeAlias, get_args

from pydantic import SecretStr, ValidationError, ValidationInfo, WrapValidator, model_validator
from pydantic import ValidatorFunctionWrapHandler as Handler

from agents_stream.core.errors import Fault, ModelError
from agents_stream.core.jsonio import Json
from agents_stream.core.plugins import Plugin, cause_of, expect, is_cancellation
from agents_stream.core.registry import PluginKind, Registry
from agents_stream.core.resources import Resources
from agents_stream.core.secrets import secrets
from agents_stream.core.wording import closest
from agents_stream.models.chat import Call, Message, Reply, Request
from agents_stream.models.finish import Finish
from agents_stream.models.settings import BUILT_IN_PROVIDERS, ModelSettings

Completer: TypeAlias = Callable[[Request], Awaitable[Reply]]
"""Makes one attempt at a call, with no retries. Raises ModelError."""

# The retry layer has no rule for these faults, and would repeat the call without end.
_AS_MODEL_FAULT = {
    Fault.UNAVAILABLE: Fault.SERVER,
    Fault.BROKE_OFF: Fault.SERVER,
    Fault.MALFORMED: Fault.REJECTED,
}


class ModelProvider(ModelSettings):
    """An entry under `models` whose `provider` is a plugin. Its own keys join the usual ones."""

    provider: str  # type: ignore[assignment]

    @model_validator(mode="after")
    def _signs_in_itself(self) -> Self:
        if self.auth == "entra":
            raise ValueError("`auth: entra` is only for the built-in providers. Remove it")
        return self

    @property
    def identity(self) -> Hashable:
        own = [value for key, value in self if key not in ModelSettings.model_fields]
        return super().identity, *(v if isinstance(v, SecretStr) else repr(v) for v in own)

    @abstractmethod
    async def open(self, resources: Resources) -> Completer:
        """Get ready for calls. What is entered into `resources` is closed with the model."""


class PlainProvider(ModelProvider):
    """A provider that needs no preparation."""

    async def open(self, resources: Resources) -> Completer:
        return self.complete

    @abstractmethod
    async def complete(self, request: Request) -> Reply:
        """Make one attempt, with no retries. Raises ModelError."""


class PluginAdapter:
    """Gives a provider plugin the interface that `Model` calls."""

    _complete: Completer

    def __init__(self, settings: ModelProvider, folder: Path) -> None:
        self._settings = settings
        self._resources = Resources(folder)

    async def open(self) -> None:
        self._complete = await self._settings.open(self._resources)

    async def complete(self, request: Request) -> Reply:
        return await self._complete(request)

    async def aclose(self) -> None:
        await self._resources.aclose()


async def _guard(plugin: Plugin, model: ModelProvider, opening: Awaitable[Completer]) -> Completer:
    attempt = await plugin.open(opening)

    async def complete(request: Request) -> Reply:
        try:
            async with asyncio.timeout(model.timeout):
                reply = expect(await attempt(request), Reply, "a Reply")
            expect(expect(reply.message, Message, "a Message").text, str, "text")
            if reply.finish not in get_args(Finish):
                raise ValueError(f"its `finish` is {reply.finish!r}, not one of {get_args(Finish)}")
            # Copies, since the caller changes both and a plugin may return one Reply many times.
            calls = [deepcopy(expect(each, Call, "a Call")) for each in reply.message.calls]
            message = replace(
                reply.message, calls=calls, author=reply.message.author or model.model
            )
            usage = reply.usage.model_copy(update={"model_calls": reply.usage.model_calls or 1})
            return replace(reply, message=message, usage=usage)
        except ModelError as error:
            fault = _AS_MODEL_FAULT.get(error.fault, error.fault)
            raise ModelError(fault, secrets.hide(str(error)), error.retry_after) from error
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if is_cancellation(error):
                raise
            if meant := _network_fault(error):
                raise ModelError(meant, f"{plugin} got no answer ({cause_of(error)})") from error
            raise ModelError(Fault.REJECTED, plugin.report(error).rstrip(".")) from error

    return complete


def _network_fault(error: BaseException) -> Fault | None:
    """What an uncaught network error means, so that an outage pauses calls and fails no run."""
    import httpx

    if isinstance(error, ConnectionRefusedError | httpx.ConnectError | httpx.ConnectTimeout):
        return Fault.UNREACHABLE
    if isinstance(error, TimeoutError | httpx.TimeoutException):
        return Fault.TIMEOUT
    is_broken_off = isinstance(
        error, ConnectionError | httpx.NetworkError | httpx.RemoteProtocolError
    )
    return Fault.SERVER if is_broken_off else None


PROVIDERS: Registry[ModelSettings] = Registry(
    "provider",
    dict.fromkeys(BUILT_IN_PROVIDERS, ModelSettings),
    PluginKind("provider", (ModelProvider,), _guard),
    key="provider",
)


def _read_model(given: Json, read_built_in: Handler, info: ValidationInfo) -> Json:
    if not (isinstance(given, dict) and isinstance(given.get("provider"), str)):
        return read_built_in(given)
    name = given["provider"]
    # A mistyped built-in is left to the built-in's class, which reports the other keys' faults too.
    if name not in PROVIDERS.built_in and closest(name, PROVIDERS.names()) in PROVIDERS.built_in:
        return read_built_in(given)
    try:
        kind = PROVIDERS.choose(given)
    except ValueError as error:
        raise ValidationError.from_exception_data(
            "model",
            [{"type": "value_error", "loc": ("provider",), "input": name, "ctx": {"error": error}}],
        ) from None
    return kind.model_validate(given, context=info.context)


AnyModel: TypeAlias = Annotated[ModelSettings, WrapValidator(_read_model)]
