"""Decides whether a URI or a path lies under a root. Nothing here opens a file."""

import re
from pathlib import Path
from urllib.parse import unquote

WEB = ("http", "https")
_URI = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://")
_FILE_URI = re.compile(r"(?:file|local):(?://(?:localhost)?(?=/)|(?=/[^/]))", re.IGNORECASE)
_CONTROLS = re.compile(r"[\x00-\x1f\x7f]")
_CHAINED = re.compile(r"::(?![0-9A-Fa-f:]*\])")  # an IPv6 address is no chain


def protocol_of(address: str) -> str:
    """Returns the URI's scheme in lower case, or an empty string for a local file."""
    found = _URI.match(address)
    return found[1].lower() if found and not _FILE_URI.match(address) else ""


def check_root(root: str) -> str:
    """Returns the root, without a URI's trailing slash. Raises ValueError if it is unusable."""
    protocol = protocol_of(root)
    if not root.strip():
        raise ValueError("the folder is empty text. Write `.` for the flow's own folder")
    if _CHAINED.search(root) or re.search("[*?]", root):
        raise ValueError(
            "a folder can't be a pattern, a query or a `::` chain. All that lies under it counts"
        )
    if protocol in ("file", "local"):
        raise ValueError("a file URI starts with file:///. Or write just the path")
    if re.match(r"[^/]*//[^/@]*:[^/@]*@", root):
        raise ValueError("the URI holds a password. Move it to `storage`")
    if protocol and not root.partition("://")[2].strip("/"):
        raise ValueError(f"name a bucket or a host, as in {protocol}://name/folder")
    return root.rstrip("/") if protocol else root


def check_address(address: str) -> None:
    """Raises ValueError unless the text could be one file's path or URI."""
    if not address.strip():
        raise ValueError("it is empty. Give a path or a URI")
    if _CONTROLS.search(address):
        raise ValueError("it holds a line break or another control character. Name one file")
    if _CHAINED.search(address):
        raise ValueError("it is a `::` chain. Name one file directly")


def local_path(address: str, folder: Path) -> Path:
    """Returns the absolute path, with links resolved. Only a file URI is percent-decoded."""
    if prefix := _FILE_URI.match(address):
        address = unquote(address[prefix.end() :])
    return (folder / address).resolve()


def below(root: str, uri: str) -> str | None:
    """Returns the part of the URI after the root, or None if it could lead outside the root."""
    protocol = protocol_of(uri)
    start, given = f"{root.partition('://')[2]}/", uri.partition("://")[2]
    if protocol != protocol_of(root) or not given.startswith(start):
        return None
    rest = given.removeprefix(start)
    path = rest.partition("?")[0] if protocol in WEB else rest
    # Servers differ in how often they decode, and in which characters end a path segment.
    while (decoded := unquote(path)) != path:
        path = decoded
    steps = re.split(r"[/\\;?#]", path)
    climbs = any(step.strip() == ".." for step in steps)
    return None if climbs or not path or path[0] in "/\\" or _CONTROLS.search(path) else rest
