"""A check plugin."""

import re
from collections.abc import Iterator

from agents_stream.plugins import Match, PlainDetector

_LINK = re.compile(r"""https?://(?P<host>[^\s/\\?#<>"']*[^\s/\\?#<>"'.,;:!)])[^\s<>"']*""", re.I)


class Links(PlainDetector):
    """Finds http and https links to hosts that are not allowed."""

    allow: list[str] = []
    """Hosts that may be linked to. Their subdomains are allowed too."""

    def find(self, text: str) -> Iterator[Match]:
        for link in _LINK.finditer(text):
            host = f".{link['host']}".lower()
            if not any(host.endswith(f".{allowed.lower()}") for allowed in self.allow):
                yield Match(link.start(), link.end(), "LINK")
