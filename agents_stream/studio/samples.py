"""Sample data for a draft's expressions: a run's or a typed event, and else made up from types."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from agents_stream.core import clock
from agents_stream.core.errors import AgentsStreamError, RunError
from agents_stream.core.fields import Shape, object_of
from agents_stream.core.jsonio import Json, decode, encode
from agents_stream.core.wording import clip
from agents_stream.engine.records import Trace
from agents_stream.engine.tracing import STATE_ATTRIBUTE
from agents_stream.expressions.expression import UPSTREAM
from agents_stream.expressions.references import UPSTREAM_FIELDS
from agents_stream.expressions.templates import JsonTemplate
from agents_stream.flow.file_loader import Draft
from agents_stream.flow.graph import START
from agents_stream.flow.key_template import KeyTemplate
from agents_stream.flow.scopes import ERROR
from agents_stream.monitor.store import RunStore
from agents_stream.monitor.views import RunDetail
from agents_stream.nodes.agent import AgentNode
from agents_stream.nodes.base import KeyPath
from agents_stream.nodes.for_each import ForEachNode
from agents_stream.steps.step import iso_time
from agents_stream.studio.errors import NotFound
from agents_stream.studio.hidden_values import hide

_FORMATS = {
    "date": "2030-01-31",
    "date-time": "2030-01-31T09:00:00Z",
    "email": "sample@example.com",
    "uri": "https://example.com/sample",
}


def find_run(store: RunStore, draft: Draft, path: KeyPath, run_id: str | None) -> RunDetail | None:
    """That run, or else the latest that reached the path's node or came closest. It blocks."""
    if run_id:
        if not _has_content(found := store.run(run_id)):
            fix = "It may have expired, or `traces.content` is none. Choose another sample."
            raise NotFound(f"The monitor has no data of the run {clip(run_id, 40)}. {fix}")
        return found
    scopes = draft.scopes
    nearest = sorted(scopes.upstream(path)[1:], key=lambda name: len(scopes.graph.after[name]))
    for node in filter(None, (scopes.owner_of(path), *nearest, START)):
        for run in store.runs(node=node, limit=1).runs:
            if _has_content(found := store.run(run.run_id)):
                return found
    return None


def _has_content(run: RunDetail | None) -> bool:
    return bool(run and any(attempt.trace.output is not None for attempt in run.attempts))


def made_up(schema: Json, name: str) -> Json:
    """A value of this type. With no type it is an empty object, whose fields are unknown."""
    if not isinstance(schema, dict):
        return {}
    for key in ("const", "default"):
        if schema.get(key) is not None:
            return schema[key]
    if choices := schema.get("examples") or schema.get("enum"):
        return choices[0]
    if branches := schema.get("anyOf") or schema.get("oneOf"):
        return made_up(branches[0], name)
    kind = schema.get("type")
    match next((each for each in kind if each != "null"), None) if isinstance(kind, list) else kind:
        case "string":
            return _FORMATS.get(schema.get("format", ""), f"sample {name}")
        case "number" | "integer":
            lowest = max(schema.get("minimum", 1), schema.get("exclusiveMinimum", 0) + 1)
            return min(lowest, schema.get("maximum", lowest))
        case "boolean":
            return True
        case "array":
            return [made_up(schema.get("items"), name)]
    return {key: made_up(field, key) for key, field in schema.get("properties", {}).items()}


class Sample:
    """The scope of the expression at one path. No node is run for it, and it holds no secret."""

    def __init__(self, draft: Draft, path: KeyPath, steps: Sequence[Trace]) -> None:
        """`steps` are those of a run, or empty."""
        self.scope: dict[str, Json] = {}
        self.made_up: list[KeyPath] = []
        """The parts of `scope` that neither the run nor the typed event gave."""
        self.path = path
        self._draft, self._scopes = draft, draft.scopes
        self._owner = draft.scopes.owner_of(path) or ""
        self._names = draft.scopes.names_at(path)
        # In a loop, the first item that got this far.
        self._place = dict(enumerate(next((s.place for s in steps if s.node == self._owner), ())))
        self._steps = {
            step.node: step
            for step in steps
            if step.status not in ("resumed", "refused")
            and all(index == self._place.get(depth, 0) for depth, index in enumerate(step.place))
        }

    @property
    def names(self) -> dict[str, Json]:
        """The scope, with upstream's fields in `$metadata`."""
        names = {name: value for name, value in self.scope.items() if name != UPSTREAM}
        return names | {"$metadata": self.scope["$metadata"] | self.scope[UPSTREAM]}

    async def build(self, event: dict[str, Json] | None) -> "Sample":
        """Raises AgentsStreamError if the typed event doesn't fit the draft's input."""
        names, scope = self._names, self.scope
        start = self._entry(START) if event is None else {"output": self._accepted(event)}
        upstream = self._scopes.upstream(self.path)[1:]
        entries = {name: self._entry(name) for name in upstream if self._has_run(name)}
        self._put("$vars", {START: start} | entries)
        event = scope["$vars"][START]["output"]
        self._add_metadata(event)
        if "$event" in names:
            scope["$event"] = event
            # For a wait it is a later event, and in `input.when` it stands for the record.
            if self._owner != START or ("$vars", START, "output") in self.made_up:
                self.made_up.append(("$event",))
        if "$conversation" in names:
            await self._add_conversation(event)
        if "$item" in names:
            await self._add_item(self._owner)
        if "$inputs" in names:
            await self._add_inputs()
        if "$args" in names:
            await self._add_arguments()
        if "$vars" not in names:
            del scope["$vars"]
        return self

    def _put(self, name: str, value: Json) -> None:
        # Before any JavaScript sees it, which could disguise a secret.
        self.scope[name] = hide(decode(encode(value)))

    def _make_up(self, schema: Json, *keys: str) -> Json:
        self.made_up.append(keys)
        return made_up(schema, keys[-1].removeprefix("$"))

    def _accepted(self, event: dict[str, Json]) -> dict[str, Json]:
        fields = self._scopes.event.get("properties", {})
        declared = {name: field for name, field in fields.items() if field}  # not `input.id` alone
        try:
            return Shape(object_of(declared, others=True)).accept(event)
        except ValueError as error:
            raise AgentsStreamError(f"The event doesn't fit the flow's input: {error}.") from None

    def _has_run(self, name: str) -> bool:
        """A node that the run went around is undefined, as it was for the run."""
        graph = self._scopes.graph
        if name in self._steps or name == self._owner:
            return True
        if self._owner in graph.vertices:
            return self._owner not in self._steps or name in graph.always_before(self._owner)
        ends = [end for end in self._scopes.top_level if not graph.after[end]]
        return not self._steps or all(name in {end, *graph.always_before(end)} for end in ends)

    def _entry(self, name: str) -> dict[str, Json]:
        step, node = self._steps.get(name), self._scopes.nodes.get(name)
        schema, keys = self._scopes.output_of(name), ("$vars", name, "output")
        if step and step.status == "failed" and step.error and node and node.on_error:
            return {"error": step.error.model_dump()}
        if not (step and step.status == "succeeded"):
            entry = {"output": self._make_up(schema, *keys)}
            if node and node.on_error:
                entry["error"] = self._make_up(ERROR, "$vars", name, "error")
            return entry
        if not isinstance(step.output, dict):
            return {"output": step.output}
        fields = schema.get("properties", {})  # the draft may declare more than the run had
        new = [
            key for key in schema.get("required", ()) if fields.get(key) and key not in step.output
        ]
        return {"output": step.output | {k: self._make_up(fields[k], *keys, k) for k in new}}

    def _add_metadata(self, event: Json) -> None:
        known = {"node": self._owner, "flow": self._draft.root.get("name")}
        if start := self._steps.get(START):
            known |= start.model_dump(include={"run_id", "event_id", "flow_version", "tenant"})
            known["started_at"] = iso_time(start.started_at)
        now = {"const": iso_time(clock.now())}
        schemas = {"headers": {}, "envelope": {"const": event}, "started_at": now, "timestamp": now}
        values = {
            key: known[key]
            if key in known
            else self._make_up(schemas.get(key, {"type": "string"}), "$metadata", key)
            for key in self._names["$metadata"]["properties"]
        }
        self._put("$metadata", {k: v for k, v in values.items() if k not in UPSTREAM_FIELDS})
        self._put(UPSTREAM, {key: values[key] for key in UPSTREAM_FIELDS})

    async def _add_conversation(self, event: Json) -> None:
        start, declared = self._steps.get(START), self._draft.root.get("conversation")
        state = start.spans[0].attributes.get(STATE_ATTRIBUTE) if start and start.spans else None
        if state is None:
            self.made_up.append(("$conversation", "state"))
            state = declared.get("state", {}) if isinstance(declared, dict) else {}
        key, template = None, self._draft.code.get(("conversation", "key"))
        with suppress(RunError):
            key = isinstance(template, KeyTemplate) and await template.key(self.scope)
        key = key or self._make_up({"type": "string"}, "$conversation", "key")
        events = self._make_up({"const": [event]}, "$conversation", "events")
        self._put("$conversation", {"key": key, "state": state, "events": events})

    async def _add_item(self, inner: str) -> int:
        """Set `$item` for each loop around a node, from the outermost. Returns their count."""
        if not (name := self._scopes.graph.vertices[inner].loop):
            return 0
        depth = await self._add_item(name)
        loop, items, index = self._scopes.nodes.get(name), None, self._place.get(depth, 0)
        with suppress(RunError):
            items = isinstance(loop, ForEachNode) and await loop.items.value(self.scope)
        found = items[index : index + 1] if isinstance(items, list) else []
        # An empty object is what a list of no declared type is made up of.
        self._put("$item", found[0] if found and found[0] != {} else self._make_up({}, "$item"))
        self._put("$index", index)
        return depth + 1

    async def _add_inputs(self) -> None:
        agent = self._scopes.nodes[self._owner]
        bound = agent.inputs if isinstance(agent, AgentNode) else {}
        await self._add_bound("$inputs", {key: given.value for key, given in bound.items()})

    async def _add_arguments(self) -> None:
        within = self._scopes.within(self.path)
        tools = self._scopes.nodes[self._owner].all_tools()
        bound = next((tool.args for path, tool in tools if within[: len(path)] == path), {})
        await self._add_bound("$args", bound)

    async def _add_bound(self, name: str, templates: Mapping[str, JsonTemplate]) -> None:
        """Set a name's fields from the templates that bind them, and make up the others."""
        values, fields = {}, self._names[name].get("properties", {})
        for key, template in templates.items():
            with suppress(RunError):
                values[key] = await template.defined_value(self.scope)
        rest = {k: self._make_up(field, name, k) for k, field in fields.items() if k not in values}
        self._put(name, values | rest)
