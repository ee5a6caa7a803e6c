"""The `python` tool."""

import builtins
import inspect
from functools import cached_property
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model, model_validator
from pydantic_core import to_json

from agents_stream.core.errors import ToolError, UnknownOutcome
from agents_stream.core.fields import Schema
from agents_stream.core.jsonio import Json, decode, well_formed
from agents_stream.core.resources import Resources
from agents_stream.core.wording import clip, describe, suggest
from agents_stream.functions.function import Function
from agents_stream.tools.action import Action, Invocation
from agents_stream.tools.base import Tool

KEY_PARAMETER = "idempotency_key"
_MAX_CAUSES = 10


class PythonTool(Tool):
    """A function, sync or async. Its type hints are the schema, its docstring the description."""

    function: Function
    """`module:name`, from the flow's folder. A parameter `idempotency_key` is given the key."""

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        signature = inspect.signature(self.function.target, eval_str=True)
        return [
            parameter
            for parameter in signature.parameters.values()
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        ]

    @cached_property
    def _arguments(self) -> builtins.type[BaseModel]:
        # Aliases, because a parameter may be named like one of BaseModel's own attributes.
        fields: dict[str, Any] = {
            f"the_{p.name}": (
                Any if p.annotation is p.empty else p.annotation,
                Field(alias=p.name) if p.default is p.empty else Field(p.default, alias=p.name),
            )
            for p in self._parameters
            if p.name != KEY_PARAMETER
        }
        return create_model("arguments", __config__=ConfigDict(extra="forbid"), **fields)

    @model_validator(mode="after")
    def _hints_make_a_schema(self) -> Self:
        try:
            names = self.declared_arguments()["properties"]
        except Exception as error:
            raise ValueError(
                f"the type hints of '{self.function.reference}' don't describe JSON "
                f"({describe(error).splitlines()[0]}). Use JSON types, dataclasses or "
                "pydantic models"
            ) from None
        for name in self.args:
            if name not in names:
                raise ValueError(f"the function takes no argument '{name}'. {suggest(name, names)}")
        return self

    def declared_arguments(self) -> Schema:
        schema = self._arguments.model_json_schema()
        for part in (schema, *schema["properties"].values()):
            part.pop("title", None)
        return schema

    async def open(self, name: str, resources: Resources) -> list[Action]:
        description = self.description or inspect.getdoc(self.function.target) or ""
        schema = self.declared_arguments()
        return [Action(self, name, description, schema, self._call, in_process=True)]

    async def _call(self, call: Invocation) -> Json:
        try:
            # By way of JSON, so that the function gets a copy that it is free to change.
            typed = self._arguments.model_validate_json(to_json(call.arguments))
        except ValidationError as error:
            causes = "; ".join(
                f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()
            )
            raise ToolError(f"Invalid arguments: {clip(causes, 1000)}") from None
        values = {p.name: getattr(typed, f"the_{p.name}", call.key) for p in self._parameters}
        positional = [values.pop(p.name) for p in self._parameters if p.kind is p.POSITIONAL_ONLY]
        try:
            result = await self.function(*positional, **values)
        except (Exception, SystemExit) as error:
            kind = UnknownOutcome if _was_interrupted(error) else ToolError
            raise kind(clip(well_formed(describe(error)), 2000)) from error
        try:
            return decode(to_json(result, inf_nan_mode="null"))
        except ValueError as error:
            raise UnknownOutcome(
                f"'{self.function.reference}' returned something that is not JSON: {error}"
            ) from None


def _was_interrupted(error: BaseException | None) -> bool:
    """Whether a timeout or a lost connection caused the error. Client libraries wrap those."""
    for _ in range(_MAX_CAUSES):
        if isinstance(
            error, UnknownOutcome | TimeoutError | ConnectionResetError | BrokenPipeError
        ):
            return True
        error = error and (error.__cause__ or error.__context__)
    return False
