"""What providers behind an HTTP API have in common."""

import asyncio
from abc import ABC, abstractmethod

import httpx

from agents_stream.core.errors import Fault, ModelError
from agents_stream.core.http import Http, body_of, cause_of, retry_after, shown
from agents_stream.core.jsonio import Json, as_text, decode_mended, encode
from agents_stream.core.log import log
from agents_stream.core.secrets import secrets
from agents_stream.core.wording import clip, describe
from agents_stream.models.chat import Reply, Request
from agents_stream.models.quirks import QUIRKS, Quirk, fault_of
from agents_stream.models.settings import ModelSettings


class RemoteProvider(ABC):
    def __init__(self, settings: ModelSettings, http: Http) -> None:
        self.settings = settings
        self._http = http
        self._url = self.endpoint()
        self._headers = httpx.Headers({"content-type": "application/json"})
        self._headers.update(self.own_headers(settings.api_key.get_secret_value()))
        self._headers.update({k: v.get_secret_value() for k, v in settings.headers.items()})
        self._quirks: set[Quirk] = set()

    @abstractmethod
    def endpoint(self) -> httpx.URL: ...

    @abstractmethod
    def own_headers(self, key: str) -> dict[str, str]: ...

    @abstractmethod
    def write(self, request: Request) -> dict[str, Json]: ...

    @abstractmethod
    def read(self, body: Json) -> Reply: ...

    async def open(self) -> None:  # noqa: B027
        """Connections are made as calls need them."""

    async def complete(self, request: Request) -> Reply:
        body = self.write(request) | self.settings.options
        if self.settings.temperature is not None:
            body["temperature"] = self.settings.temperature
        for quirk in self._quirks:
            quirk.apply(body)
        learned = []
        while True:
            try:
                reply = await self._post(body)
                break
            except ModelError as error:
                found = [quirk for quirk in QUIRKS if quirk.explains(str(error), body)]
                if error.fault is not Fault.REJECTED or not found:
                    raise
                found[0].apply(body)
                learned.append(found[0])
        for quirk in set(learned) - self._quirks:
            log.info("model refuses a field", model=self.settings.model, field=quirk.field)
            self._quirks.add(quirk)
        return reply

    async def _post(self, body: dict[str, Json]) -> Reply:
        # As a stream, since httpx would otherwise work out headers that the transport sets anyway.
        content = httpx.ByteStream(encode(body))
        request = httpx.Request("POST", self._url, headers=self._headers, stream=content)
        try:
            async with asyncio.timeout(self.settings.timeout):
                response = await self._http.handle_async_request(request)
        except TimeoutError:
            waited = f"gave no answer in {self.settings.timeout:g} s"
            raise self._error(Fault.TIMEOUT, waited) from None
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise self._error(Fault.UNREACHABLE, f"can't be reached: {cause_of(error)}") from None
        except httpx.RequestError as error:
            raise self._error(Fault.SERVER, f"broke off: {cause_of(error)}") from None
        if not response.is_success:
            raise self._refusal(response.status_code, response)
        try:
            answer = decode_mended(body_of(response))
            # Gateways report an upstream error inside a 200.
            if isinstance(refusal := answer.get("error"), dict):
                code = refusal.get("code")
                raise self._refusal(code if isinstance(code, int) else 502, response)
            return self.read(answer)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            if "html" in response.headers.get("content-type", ""):
                raise self._error(Fault.NOT_FOUND, "answered with a web page") from None
            raise self._error(Fault.SERVER, f"sent no usable reply ({describe(error)})") from None

    def _refusal(self, status: int, response: httpx.Response) -> ModelError:
        response.read()
        what = f"answered {status}: {clip(secrets.hide(_reason(response)), 400)}"
        return self._error(fault_of(status, response.text), what, retry_after(response.headers))

    def _error(self, fault: Fault, what: str, retry_after: float | None = None) -> ModelError:
        return ModelError(fault, f"{shown(self._url)} {what}".rstrip(". :"), retry_after)


def join(base_url: str, path: str) -> httpx.URL:
    """Add to a URL's path, and keep its query: Azure's holds the API version."""
    url = httpx.URL(base_url)
    return url.copy_with(path=url.path.rstrip("/").removesuffix(path) + path)


def _reason(response: httpx.Response) -> str:
    try:
        reason = decode_mended(response.content)
    except ValueError:
        reason = response.text
    if isinstance(reason, list) and reason:
        reason = reason[0]
    for key in ("error", "message"):
        if isinstance(reason, dict) and key in reason:
            reason = reason[key]
    return " ".join(as_text(reason).split())
