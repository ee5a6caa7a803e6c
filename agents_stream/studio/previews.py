"""Evaluates a draft's templates, conditions and scripts on sample data, as a run would."""

import re
from collections.abc import Callable
from functools import reduce
from itertools import chain, zip_longest
from operator import getitem

from agents_stream.core.data import Data
from agents_stream.core.errors import RunError
from agents_stream.core.jsonio import Json, as_text
from agents_stream.core.source import fill_variables, split_code
from agents_stream.core.wording import clip
from agents_stream.expressions.expression import Condition, Script
from agents_stream.expressions.javascript import UNDEFINED, Limits
from agents_stream.expressions.references import Reference
from agents_stream.expressions.templates import Template, ValueTemplate, expressions_in
from agents_stream.flow.file_loader import Draft
from agents_stream.flow.key_template import KeyTemplate
from agents_stream.nodes.base import KeyPath, Node
from agents_stream.nodes.script import ScriptNode
from agents_stream.steps.outcomes import Failed
from agents_stream.studio.samples import Sample
from agents_stream.tools.web import in_url

MAX_CHARS = 20_000
MOST = Limits(seconds=5, megabytes=256)
"""What a script gets at most, whatever its node allows."""


class Preview(Data):
    """What one field gives. With `error` or `unknown` it has no `value`."""

    value: Json = None
    """Past 20,000 characters, its JSON as text, without the middle."""
    error: str | None = None
    """Why a run with this data would fail here."""
    unknown: str | None = None
    """Why the sample can't tell."""
    made_up: list[str] = []
    """The parts of the sample that it reads and that were made up from types."""


async def preview(draft: Draft, sample: Sample) -> Preview | None:
    """None if the draft has no JavaScript at or under the sample's path."""
    path = sample.path
    inside = [code for at, code in draft.code.items() if at[: len(path)] == path]
    scripts = [code for code in inside if type(code) is Script]
    scripts += [expression for _, expression in expressions_in(inside, "")]
    if not scripts:
        is_unclosed = "never closed" in draft.errors.get(path, "")
        return Preview(unknown="Close the `{{` with `}}`.") if is_unclosed else None
    reads = [read for script in scripts for read in script.references if not read.quoted]
    made_up = [keys for keys in sample.made_up if any(_overlaps(read, keys) for read in reads)]
    result = Preview(made_up=list(dict.fromkeys(".".join(map(str, keys)) for keys in made_up)))
    if unknown := next(filter(None, (_unknown(read, draft, sample) for read in reads)), None):
        return result.replace(unknown=unknown)
    try:
        value = await _evaluate(draft, path, sample)
    except RunError as error:
        # The draft has no lines.
        return result.replace(error=re.sub(r"(?<=\}\}) on line \d+", "", error.message))
    is_long = len(as_text(value)) > MAX_CHARS
    return result.replace(value=clip(as_text(value), MAX_CHARS) if is_long else value)


async def _evaluate(draft: Draft, path: KeyPath, sample: Sample) -> Json:
    code, scope = draft.code.get(path), sample.scope
    written: Json = reduce(getitem, path, draft.root)
    if isinstance(code, Condition):
        return await code.holds(scope)
    if isinstance(code, Script):
        return await _run(code, draft.scopes.nodes.get(draft.scopes.owner_of(path) or ""), sample)
    if isinstance(code, ValueTemplate) and code.lone:
        is_state = draft.scopes.within(path)[:1] == ("remember",)
        return await (code.defined_value if is_state else code.value)(scope)
    if isinstance(code, KeyTemplate):
        key = await code.key(scope)
        return key if code.lone else await _text(code, written.written, sample)
    if code:
        is_url = path[-1] == "url" and not isinstance(code, ValueTemplate)
        return await _text(code, written.written, sample, in_url if is_url else str)
    if isinstance(written, dict):
        return {key: await _evaluate(draft, (*path, key), sample) for key in written}
    if isinstance(written, list):
        return [await _evaluate(draft, (*path, index), sample) for index in range(len(written))]
    return getattr(written, "written", written)


async def _text(
    template: Template, written: str, sample: Sample, escape: Callable[[str], str] = str
) -> str:
    """As `Template.text`, but each `${VAR}` stays, since its value may be a secret."""
    literals = fill_variables(split_code(written)[0], lambda name, _: f"${{{name}}}").split("\0")
    data = [*map(escape, await template.data(sample.scope))]
    return "".join(chain.from_iterable(zip_longest(literals, data, fillvalue="")))


async def _run(script: Script, node: Node | None, sample: Sample) -> Json:
    if not isinstance(node, ScriptNode):
        output = await script.run(sample.scope, Limits())
        return None if output is UNDEFINED else output
    limits = Limits(min(node.time_limit, MOST.seconds), min(node.memory_mb, MOST.megabytes))
    outcome = node.outcome_of(await script.run(sample.scope, limits))
    if isinstance(outcome, Failed):
        raise RunError(outcome.code, outcome.message)
    return outcome.output


def _overlaps(read: Reference, keys: KeyPath) -> bool:
    return all(one == other for one, other in zip((read.name, *read.keys), keys, strict=False))


def _unknown(read: Reference, draft: Draft, sample: Sample) -> str | None:
    """A read may find nothing only because the sample lacks what no type declares."""
    owner, keys = draft.scopes.owner_of(sample.path), (read.name, *read.keys)
    is_broken = owner in draft.scopes.graph.vertices and owner not in draft.scopes.nodes
    if is_broken and read.name not in sample.scope:
        return f"{read.name} is unknown while this node has errors."
    value: Json = sample.names
    found: KeyPath = ()
    while keys[len(found) :] and _has(value, key := keys[len(found)]):
        value, found = value[key], (*found, key)
    # A value of no declared type is made up as an empty object.
    lacks = value == {} if found == keys else isinstance(value, dict) and not read.has_fallback
    if lacks and any(found[: len(each)] == each for each in sample.made_up):
        return f"The sample has no {read.text}: no type is declared for it, and no run gave it."
    return None


def _has(value: Json, key: str | int) -> bool:
    if isinstance(value, list):
        return key in range(len(value))
    return isinstance(value, dict) and key in value
