"""Describes every component's keys, so that the page can build a form for any of them.

Pydantic's own JSON Schemas can't serve: they don't tell a template from text or from code.
"""

import inspect
import re
from collections.abc import Callable, Mapping
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, SecretStr
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from agents_stream.core import fields
from agents_stream.core.data import Data
from agents_stream.core.jsonio import Json
from agents_stream.core.plugins import PluginError
from agents_stream.core.registry import Registry
from agents_stream.evaluation.cases import Case, Settings
from agents_stream.evaluation.evaluators.types import EVALUATOR_TYPES
from agents_stream.expressions.expression import Expression, Script
from agents_stream.expressions.templates import JsonTemplate, Template
from agents_stream.flow.monitoring import RULE_TYPES, Rule
from agents_stream.flow.settings import FlowSettings
from agents_stream.guardrails.guardrail import GUARDRAIL_CHECKS, Guardrail
from agents_stream.models.plugin import PROVIDERS
from agents_stream.models.settings import ModelSettings
from agents_stream.nodes.base import Node
from agents_stream.nodes.types import NODE_TYPES, NODES
from agents_stream.tools.base import Tool
from agents_stream.tools.plugin import ROUTING_KEYS
from agents_stream.tools.types import TOOL_TYPES, TOOLS

PUBLISHED_AGENT = "published_agent"
# The first match wins, since an Expression is also a Script, and a bool is also an int.
_KINDS: tuple[tuple[type, str], ...] = (
    (Template, "template"),
    (JsonTemplate, "value"),
    (Expression, "expression"),
    (Script, "code"),
    (SecretStr, "secret"),
    (bool, "boolean"),
    (int, "number"),
    (float, "number"),
    (dict, "json"),
    (list, "json"),
)
_FAMILIES = {Tool: "tool", Guardrail: "guardrail", Rule: "rule", ModelSettings: "model"}
_NOTED = {"duration": "duration", "node or list": "targets"}


class Shape(Data):
    """The type of a key's value, which chooses its editor."""

    kind: str
    """`text`, `template`, `value`, `expression`, `code`, `secret`, `number`, `boolean`, `duration`,
    `choice`, `field`, `targets`, `json`, `list`, `map`, `form` or `family`."""
    choices: list[Json] | None = None
    of: "Shape | None" = None
    """The shape of a list's or a map's items."""
    name: str | None = None
    """The name of the form or the family."""


class Key(Data):
    name: str
    description: str
    required: bool
    default: Json
    shared: bool
    """Whether every member of the family has this key."""
    shape: Shape


class Form(Data):
    description: str
    keys: list[Key]


class Family(Data):
    """A set of forms, one of which is chosen by the value of `key`."""

    key: str
    members: dict[str, Form]
    broken: dict[str, str] = {}
    """The installed plugins that can't be used, each with the cause and the fix."""


class Forms(Data):
    forms: dict[str, Form] = {}
    families: dict[str, Family] = {}


def describe_forms() -> Forms:
    """Describe the built-in components and the installed plugins, which this imports."""
    describer = _Describer()
    form, found = describer.form, describer.found
    routing = [key for key in form(Node, Node).keys if key.name in ROUTING_KEYS]
    common = form(Guardrail, omit="settings").keys

    def joined(own: Form, before: list[Key], after: list[Key]) -> Form:
        return Form(description=own.description, keys=[*before, *own.keys, *after])

    def node_form(kind: type[BaseModel]) -> Form:
        return form(kind, Node) if issubclass(kind, Node) else joined(form(kind, Tool), [], routing)

    tools = {PUBLISHED_AGENT if name in NODE_TYPES else name: k for name, k in TOOL_TYPES.items()}
    found.families = {
        "node": _family(NODES, node_form, {**NODE_TYPES, **tools}),
        "tool": _family(TOOLS, lambda kind: form(kind, Tool)),
        "guardrail": _family(GUARDRAIL_CHECKS, lambda kind: joined(form(kind), common, [])),
        "model": _family(PROVIDERS, form),
        "rule": Family(key="type", members={n: form(k) for n, k in RULE_TYPES.items()}),
        "evaluator": _family(EVALUATOR_TYPES, form),
    }
    found.forms |= {"flow": form(FlowSettings), "data_set": form(Settings), "case": form(Case)}
    return found


def _family(
    registry: Registry[Any],
    form: Callable[[type[BaseModel]], Form],
    built_in: Mapping[str, type[BaseModel]] | None = None,
) -> Family:
    """The built-ins' forms, then the plugins'. A broken plugin is listed, and harms no other."""
    members = {name: form(kind) for name, kind in (built_in or registry.built_in).items()}
    broken = {}
    for name, (plugin, *_) in registry.plugins().items():
        try:
            kind = registry.load(name)
            if name in members:
                raise plugin.clash()
            with plugin.loading("declares keys that have no form"):
                members[name] = form(kind)
        except PluginError as error:
            broken[name] = f"T{str(error)[1:]}."
    return Family(key=registry.key, members=members, broken=broken)


class _Describer:
    def __init__(self) -> None:
        self.found = Forms()

    def form(
        self, kind: type[BaseModel], base: type[BaseModel] | None = None, omit: str = ""
    ) -> Form:
        kind.model_rebuild()
        inherited = base.model_fields if base else {}
        keys = [
            Key(
                name=field.alias or name,
                description=_plain(" ".join((field.description or "").split())),
                required=field.is_required(),
                default=_default_of(field),
                shared=name in inherited,
                shape=self._shape(field.rebuild_annotation()),
            )
            for name, field in kind.model_fields.items()
            if name != omit
        ]
        return Form(description=_plain(inspect.cleandoc(kind.__doc__ or "")), keys=keys)

    def _shape(self, annotation: Any) -> Shape:
        origin, arguments = get_origin(annotation), get_args(annotation)
        if annotation is Any:
            return Shape(kind="json")
        if origin is Annotated:
            if get_args(fields.Field)[1] in arguments:
                return Shape(kind="field", choices=list(fields.TYPE_NAMES))
            noted = [_NOTED[note] for note in arguments if isinstance(note, str) and note in _NOTED]
            return Shape(kind=noted[0]) if noted else self._shape(arguments[0])
        if origin is Literal:
            return Shape(kind="choice", choices=list(arguments))
        if origin in (Union, UnionType):
            return self._either([self._shape(each) for each in arguments if each is not NoneType])
        if origin in (dict, list) and not arguments:
            return Shape(kind="json")
        if origin is dict:
            return Shape(kind="map", of=self._shape(arguments[1]))
        if origin in (list, set, frozenset) or arguments[1:] == (...,):
            return Shape(kind="list", of=self._shape(arguments[0]))
        return (
            self._class(annotation)
            if inspect.isclass(annotation) and not origin
            else Shape(kind="json")
        )

    def _either(self, shapes: list[Shape]) -> Shape:
        if len(shapes) > 1 and all(shape.choices for shape in shapes):
            return Shape(kind="choice", choices=[c for each in shapes for c in each.choices or ()])
        return shapes[0] if len(shapes) == 1 else Shape(kind="json")

    def _class(self, kind: type) -> Shape:
        if kind in _FAMILIES:
            return Shape(kind="family", name=_FAMILIES[kind])
        if issubclass(kind, Enum):
            return Shape(kind="choice", choices=[member.value for member in kind])
        if not issubclass(kind, BaseModel):
            return Shape(
                kind=next((name for base, name in _KINDS if issubclass(kind, base)), "text")
            )
        is_ours = kind.__module__.startswith("agents_stream.")
        module = kind.__module__.rpartition(".")[2] if is_ours else f"plugin.{kind.__module__}"
        name = f"{module}.{kind.__qualname__}"
        if name not in self.found.forms:
            self.found.forms[name] = Form(description="", keys=[])  # it may contain itself
            self.found.forms[name] = self.form(kind)
        return Shape(kind="form", name=name)


def _plain(markdown: str) -> str:
    """Replaces each link by its text, or after "See" by the path of its page."""
    return re.sub(
        r"([Ss]ee\s)?\[([^]]+)\]\(([\w#.-]+)\)",
        lambda link: f"{link[1]}docs/{link[3]}" if link[1] else link[2],
        markdown,
    )


def _default_of(field: FieldInfo) -> Json:
    is_plain = isinstance(field.default, str | int | float | list | tuple | dict)
    return to_jsonable_python(field.default, fallback=str) if is_plain else None
