"""Hides known credentials in logs, traces, errors and tools' results."""

import re
from urllib.parse import quote, unquote

from agents_stream.core.jsonio import Json, encode

HIDDEN = "[secret]"
# A shorter value would also match ordinary words, and hiding those destroys data.
SHORTEST = 8

_SECRET_NAME = re.compile(
    r"(?:^|[_-])(?:(?:api)?key|token|secret|pass(?:word|wd)?|pwd|credentials?"
    r"|auth(?:orization)?|cookie|sig(?:nature)?|webhook)(?:$|[_-])",
    re.IGNORECASE,
)
# Names such as TOKEN_URL and SORT_KEY. Hiding their values would change tools' results.
_ONLY_SOUNDS_SECRET = re.compile(
    r"(?<!webhook)[_-](?:url|uri|file|path|host|id|name|header|type|user(?:name)?)$"
    r"|(?:partition|sort|primary|routing|cache|project|idempotency)[_-]key$",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"://[^/@\s:]*:([^/@\s]+)@")
_URL_PARAMETER = re.compile(r"[?&]([\w-]+)=([^&#\s{]+)")


def is_secret_name(name: str) -> bool:
    """Return whether the name of a variable, header or key suggests that it holds a credential."""
    return bool(_SECRET_NAME.search(name)) and not _ONLY_SOUNDS_SECRET.search(name)


class Secrets:
    """The credentials this process has been given."""

    def __init__(self) -> None:
        self._values: list[str] = []
        self._encoded: list[bytes] = []

    def add(self, value: str) -> None:
        if len(value) < SHORTEST or value in self._values:
            return
        self._keep({*self._values, value, quote(value, safe="")})

    def replace(self, expired: str, value: str) -> None:
        """Swap an expired token for its successor, so that renewed tokens don't pile up."""
        self._keep({*self._values} - {expired, quote(expired, safe="")})
        self.add(value)

    def _keep(self, spellings: set[str]) -> None:
        self._values = sorted(spellings, key=len, reverse=True)
        self._encoded = [encode(spelling)[1:-1] for spelling in self._values]

    def add_named(self, name: str, value: str) -> None:
        """Add a variable's or header's value if its name says that it is a credential."""
        if is_secret_name(name):
            self.add(re.sub(r"^(?:Bearer|Basic|Token) +", "", value))

    def add_from_url(self, url: str) -> None:
        """Add a URL's password, and any query parameter whose name suggests a credential."""
        for password in _URL_PASSWORD.findall(url):
            self.add(unquote(password))
        for name, value in _URL_PARAMETER.findall(url):
            self.add_named(name, unquote(value))

    def hide(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, HIDDEN)
        return text

    def hide_within(self, value: Json) -> Json:
        """Return a JSON value with the credentials hidden in all its strings and keys."""
        if not self._values:
            return value
        encoded = encode(value)
        return self._walk(value) if any(secret in encoded for secret in self._encoded) else value

    def _walk(self, value: Json) -> Json:
        if isinstance(value, str):
            return self.hide(value)
        if isinstance(value, dict):
            return {self._walk(key): self._walk(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._walk(item) for item in value]
        return value


# There is one for the whole process, because there is one log.
secrets = Secrets()
