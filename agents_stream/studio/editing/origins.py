"""Finds which entry of the old content each entry of the edited content came from."""

import re
from decimal import Decimal

from agents_stream.core.jsonio import Json

Key = str | int

EDGES = frozenset({"next", "on_error", "on_timeout", "default"})
"""The keys that connect nodes. Adding a node changes them in its neighbours."""
ALIKE = 0.5
_LONGEST_EXACT = 2**53


def same(old: Json, new: Json) -> bool:
    """Compare two values, allowing that JavaScript rounds long numbers and sorts numeric keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        in_order = [k for k in old if not k.isdigit()] == [k for k in new if not k.isdigit()]
        return in_order and old.keys() == new.keys() and all(same(old[k], new[k]) for k in old)
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(same, old, new))
    if type(old) is int and type(new) in (int, float) and _LONGEST_EXACT < abs(old) < 1e308:
        return new in (old, float(old) if type(new) is float else Decimal(repr(float(old))))
    return bool(old == new) and isinstance(old, bool) == isinstance(new, bool)


def origins(old: Json, new: Json) -> dict[Key, Key]:
    """Map each key or index of `new` to the one that it had in `old`. A new entry has none."""
    return _of_items(old, new) if isinstance(new, list) else _of_keys(old, new)


def likeness(old: Json, new: Json) -> float:
    """Return how much of `old` is still in `new`, from 0 to 1."""
    if same(old, new):
        return 1
    if isinstance(old, dict) and isinstance(new, dict):
        keys = old.keys() - EDGES
        return sum(likeness(old[k], new[k]) for k in keys & new.keys()) / max(len(keys), 1)
    had, has = (set(re.findall(r"\w+", str(each))) for each in (old, new))
    return len(had & has) / (len(had | has) + 1)


def _of_keys(old: dict[str, Json], new: dict[str, Json]) -> dict[Key, Key]:
    """A key may have been renamed, and its old name may have been given to another."""
    changed = {key for key in old.keys() & new.keys() if not same(old[key], new[key])}
    kept = (old.keys() & new.keys()) - {key for key in changed if isinstance(old[key], dict)}
    olds = [(at, key) for at, key in enumerate(old) if key not in kept]
    scored: list[tuple[float, int, Key, Key]] = []
    for index, key in enumerate(new):
        for at, was in () if key in kept else olds:
            score = likeness(old[was], new[key])
            if key == was or score >= (ALIKE if isinstance(old[was], dict) else 1):
                # Of a node and its copy, the node comes first.
                scored.append((score + ALIKE * (key == was), index + at, key, was))
    return {key: key for key in kept} | _best_pairs(scored)


def _of_items(old: list[Json], new: list[Json]) -> dict[Key, Key]:
    found: dict[Key, Key] = {
        index: index for index, pair in enumerate(zip(old, new, strict=False)) if same(*pair)
    }
    gone = [at for at in range(len(old)) if at not in found]
    for index, item in enumerate(new):
        equal = (at for at in gone if same(old[at], item))
        if index not in found and (at := next(equal, None)) is not None:
            found[index] = at
            gone.remove(at)
    added = [index for index in range(len(new)) if index not in found]
    return found | _best_pairs(
        [(likeness(old[at], new[i]), abs(at - i), i, at) for i in added for at in gone]
    )


def _best_pairs(scored: list[tuple[float, int, Key, Key]]) -> dict[Key, Key]:
    """Pair each key at most once: by the highest score, and then by the lowest rank."""
    pairs: dict[Key, Key] = {}
    taken = set()
    for _, _, key, was in sorted(scored, key=lambda each: (-each[0], each[1])):
        if key not in pairs and was not in taken:
            pairs[key] = was
            taken.add(was)
    return pairs
