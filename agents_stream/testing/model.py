"""A model whose replies a test has written."""

import inspect
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace

from agents_stream.core.errors import RunError
from agents_stream.core.jsonio import Json, as_text, decode, encode
from agents_stream.core.wording import clip, suggest
from agents_stream.models.chat import Call, Message, Reply, Request
from agents_stream.steps.context import Usage


@dataclass(frozen=True)
class ModelCall:
    """One request that a node has made of its model."""

    node: str
    """The node's name or, for a published agent, the agent's."""
    request: Request
    history_turns: int = 0
    """How many of the request's first messages are the agent's `history`."""

    @property
    def system(self) -> str:
        return self.request.system

    @property
    def prompt(self) -> str:
        """The first user message after any history, as the model was sent it: after masking."""
        messages = self.request.messages[self.history_turns :]
        return next(each.text for each in messages if each.role == "user")

    @property
    def history(self) -> list[str]:
        """The earlier prompts and answers that the model was sent, oldest first."""
        return [each.text for each in self.request.messages[: self.history_turns]]

    @property
    def tools(self) -> list[str]:
        """The names of the tools on offer."""
        return [tool.name for tool in self.request.tools]

    @property
    def tool_results(self) -> list[str]:
        """What the conversation's tool calls have returned so far."""
        return [each.text for each in self.request.messages if each.role == "tool"]


def tool_call(name: str, /, **arguments: Json) -> Call:
    """A reply that calls a tool. A tuple of them calls several at once."""
    return Call("", name, decode(encode(arguments)))


def model_error(message: str) -> RunError:
    """A reply that makes the model call fail, as when its provider rejects the request."""
    return RunError("model_rejected", message)


class ScriptedModel:
    """Gives the replies that it was made with, and keeps each request in `calls`.

    A script is a list of replies, each given once, or else one reply that is given every time.
    Keywords give the nodes of those names scripts of their own. A reply is text, a dict of typed
    outputs, a `tool_call`, a `model_error`, or a function from a ModelCall to one of these.
    """

    def __init__(self, script: Json = None, /, **by_node: Json) -> None:
        self.calls: list[ModelCall] = []
        self.scripts: dict[str | None, Json] = {None: script}
        self.scripts.update(by_node.items())
        self._used = dict.fromkeys(self.scripts, 0)

    @property
    def unused(self) -> list[Json]:
        """The replies that are left in scripts that are lists."""
        lists = [(name, each) for name, each in self.scripts.items() if isinstance(each, list)]
        return [reply for name, script in lists for reply in script[self._used[name] :]]

    async def reply_to(self, call: ModelCall) -> Json:
        """Raises AssertionError if the script has no reply left."""
        self.calls.append(call)
        owner = call.node if call.node in self.scripts else None
        reply, used = self.scripts[owner], self._used[owner]
        self._used[owner] += 1
        if reply is None or (isinstance(reply, list) and used >= len(reply)):
            had = f"all {len(reply)} have been used" if reply else "it has none"
            raise AssertionError(
                f"'{call.node}' asked the scripted model for a reply, and {had}. Add one, as in "
                f"ScriptedModel({call.node}=…). The last message was: "
                f"{clip(call.request.messages[-1].text, 500)}"
            )
        reply = reply[used] if isinstance(reply, list) else reply
        reply = reply(call) if callable(reply) else reply
        return await reply if inspect.isawaitable(reply) else reply


class ScriptedProvider:
    """Puts a ScriptedModel in the place of a provider, under the real retry and tracing code."""

    def __init__(self, model: ScriptedModel, on_mistake: Callable[[Exception], RunError]) -> None:
        self.node = ContextVar("node", default="")
        """The node that is about to call the model."""
        self.history_turns = ContextVar("history_turns", default=0)
        self._model = model
        self._on_mistake = on_mistake

    async def open(self) -> None:
        """There is nothing to connect to."""

    async def complete(self, request: Request) -> Reply:
        # An agent goes on adding to its list of messages.
        request = replace(request, messages=list(request.messages))
        try:
            # A guardrail's judge, or a tool, may call the model too, with one message.
            turns = self.history_turns.get() if len(request.messages) > 1 else 0
            reply = await self._model.reply_to(ModelCall(self.node.get(), request, turns))
            message = None if isinstance(reply, RunError) else _as_message(reply, request)
        except Exception as error:
            raise self._on_mistake(error) from None
        if message is None:
            raise RunError(reply.code, reply.message)
        written = Request("", [message]).estimate_tokens()
        usage = Usage(model_calls=1, input_tokens=request.estimate_tokens(), output_tokens=written)
        return Reply(message, "stop", usage)


def _as_message(reply: Json, request: Request) -> Message:
    calls: Sequence[Json] = reply if isinstance(reply, tuple) else [reply]
    if not any(isinstance(call, Call) for call in calls):
        return Message("assistant", as_text(reply), author="scripted")
    if not all(isinstance(call, Call) for call in calls):
        raise AssertionError("A tuple holds tool calls made at once. Put a script in a list.")
    offered = [tool.name for tool in request.tools]
    for call in calls:
        if call.name not in offered:
            fix = suggest(call.name, offered)
            raise AssertionError(f"The script calls '{call.name}', which is not on offer. {fix}")
    turn = len(request.messages)
    numbered = [
        Call(f"call_{turn}_{index}", call.name, decode(encode(call.arguments)))
        for index, call in enumerate(calls)
    ]
    return Message("assistant", "", numbered, author="scripted")
