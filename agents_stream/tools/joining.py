"""Joins the bodies of a response's pages into one."""

from collections.abc import Iterator
from typing import TypeAlias

from agents_stream.core.jsonio import Json

_Path: TypeAlias = tuple[str, ...]


def joined(bodies: list[Json]) -> Json:
    """Raises ValueError with why they can't be joined."""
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
    """The lists, such as `columns`, that each page repeats beside its data."""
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
        """It has a value for each row, and happens not to change. Names would be distinct texts."""
        are_names = len({item for item in items if isinstance(item, str)}) == len(items)
        return not are_names and any(
            all(len(page.get(path, ())) == len(items) for page in pages) for path in data
        )

    return {path for path, items in same.items() if not is_series(items)}


def _merged(values: list[Json], path: _Path, headings: set[_Path]) -> Json:
    """Of what the pages have at one path."""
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
