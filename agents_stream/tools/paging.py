"""Follows a response's `Link: rel=next` (RFC 8288), and joins the pages into one result."""

import re
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import httpx

from agents_stream.core.errors import ToolError
from agents_stream.core.http import MAX_RESPONSE_BYTES, shown
from agents_stream.core.jsonio import Json
from agents_stream.tools import web
from agents_stream.tools.action import Invocation
from agents_stream.tools.base import MAX_PAGES, PagingTool
from agents_stream.tools.server import origin_of
from agents_stream.tools.tracing import note_http_request

MORE = "_more"
_FIRST_ALONE = "`max_pages: 1` takes the first page alone."
_PARAMETER = re.compile(r'\s*;\s*([^\s=;,]+)\s*(?:=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s;,]*)))?')
_LINK = re.compile(rf"<([^<>]*)>((?:{_PARAMETER.pattern})*)")
_WEB_PAGE = re.compile(r"\s*<(?:!doctype )?html", re.I)
_SIZE = re.compile(r"limit|\$?top|count|size|per_?page|page[_\[]?size]?|max_?results", re.I)
_Path: TypeAlias = tuple[str, ...]


@dataclass(frozen=True)
class Page:
    body: Json
    size: int
    url: httpx.URL
    """The page's URL, after redirects."""
    next: httpx.URL | None

    @classmethod
    def of(cls, request: httpx.Request, response: httpx.Response) -> "Page":
        """Reads a response. Raises ToolError unless its status is 2xx."""
        body = web.result_of(request, response)
        return cls(body, len(response.content), response.url, _next_link(response))


async def fetch_pages(
    request: httpx.Request,
    fetch: Callable[[httpx.Request], Awaitable[Page]],
    tool: PagingTool,
    call: Invocation,
) -> Json:
    """Returns the first page's body, with the lists of the following pages joined to it.

    If pages are left unread, the result says so, or ToolError is raised: see docs/tools.md.
    """
    note_http_request(call, request)
    page = await fetch(request)
    first, size, read = page.body, page.size, [page]
    if not page.next:
        return first
    for_model = call.step.visit.node_type == "agent"
    # By default, read one page of an object, which can carry the note, or of a web page, which is
    # complete by itself.
    is_enough = isinstance(first, dict) or (isinstance(first, str) and _WEB_PAGE.match(first))
    wants_all = not (tool.max_pages or is_enough or _chooses_page(request.url, page.next))
    limit = tool.max_pages or (MAX_PAGES if wants_all else 1)
    if request.method != "GET":
        wants_all, limit = False, 1
    while page.next:
        is_chosen, fix = False, "Narrow the request."
        if len(read) >= limit:
            if page.body == []:
                break  # some servers link on for ever
            why, is_chosen = f"{len(read)} read", not wants_all
            fix = "Narrow the request, or set `max_pages` to the most that the flow needs."
        elif origin_of(page.next) != origin_of(request.url):
            why, fix = "the next is on another host", "Call the host that the link names."
        elif not isinstance(first, list | dict | None):
            why, fix = "only JSON lists and objects can be joined", "Ask for JSON, or for one page."
        elif size >= (tool.max_result_chars if for_model else MAX_RESPONSE_BYTES):
            why = f"{size:,} bytes read"
        else:
            call.span.attributes["agents_stream.request.pages"] = len(read) + 1
            page = await fetch(
                httpx.Request("GET", page.next, headers=request.headers, content=request.content)
            )
            if page in read:  # its links go round in a circle
                break
            read.append(page)
            size += page.size
            continue
        note = f"The result is incomplete: the server has more pages ({why})."
        call.span.attributes["agents_stream.warning"] = note
        if not (for_model or is_chosen):
            # No one reads a note in a node's result.
            raise ToolError(f"GET {shown(request.url)}: {note} {fix} {_FIRST_ALONE}")
        return _noted(_body_of(read), note + _how_to_go_on(page), for_model)
    return _body_of(read)


def _next_link(response: httpx.Response) -> httpx.URL | None:
    """Returns the next URL. httpx's parser misreads a `;` in a URL, and `rel="next last"`."""
    for target, parameters, *_ in _LINK.findall(response.headers.get("link", "")):
        found = reversed(_PARAMETER.findall(parameters))  # of two with one name, the first counts
        values = {name.lower(): quoted or plain for name, quoted, plain in found}
        if "next" in values.get("rel", "").lower().split() and not values.get("anchor"):
            try:
                return response.url.join(target.strip()).copy_with(userinfo=b"", fragment=None)
            except (httpx.InvalidURL, ValueError):
                continue
    return None


def _chooses_page(url: httpx.URL, following: httpx.URL) -> bool:
    """Whether the request names its own page or size, as it does if the flow pages by itself."""
    return any(
        _SIZE.fullmatch(name) or following.params.get(name, value) != value
        for name, value in url.params.items()
    )


def _body_of(pages: list[Page]) -> Json:
    try:
        return _join_pages([page.body for page in pages])
    except ValueError as error:
        raise ToolError(f"The pages of {shown(pages[0].url)} {error}. {_FIRST_ALONE}") from None


def _how_to_go_on(page: Page) -> str:
    """Names the next page's changed parameters only, since the rest of a URL may hold a key."""
    assert page.next
    changed = [f"{k}={v}" for k, v in page.next.params.items() if page.url.params.get(k) != v]
    return f" The next has {', '.join(changed)}." if changed else ""


def _noted(body: Json, note: str, for_model: bool) -> Json:
    if isinstance(body, dict):
        return body | {MORE: note}
    if not for_model:
        return body
    return [*body, {MORE: note}] if isinstance(body, list) else f"{body or ''}\n[{note}]"


def _join_pages(bodies: list[Json]) -> Json:
    """Joins the pages' bodies into one. Raises ValueError with the reason if it can't."""
    filled = [body for body in bodies if body not in (None, [], {})]
    if len(filled) < 2:
        return filled[0] if filled else bodies[0]
    if not all(isinstance(body, list | dict) for body in filled):
        raise ValueError("differ in form")
    lists = [dict(_lists_in(body)) for body in filled]
    if not any(lists):
        raise ValueError("hold no list to join")
    return _merged(filled, (), _headings(lists))


def _lists_in(value: Json, path: _Path = ()) -> Iterator[tuple[_Path, list[Json]]]:
    if isinstance(value, list):
        yield path, value
    elif isinstance(value, dict):
        for name, field in value.items():
            yield from _lists_in(field, (*path, name))


def _headings(pages: list[dict[_Path, list[Json]]]) -> set[_Path]:
    """Returns the paths of lists, such as `columns`, that each page repeats beside its data."""
    pages = [page for page in pages if any(page.values())] or pages
    same = {
        path: items
        for path, items in pages[0].items()
        if not any(isinstance(item, list | dict) for item in items)
        and all(page.get(path) == items for page in pages)
    }
    data = {path for page in pages for path, items in page.items() if items} - same.keys()
    if not data:
        return set()

    def is_series(items: list[Json]) -> bool:
        """Whether it is data that happens not to change: a value per row, not distinct names."""
        are_names = len({item for item in items if isinstance(item, str)}) == len(items)
        return not are_names and any(
            all(len(page.get(path, ())) == len(items) for page in pages) for path in data
        )

    return {path for path, items in same.items() if not is_series(items)}


def _merged(values: list[Json], path: _Path, headings: set[_Path]) -> Json:
    """Merges the values that the pages have at one path."""
    if any(any(_lists_in(value)) for value in values):
        # Servers write "no more items" in all of these ways.
        values = [value for value in values if value not in (None, [], {})] or values[:1]
        if len({type(value) for value in values}) > 1:
            raise ValueError("differ in form" + f" at '{'.'.join(path)}'" * bool(path))
    if all(isinstance(value, list) for value in values):
        return values[0] if path in headings else [item for value in values for item in value]
    if not all(isinstance(value, dict) for value in values):
        return values[-1]
    return {
        name: _merged([value[name] for value in values if name in value], (*path, name), headings)
        for name in dict.fromkeys(name for value in values for name in value)
    }
