"""Describes every component's keys, so that the page can build a form for any of them.

Pydantic's own JSON Schemas can't serve: they don't tell a template from text or from code.
"""

import inspect
import re
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, SecretStr
from pydantic.fields import FieldInfo

from agents_stream.core import fields
from agents_stream.core.data import Data
from agents_stream.core.jsonio import Json
from agents_stream.evaluation.dataset import Case, Settings
from agents_stream.evaluation.evaluators.types import EVALUATORS
from agents_stream.expressions.expression import Expression, Script
from agents_stream.expressions.templates import JsonTemplate, Template
from agents_stream.flow.monitoring import RULE_TYPES, Rule
from agents_stream.flow.settings import FlowSettings
from agents_stream.guardrails.guardrail import CHECKS, Guardrail
from agents_stream.nodes.base import Node
from agents_stream.nodes.types import NODE_TYPES
from agents_stream.tools.base import Tool
from agents_stream.tools.types import TOOL_TYPES

PUBLISHED_AGENT = "published_agent"
_ROUTING = ("next", "on_error", "retry")
# The first that fits counts, since an Expression is a Script, and a bool an int.
_KINDS: tuple[tuple[type, str], ...] = (
    (Template, "template"),
    (JsonTemplate, "value"),
    (Expression, "expression"),
    (Script, "code"),
    (SecretStr, "secret"),
    (bool, "boolean"),
    (int, "number"),
    (float, "number"),
)
_NOTED = {"duration": "duration", "node or list": "targets"}


class Shape(Data):
    """What a value looks like."""

    kind: str
    """`text`, `template`, `value`, `expression`, `code`, `secret`, `number`, `boolean`, `duration`,
    `choice`, `field`, `targets`, `json`, `list`, `map`, `form` or `family`."""
    choices: list[Json] | None = None
    of: "Shape | None" = None
    """Of a list's or a map's items."""
    name: str | None = None
    """Of the form or the family."""


class Key(Data):
    name: str
    description: str
    required: bool
    default: Json
    shared: bool
    """Whether the whole family has it."""
    shape: Shape


class Form(Data):
    description: str
    keys: list[Key]


class Family(Data):
    """Forms of which one key chooses one."""

    key: str
    members: dict[str, Form]


class Forms(Data):
    forms: dict[str, Form] = {}
    families: dict[str, Family] = {}


def describe_forms() -> Forms:
    describer = _Describer()
    form, found = describer.form, describer.found
    routing = [key for key in form(Node, Node).keys if key.name in _ROUTING]
    common = form(Guardrail, omit="settings").keys

    def joined(own: Form, before: list[Key], after: list[Key]) -> Form:
        return Form(description=own.description, keys=[*before, *own.keys, *after])

    tools = {name: form(kind, Tool) for name, kind in TOOL_TYPES.items()}
    nodes = {name: form(kind, Node) for name, kind in NODE_TYPES.items()}
    for name, tool in tools.items():
        nodes[PUBLISHED_AGENT if name in nodes else name] = joined(tool, [], routing)
    checks = {name: joined(form(kind), common, []) for name, kind in CHECKS.items()}
    found.families = {
        "node": Family(key="type", members=nodes),
        "tool": Family(key="type", members=tools),
        "guardrail": Family(key="check", members=checks),
        "rule": Family(key="type", members={n: form(k) for n, k in RULE_TYPES.items()}),
        "evaluator": Family(key="type", members={n: form(k) for n, k in EVALUATORS.items()}),
    }
    found.forms |= {"flow": form(FlowSettings), "data_set": form(Settings), "case": form(Case)}
    return found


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
                description=_plain(field.description or ""),
                required=field.is_required(),
                default=_default_of(field),
                shared=name in inherited,
                shape=self._shape(field.rebuild_annotation()),
            )
            for name, field in kind.model_fields.items()
            if name != omit
        ]
        return Form(description=inspect.cleandoc(kind.__doc__ or ""), keys=keys)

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
        if kind in (Tool, Guardrail, Rule):
            return Shape(kind="family", name=kind.__name__.lower())
        if not issubclass(kind, BaseModel):
            return Shape(
                kind=next((name for base, name in _KINDS if issubclass(kind, base)), "text")
            )
        name = f"{kind.__module__.rpartition('.')[2]}.{kind.__name__}"
        if name not in self.found.forms:
            self.found.forms[name] = Form(description="", keys=[])  # it may hold itself
            self.found.forms[name] = self.form(kind)
        return Shape(kind="form", name=name)


def _plain(markdown: str) -> str:
    """On one line, with the name of its page in place of a link."""
    return re.sub(r"\[[^]]+\]\(([\w#.-]+)\)", r"docs/\1", " ".join(markdown.split()))


def _default_of(field: FieldInfo) -> Json:
    is_plain = isinstance(field.default, str | int | float | list | dict)
    return field.default if is_plain else None
