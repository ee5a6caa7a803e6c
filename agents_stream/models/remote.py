"""The base class of providers that are called over HTTP."""

from abc import ABC, abstractmethod
from dataclasses import replace

import httpx

from agents_stream.core.errors import Fault, ModelError
from agents_stream.core.http import Http, Received, cause_of, retry_after, shown
from agents_stream.core.jsonio import Json, decode_mended, encode
from agents_stream.core.secrets import secrets
from agents_stream.core.wording import clip, describe
from agents_stream.models.adaptation import Adaptation, Adaptations
from agents_stream.models.chat import Message, Reply, Request, on_resend
from agents_stream.models.dialects import Dialects
from agents_stream.models.entra import EntraTokens
from agents_stream.models.error_responses import ErrorResponse, parsed
from agents_stream.models.finish import Finish, finish_of
from agents_stream.models.settings import ModelSettings
from agents_stream.steps.context import Usage

# Servers refuse these in a request that has no tools.
_ABOUT_TOOLS = ("tool_choice", "parallel_tool_calls")


class ResponseError(ModelError):
    """The provider answered with an error, which is kept in `response`."""

    def __init__(self, response: ErrorResponse, message: str, retry_after: float | None) -> None:
        super().__init__(response.fault, message, retry_after)
        self.response = response


class RemoteProvider(ABC):
    """Sends a request, and adapts and resends it if the server rejects a field or a schema."""

    def __init__(self, settings: ModelSettings, http: Http) -> None:
        self.settings = settings
        self._http = http
        self._url = self.endpoint()
        self._headers = httpx.Headers({"content-type": "application/json"})
        self._headers.update(self.own_headers(settings.api_key.get_secret_value()))
        self._headers.update({k: v.get_secret_value() for k, v in settings.headers.items()})
        self._address, self._header_pairs = str(self._url), self._headers.multi_items()
        self._entra = EntraTokens(settings.entra_scope) if settings.auth == "entra" else None
        self._options = self.options()
        self._dialects = self.dialects()
        self._adaptations = Adaptations(settings.model)

    @abstractmethod
    def endpoint(self) -> httpx.URL: ...

    @abstractmethod
    def own_headers(self, key: str) -> dict[str, str]: ...

    @abstractmethod
    def dialects(self) -> Dialects: ...

    @abstractmethod
    def write(self, request: Request) -> dict[str, Json]:
        """Return the request's body. Its schemas are already in the provider's dialects."""

    @abstractmethod
    def read(self, body: Json) -> Reply: ...

    def options(self) -> dict[str, Json]:
        return self.settings.options

    def status_of(self, error: dict[str, Json]) -> int:
        """Return the HTTP status to assume for an error object that came in a 200 response."""
        code = error.get("code")
        return code if isinstance(code, int) and 400 <= code < 600 else 502

    def finish(self, reason: Json, message: Message) -> Finish:
        return finish_of(reason, self.settings.finish_reasons, has_calls=bool(message.calls))

    async def open(self) -> None:  # noqa: B027
        """Do nothing, since connections are made as calls need them."""

    async def complete(self, request: Request) -> Reply:
        adaptation = self._adaptations.known(request)
        while True:
            body = self._body(request, adaptation)
            try:
                reply = self._reply_in(await self._send(body), request)
                break
            except ResponseError as error:
                if error.fault is Fault.MALFORMED:
                    return Reply(self._empty_message(), "malformed", Usage(model_calls=1))
                others = adaptation.alternatives(error.response)
                found = next((each for each in others if self._body(request, each) != body), None)
                if not found:
                    raise
                adaptation = found
                on_resend.get()(error)
        self._adaptations.remember(request, adaptation)
        self._dialects.restore_keys(reply.message.calls, request)
        if adaptation.schemas:
            return replace(reply, warning=adaptation.warning, complaint=adaptation.complaint)
        return reply

    def _body(self, request: Request, adaptation: Adaptation) -> dict[str, Json]:
        body = self.write(adaptation.request(request, self._dialects))
        if self._options:
            body = merged(body, self._options)
        if not (body.get("tools") or body.keys().isdisjoint(_ABOUT_TOOLS)):
            body = {name: value for name, value in body.items() if name not in _ABOUT_TOOLS}
        if self.settings.temperature is not None:
            body["temperature"] = self.settings.temperature
        return adaptation.body(body)

    def _empty_message(self) -> Message:
        return Message("assistant", "", author=self.settings.model)

    def _reply_in(self, received: Received, request: Request) -> Reply:
        if not 200 <= received.status < 300:
            (response := received.as_httpx()).read()
            raise self._response_error(received.status, parsed(response.text), received, request)
        try:
            answer = decode_mended(received.body)
            # Gateways report an upstream's error inside a 200, or beside the start of its reply.
            for part in (answer, *(answer.get("choices") or ())[:1]):
                if error := part.get("error"):
                    status = self.status_of(error) if isinstance(error, dict) else 502
                    raise self._response_error(status, {"error": error}, received, request)
            return self.read(answer)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            if "html" in received.as_httpx().headers.get("content-type", ""):
                raise self._error(Fault.NOT_FOUND, "answered with a web page") from None
            raise self._error(Fault.SERVER, f"sent no usable reply ({describe(error)})") from None

    async def _send(self, body: dict[str, Json]) -> Received:
        if self._entra:
            self._headers["authorization"] = f"Bearer {await self._entra.get()}"
            self._header_pairs = self._headers.multi_items()
        try:
            return await self._http.post(
                self._address, self._header_pairs, encode(body), self.settings.timeout
            )
        except TimeoutError:
            waited = f"gave no answer in {self.settings.timeout:g} s"
            raise self._error(Fault.TIMEOUT, waited) from None
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise self._error(Fault.UNREACHABLE, f"can't be reached: {cause_of(error)}") from None
        except httpx.RequestError as error:
            raise self._error(Fault.SERVER, f"broke off: {cause_of(error)}") from None

    def _response_error(
        self, status: int, body: Json, received: Received, request: Request
    ) -> ResponseError:
        error = ErrorResponse(status, body, request.text)
        what = f"answered {status}: {clip(secrets.hide(error.message), 400)}"
        seconds = retry_after(received.as_httpx().headers) or error.retry_delay
        return ResponseError(error, self._with_url(what), seconds)

    def _error(self, fault: Fault, what: str) -> ModelError:
        return ModelError(fault, self._with_url(what))

    def _with_url(self, what: str) -> str:
        return f"{shown(self._url)} {what}".rstrip(". :")


def join(base_url: str, path: str) -> httpx.URL:
    """Add to a URL's path, and keep its query: Azure's holds the API version."""
    url = httpx.URL(base_url)
    return url.copy_with(path=url.path.rstrip("/").removesuffix(path) + path)


def merged(ours: Json, theirs: Json) -> Json:
    """Deep-merge the user's options (`theirs`) into our request body.

    An object with another `type`, or with a `schema` of its own, replaces ours whole.
    """
    if not (isinstance(ours, dict) and isinstance(theirs, dict)) or "schema" in theirs:
        return theirs
    if "type" in ours and theirs.get("type", ours["type"]) != ours["type"]:
        return theirs
    return ours | {key: merged(ours.get(key), value) for key, value in theirs.items()}
