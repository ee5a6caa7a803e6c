"""Validates URLs in a flow file. It is apart from `http`, since the client is slow to import."""

from urllib.parse import urlsplit

SAFE_METHODS = ("GET", "HEAD")


def check_url(url: str) -> str:
    """Return the URL if it is a valid http or https one, or raise ValueError."""
    try:
        if not url.isprintable():
            raise ValueError("it holds a line break or another control character")
        parts = urlsplit(url)
        host, _ = (parts.hostname or "").encode("idna"), parts.port
    except ValueError as error:
        raise ValueError(f"not a valid URL: {error}") from None
    if not (url.lower().startswith(("http://", "https://")) and host):
        raise ValueError("a URL must start with http:// or https:// and a host")
    return url
