"""One entry under `models:`."""

import math
from collections.abc import Hashable
from typing import Annotated, Literal, Self, TypeAlias, get_args

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    field_validator,
    model_validator,
)

from agents_stream.core.component import Component, Duration, Name
from agents_stream.core.jsonio import Json
from agents_stream.core.secrets import secrets
from agents_stream.core.urls import check_url
from agents_stream.steps.context import Usage

LOCAL_MAX_TOKENS = 512
_BuiltInProvider: TypeAlias = Literal["openai", "anthropic", "local"]
BUILT_IN_PROVIDERS: tuple[str, ...] = get_args(_BuiltInProvider)


class Price(Component):
    """The price of a million tokens, in any one currency."""

    input: NonNegativeFloat
    """The price of prompt tokens."""
    output: NonNegativeFloat
    """The price of reply tokens."""
    cached: NonNegativeFloat | None = None
    """The price of prompt tokens read from the provider's cache. By default, that of `input`."""

    def of(self, usage: Usage) -> float:
        """The cost of this usage."""
        cached = usage.cached_tokens * (self.input if self.cached is None else self.cached)
        fresh = (usage.input_tokens - usage.cached_tokens) * self.input
        return (fresh + cached + usage.output_tokens * self.output) / 1_000_000


class ModelSettings(Component):
    """A model that agents can name. Its limits hold for each process, unless it has a `quota`."""

    provider: _BuiltInProvider
    """`openai` (any server with one of OpenAI's APIs), `anthropic`, `local` or a plugin's name.
    See [Models](models.md)."""
    model: Annotated[str, Field(min_length=1)]
    """The provider's name for the model. For `local`, a Hugging Face name or a folder."""
    base_url: str = ""
    """Where the API is, such as `http://localhost:11434/v1`. Empty means the provider's own."""
    api_key: SecretStr = SecretStr("")
    """Write it as `${VAR}`."""
    auth: Literal["api_key", "entra"] = "api_key"
    """`entra` signs in to Azure as the environment's own identity. It needs the `azure` extra."""
    entra_scope: str = "https://cognitiveservices.azure.com/.default"
    """The OAuth scope of the tokens that `auth: entra` requests. Azure's national clouds have
    their own."""
    api: Literal["auto", "chat", "responses"] = "auto"
    """For `openai`. `auto` uses chat completions until the server asks for the Responses API."""
    headers: dict[str, SecretStr] = {}
    """HTTP headers that are sent with every request."""
    temperature: Annotated[float, Field(ge=0)] | None = None
    """Left to the provider if not set; 0 for `local`."""
    max_tokens: PositiveInt | None = None
    """The longest reply, reasoning included. If not set: 4,096 for `anthropic`, 512 for `local`."""
    max_input_tokens: PositiveInt = 1_000_000
    """A longer conversation, at 4 characters a token, fails its run instead of being sent."""
    options: dict[str, Json] = {}
    """More fields for the request body, such as `reasoning_effort`. Objects merge with ours."""
    finish_reasons: list[str] = []
    """More finish reasons that mean a whole reply, for a server that has its own."""
    timeout: Duration = 300
    """The longest that one attempt at a call may take."""
    max_silence: Duration = 45
    """A model that answers neither its calls nor a five-word prompt for this long has an outage.
    Its calls stay open. Not for `local`."""
    max_attempts: PositiveInt = 5
    """How often a call may get a 5xx, 403 or timeout while others succeed. Then it fails."""
    max_in_flight: PositiveInt = 256
    """The most calls at once. Throttling lowers it for a while. `local` makes one at a time."""
    requests_per_minute: PositiveFloat | None = None
    """Calls are spaced evenly to stay under this."""
    tokens_per_minute: PositiveFloat | None = None
    """Calls are spaced to keep input and output tokens together under this."""
    quota: Name | None = None
    """All workers, flows and models that give this name share those two limits.
    See [Quotas](models.md#quotas)."""
    fallback: str | None = None
    """Another model, which takes the calls while this one has an outage."""
    price: Price | None = None
    """Gives results and traces a cost, for `--estimate`, `--budget`, `eval` and the monitor."""
    quantization: str | None = "Q8_0"
    """For `local`: how weights are compressed on loading. `null` keeps them as they are."""

    @property
    def concurrency(self) -> int:
        return 1 if self.provider == "local" else self.max_in_flight

    @property
    def rate_limits(self) -> tuple[float | None, float | None]:
        return self.requests_per_minute, self.tokens_per_minute

    @property
    def identity(self) -> Hashable:
        """A value that is equal for entries that reach the same model with the same credentials."""
        headers = frozenset((name.lower(), value) for name, value in self.headers.items())
        login = self.auth, self.api_key, headers
        return self.provider, self.base_url.rstrip("/"), self.model, login

    @field_validator("base_url")
    @classmethod
    def _is_url(cls, url: str) -> str:
        return url and check_url(url.strip())

    @field_validator("api_key")
    @classmethod
    def _fits_a_header(cls, key: SecretStr) -> SecretStr:
        value = key.get_secret_value().strip()
        if not (value.isascii() and value.isprintable()):
            raise ValueError("the key holds a line break or a non-ASCII character. Copy it again")
        return SecretStr(value)

    @model_validator(mode="after")
    def _keys_suit_each_other(self) -> Self:
        if self.api != "auto" and self.provider != "openai":
            raise ValueError(f"`api` is for `provider: openai`, not {self.provider}. Remove it")
        if self.auth == "entra" and self.api_key.get_secret_value():
            raise ValueError("`auth: entra` takes no `api_key`. Remove one of them")
        if self.auth == "entra" and not self.base_url:
            raise ValueError("`auth: entra` needs the `base_url` of your Azure resource")
        if self.quota and not any(math.isfinite(rate or math.inf) for rate in self.rate_limits):
            raise ValueError(
                f"quota '{self.quota}' has no limit to share. "
                "Add `requests_per_minute` or `tokens_per_minute`"
            )
        return self

    @field_validator("quota", mode="before")
    @classmethod
    def _is_a_name(cls, given: object) -> object:
        if not isinstance(given, str | None):
            raise ValueError("expected a name. The limit is `requests_per_minute`, beside it")
        return given

    @model_validator(mode="after")
    def _note_secrets(self) -> Self:
        secrets.add(self.api_key.get_secret_value())
        for name, value in self.headers.items():
            secrets.add_named(name, value.get_secret_value())
        return self
