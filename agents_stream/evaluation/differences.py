"""How the flows of two evaluations differ, word by word."""

import json
import re
from typing import Literal, TypeAlias

from rapidfuzz.distance import Indel

from agents_stream.core.jsonio import Json
from agents_stream.evaluation.history import Evaluation
from agents_stream.evaluation.snapshots import Change, changes_between

Piece: TypeAlias = tuple[Literal["equal", "delete", "insert"], str]

_WORD = re.compile(r"\w+|\s+|.")


class Difference(Change):
    """A change, and its diff."""

    pieces: list[Piece]

    @classmethod
    def of(cls, change: Change) -> "Difference":
        old = "" if change.kind == "added" else _text(change.before)
        new = "" if change.kind == "removed" else _text(change.after)
        return cls(**vars(change), pieces=_pieces(_WORD.findall(old), _WORD.findall(new)))


def differences(before: Evaluation, after: Evaluation) -> list[Difference] | None:
    """None if either was stored without its flow. Paths in the flow's own file have no prefix."""
    if not (before.snapshot and after.snapshot):
        return None
    old, new = before.snapshot.model_dump(), after.snapshot.model_dump()
    own = changes_between(old.pop("flow"), new.pop("flow"))
    return list(map(Difference.of, (*own, *changes_between(old, new))))


def _text(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


def _pieces(old: list[str], new: list[str]) -> list[Piece]:
    pieces: list[Piece] = []
    removed = added = ""
    for step in Indel.opcodes(old, new):
        was = "".join(old[step.src_start : step.src_end])
        # A space between two changed words would cut one change into many.
        if step.tag != "equal" or (was == " " and removed and added):
            removed, added = removed + was, added + "".join(new[step.dest_start : step.dest_end])
        else:
            pieces += [("delete", removed), ("insert", added), ("equal", was)]
            removed = added = ""
    return [piece for piece in (*pieces, ("delete", removed), ("insert", added)) if piece[1]]
