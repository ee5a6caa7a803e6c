"""Tells a hyphen that only broke a word at a line's end from one that belongs to the text."""

import re

# PDFium's marks for a hyphen and a line break after a letter; a soft hyphen, which some fonts
# give for every hyphen; and a hyphen and a line break that PDFium left as they were.
_BREAK = re.compile("[\x02\ufffe]|\xad\n?|[-\u2010\u2011]\n")
_TOKEN = re.compile(rf"\w+(?:(?:{_BREAK.pattern}|[-./@:=])\w+)*")
# After a hyphen that stands for a word to come. `or` and `to` end words too, as in `col-or`.
_CONJUNCTION = re.compile(rf"(?:and|und|oder|bzw|sowie)\b|(?:or|to)\s+\w+(?:-|{_BREAK.pattern})\w")


def mend_line_breaks(pages: list[str]) -> list[str]:
    """`re-fund` is joined, and `SPRING-SALE` is not. The document's own spelling comes first."""
    if not any(map(_BREAK.search, pages)):
        return pages
    tokens = {token.casefold() for page in pages for token in _TOKEN.findall(page)}
    whole = {token for token in tokens if not _BREAK.search(token)}

    def mend(token: re.Match[str]) -> str:
        parts = _BREAK.split(token[0])
        if len(parts) == 1:
            return token[0]
        joined, hyphenated = "".join(parts), "-".join(parts)
        if not any(map(str.isalpha, parts[0])) and "\n" in token[0]:
            return token[0].replace("\xad", "-")  # it may be an amount with its minus sign last
        if hyphenated.casefold() in whole:
            return hyphenated
        last = token.end() - len(parts[-1])
        if joined.casefold() not in whole and _CONJUNCTION.match(token.string, last):
            return f"{'-'.join(parts[:-1])}- {parts[-1]}"
        return joined if joined.casefold() in whole or _is_word(parts, whole) else hyphenated

    return [_TOKEN.sub(mend, page) for page in pages]


def _is_word(parts: list[str], known: set[str]) -> bool:
    """Codes, names and addresses have capitals, digits or other marks within them."""
    word = "".join(parts)
    if not word.isalpha() or word[1:] != word[1:].lower() or min(map(len, parts)) < 2:
        return False
    # As in `long-term`. Short words, such as `in` and `to`, are syllables too.
    return not all(len(part) > 3 and part.casefold() in known for part in parts)
