"""What a token's `dropped` and `kept` say about the fields of an output that was trimmed."""

from collections.abc import Collection, Iterable

from agents_stream.core.token import Token

# Only the first so many of an output's dropped fields are listed, in sorted order.
LISTED_FIELDS = 100


def dropped_fields(token: Token, node: str) -> list[str]:
    """Those that are listed."""
    prefix = f"{node}."
    return [name.removeprefix(prefix) for name in token.dropped if name.startswith(prefix)]


def may_have_lost(
    token: Token, node: str, fields: Collection[str] | None, *, listed_only: bool = False
) -> bool:
    """Whether trimming may be why the output lacks one of these fields. None stands for all."""
    output = token.vars[node].get("output")
    if not (isinstance(output, dict) and (listed := dropped_fields(token, node))):
        return False
    absent = [field for field in (listed if fields is None else fields) if field not in output]
    if any(field in listed for field in absent):
        return True
    if listed_only or len(listed) < LISTED_FIELDS:
        return False
    return fields is None or any(
        sum(name < field for name in listed) >= LISTED_FIELDS
        for field in absent
        if field not in token.kept.get(node, ())
    )


def join_trimming(branches: Iterable[Token]) -> tuple[tuple[str, ...], dict[str, tuple[str, ...]]]:
    """`dropped` and `kept` for one token that has all that these branches carry."""
    carried: set[str] = set()
    whole: set[str] = set()
    dropped: dict[str, None] = {}
    kept: dict[str, tuple[str, ...]] = {}
    for branch in branches:
        carried |= branch.vars.keys()
        whole |= {node for node in branch.vars if not dropped_fields(branch, node)}
        dropped |= dict.fromkeys(branch.dropped)
        for node, fields in branch.kept.items():
            kept[node] = tuple(sorted({*kept.get(node, ()), *fields}))
    return (
        tuple(n for n in dropped if n not in carried and n.partition(".")[0] not in whole),
        {node: fields for node, fields in kept.items() if node not in whole},
    )
