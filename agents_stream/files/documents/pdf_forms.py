"""Reads the values on a PDF's forms, which are annotations and not part of the text layer."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

from pypdfium2 import PdfDocument, PdfFormEnv, PdfPage, PdfTextPage, raw

from agents_stream.files.cells import folded

Box = tuple[float, float, float, float]
"""Left, bottom, right and top, in points."""

_HIDDEN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_BUTTONS = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_CHOICES = (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX)
_MAX_LABEL_CHARS = 200
# A button's caption starts within this many points of it. Text further off is another column's.
_CAPTION_GAP = 24
# A label above or below a field reaches to within this many points of it.
_LINE_GAP = 10


def open_form(document: PdfDocument) -> None:
    """Sets up PDFium's form support.

    Unlike `init_forms`, this also works if merging PDFs has kept the fields but lost their list.
    """
    config = raw.FPDF_FORMFILLINFO(version=2)
    document.formenv = PdfFormEnv(raw.FPDFDOC_InitFormFillEnvironment(document, config), config)


def form_values(page: PdfPage, layer: PdfTextPage) -> Iterator[str]:
    """Yields a `label: value` line for each filled field, and any text typed onto the page."""
    with ExitStack() as stack:
        widgets = []
        for index in range(raw.FPDFPage_GetAnnotCount(page)):
            annotation = raw.FPDFPage_GetAnnot(page, index)
            stack.callback(raw.FPDFPage_CloseAnnot, annotation)
            kind = raw.FPDFAnnot_GetSubtype(annotation)
            if raw.FPDFAnnot_GetFlags(annotation) & _HIDDEN:
                continue
            if kind == raw.FPDF_ANNOT_WIDGET:
                widgets.append((annotation, _box(annotation)))
            elif kind == raw.FPDF_ANNOT_FREETEXT:
                yield _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
        form, boxes = page.formenv, [box for _, box in widgets]
        printed = {box: _printed_beside(box, boxes, page, layer) for box in boxes}
        buttons = sorted(
            box
            for widget, box in widgets
            if raw.FPDFAnnot_GetFormFieldType(form, widget) in _BUTTONS
            or _orphan_state(form, widget)
        )
        above = _printed_above(boxes, layer) if not page.get_rotation() else {}
        for widget, box in widgets:
            label = printed[box][0]
            if box in buttons:
                line = [printed[other] for other in buttons if other is box or _in_line(box, other)]
                # `Yes [ ] No [ ]` begins with a caption and ends without one.
                last = line[-1][1]
                if not line[0][0] or (last and not last.endswith((":", "?"))):
                    label = printed[box][1]
            elif not label:
                label = above.get(box, "")
            if text := _line(form, widget, label.strip(":_. ")):
                yield text


def _orphan_state(form: PdfFormEnv, widget: Any) -> str:
    """Returns the state of a button that has lost its field, or else an empty string.

    That happens when a page is copied into another PDF.
    """
    has_field = raw.FPDFAnnot_GetFormFieldType(form, widget) > raw.FPDF_FORMFIELD_UNKNOWN
    return "" if has_field else _string(raw.FPDFAnnot_GetStringValue, widget, b"AS")


def _line(form: PdfFormEnv, widget: Any, label: str) -> str:
    """Returns the field's `label: value` line, or an empty string if it has nothing to show."""
    if state := _orphan_state(form, widget):
        return "" if state == "Off" else f"{_full_label(label, state)}: checked"
    kind = raw.FPDFAnnot_GetFormFieldType(form, widget)
    value = _string(raw.FPDFAnnot_GetFormFieldValue, form, widget)
    if kind == raw.FPDF_FORMFIELD_CHECKBOX:
        value = "checked" if raw.FPDFAnnot_IsChecked(form, widget) else "not checked"
        option = _string(raw.FPDFAnnot_GetFormFieldExportValue, form, widget)
        # Boxes that share a name differ only in their values.
        if raw.FPDFAnnot_GetFormControlCount(form, widget) > 1:
            label = label or option
    elif kind == raw.FPDF_FORMFIELD_RADIOBUTTON:
        option = _string(raw.FPDFAnnot_GetFormFieldExportValue, form, widget)
        label, value = (
            "",
            _full_label(label, option) if raw.FPDFAnnot_IsChecked(form, widget) else "",
        )
    elif kind in _CHOICES:
        chosen = (
            _string(raw.FPDFAnnot_GetOptionLabel, form, widget, index)
            for index in range(raw.FPDFAnnot_GetOptionCount(form, widget))
            if raw.FPDFAnnot_IsOptionSelected(form, widget, index)
        )
        value = ", ".join(chosen) or value
    elif kind != raw.FPDF_FORMFIELD_TEXTFIELD or (
        raw.FPDFAnnot_GetFormFieldFlags(form, widget) & raw.FPDF_FORMFLAG_TEXT_PASSWORD
    ):
        return ""
    name = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, widget).rstrip(": ")
    name = name or _string(raw.FPDFAnnot_GetFormFieldName, form, widget)
    return value and f"{_full_label(label, name)}: {value}"


def _full_label(printed: str, stored: str) -> str:
    """Combines a field's printed label and its stored name, since neither is reliable alone.

    The name may be `Text7`, and the text that is printed nearby may be about something else.
    """
    if not printed or folded(stored) == folded(printed) or not stored:
        return printed or stored
    return f"{printed} ({stored})"


def _printed_beside(
    box: Box, boxes: list[Box], page: PdfPage, layer: PdfTextPage
) -> tuple[str, str]:
    """Returns the text to the left and the right of a field, up to the neighbouring fields."""
    left, bottom, right, top = box
    middle, (start, _, end, _) = (bottom + top) / 2, page.get_bbox()
    neighbours = [other for other in boxes if _in_line(box, other)]
    start = max([start, *(other[2] for other in neighbours if other[0] < left)])
    end = min([end, *(other[0] for other in neighbours if other[0] > left)])

    def text(start: float, end: float) -> str:
        # The box's edges may touch the lines above and below.
        found = layer.get_text_bounded(start, middle - 2, end, middle + 2) if start < end else ""
        if not found.strip():
            return ""
        margin = (top - bottom) / 2 if top - bottom < 24 else 8
        found = layer.get_text_bounded(start, middle - margin, end, middle + margin)
        return " ".join(found.split()).strip("_. ") if len(found) <= _MAX_LABEL_CHARS else ""

    if page.get_rotation():
        return "", ""
    return text(start, left), text(right, min(end, right + _CAPTION_GAP)) and text(right, end)


def _printed_above(boxes: list[Box], layer: PdfTextPage) -> dict[Box, str]:
    """Returns the label above each field that clearly has one.

    Text between two fields belongs to the lower one only if the lowest field has no text below it.
    Otherwise the form may put its labels under the fields.
    """

    def text(left: float, bottom: float, right: float) -> str:
        return " ".join(layer.get_text_bounded(left, bottom, right, bottom + _LINE_GAP).split())

    found: dict[Box, str] = {}
    for box in sorted(boxes, key=lambda box: box[1]):
        left, bottom, right, top = box
        label = text(left - 4, top, right)
        is_whole = label == text(left - 12, top, right + 8) and len(label) <= _MAX_LABEL_CHARS
        below = text(left - 4, bottom - _LINE_GAP, right)
        if label and is_whole and (not below or below in found.values()):
            found[box] = label
    return found


def _in_line(box: Box, other: Box) -> bool:
    return other[1] < (box[1] + box[3]) / 2 < other[3]


def _box(annotation: Any) -> Box:
    rect = raw.FS_RECTF()
    raw.FPDFAnnot_GetRect(annotation, rect)
    (left, right), (bottom, top) = sorted((rect.left, rect.right)), sorted((rect.bottom, rect.top))
    return left, bottom, right, top


def _string(getter: Callable[..., int], *arguments: Any) -> str:
    """Calls a PDFium getter for the size, then for the UTF-16 text, and returns that."""
    size = getter(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(size)
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return buffer.raw.decode("utf-16-le", "replace").rstrip("\0").strip()
