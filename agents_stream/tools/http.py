"""The `http` tool."""

import re
from functools import partial
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, field_validator, model_validator

from agents_stream.core.jsonio import Json, as_text, encode
from agents_stream.core.resources import Resources
from agents_stream.core.secrets import secrets
from agents_stream.core.urls import SAFE_METHODS, check_url
from agents_stream.expressions.templates import JsonTemplate, Template, expressions_in
from agents_stream.tools.action import Action, Invocation
from agents_stream.tools.arguments import MERGE_PATCH, Patch
from agents_stream.tools.base import PagingTool, ParameterTool
from agents_stream.tools.connections.schemas import deletable
from agents_stream.tools.endpoint import Attempt, Endpoint

Method = Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"]


class HttpTool(ParameterTool, PagingTool):
    """One request. The result is the response's body; a status other than 2xx is an error."""

    method: Annotated[Method, BeforeValidator(lambda name: str(name).upper())] = "GET"
    """GET and HEAD count as idempotent. The others send an `Idempotency-Key` header."""
    url: Template
    """The URL. Data in it is percent-encoded, and can't be part of the host."""
    query: dict[str, JsonTemplate] = {}
    """Added to the URL. A null is left out, and a list repeats the name."""
    headers: dict[str, Template] = {}
    """Line breaks and non-ASCII characters in a value are percent-encoded."""
    body: JsonTemplate | None = None
    """Sent as JSON. Text is sent as it is if `headers` sets a content type that is not JSON."""

    @field_validator("url")
    @classmethod
    def _host_is_fixed(cls, url: Template) -> Template:
        if len(url.parts) > bool(url.prefix) and not re.match(r"\w+://[^/?#]+[/?]", url.prefix):
            raise ValueError(
                "data can't choose the host. Write the host and a / before the first {{ }}"
            )
        check_url(url.prefix)
        return url

    @model_validator(mode="after")
    def _note_secrets(self) -> Self:
        for name, value in self.headers.items():
            if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
                raise ValueError(f"'{name}' is not a valid header name. Use letters, digits and -")
            if len(value.parts) == 1:
                secrets.add_named(name, value.prefix)
        return self

    async def open(self, name: str, resources: Resources) -> list[Action]:
        from agents_stream.tools import web

        run = partial(self._request, web.endpoint_at(self.url.prefix, self, name, resources))
        schema, repeatable = self.declared_arguments(), self.method in SAFE_METHODS
        if (patch := self._patch()).merges:
            schema["properties"] |= {k: deletable(self.parameters[k]) for k in patch.names}
        said = (self.description + patch.note).strip()
        return [Action(self, name, said, schema, run, repeatable, patch=patch, times_itself=True)]

    def _patch(self) -> Patch:
        """Describes a PATCH's body: the parameters that the URL, query and headers don't use."""
        merges = any(
            name.lower() == "content-type" and MERGE_PATCH in value.prefix
            for name, value in self.headers.items()
        )
        if self.body is None or not (merges or self.method == "PATCH"):
            return Patch()
        rest = expressions_in([self.url, self.query, self.headers], "")
        named = re.findall(r"\$args\W+(\w+)", " ".join(each.source for _, each in rest))
        return Patch(frozenset(self.parameters.keys() - named), merges)

    async def _request(self, endpoint: Endpoint, call: Invocation) -> Json:
        import httpx

        from agents_stream.core.http import Http, basic_auth
        from agents_stream.tools import web
        from agents_stream.tools.paging import Page, fetch_pages

        query = {name: await value.value(call.scope) for name, value in self.query.items()}
        url = web.build_url(await self.url.text(call.scope, web.in_url), query)
        headers = httpx.Headers(call.trace_headers)
        if self.method not in SAFE_METHODS or self.idempotent is False:
            headers["idempotency-key"] = call.key
        if url.userinfo:
            headers["authorization"] = basic_auth(url.username, url.password)
        for name, value in self.headers.items():
            headers[name] = web.in_header((await value.text(call.scope)).strip())
        content = None
        if self.body is not None:
            body = await self.body.value(call.scope)
            is_json = "json" in headers.setdefault("content-type", "application/json")
            content = encode(body) if is_json else as_text(body).encode()
        url = url.copy_with(userinfo=b"")
        request = httpx.Request(self.method, url, headers=headers, content=content)

        async def send(request: httpx.Request, _attempt: Attempt) -> Page:
            return Page.of(request, await web.exchange(call.step.resources[Http], request))

        return await fetch_pages(
            request,
            lambda each: endpoint.call(call.step, partial(send, each), call.span),
            self,
            call,
        )
