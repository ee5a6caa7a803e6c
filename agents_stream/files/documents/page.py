"""A part of a document that a citation can point to."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Page:
    """A page, a section or a sheet of a document, as plain text."""

    text: str
    number: int | None = None
    """The page number, from 1, if the format has pages."""
    section: str = ""
    """The sheet, or the headings above the text, as in `Cards > Fees`."""


class PageBuilder:
    """Gathers headings and paragraphs into one page for each section."""

    def __init__(self) -> None:
        self._pages: list[Page] = []
        self._headings: list[tuple[int, str]] = []
        self._blocks: list[str] = []
        self._has_body = False

    def heading(self, level: int, title: str, written: str) -> None:
        """Starts a section. `title` names it, and `written` is the heading as the text has it."""
        # A heading alone says too little to be a page, so it stays with the text that follows.
        if self._has_body:
            self._close()
        self._headings = [above for above in self._headings if above[0] < level]
        self._headings.append((level, " ".join(title.split())[:200]))
        self._blocks.append(written)

    def paragraph(self, text: str) -> None:
        if text.strip():
            self._blocks.append(text)
            self._has_body = True

    def pages(self) -> list[Page]:
        self._close()
        return self._pages

    def _close(self) -> None:
        section = " > ".join(title for _, title in self._headings if title)
        self._pages.append(Page("\n\n".join(self._blocks), None, section))
        self._blocks, self._has_body = [], False
