"""Where a token goes when a node is done with it. Every path leads to exactly one end."""

from datetime import UTC, datetime

from agents_stream.core.jsonio import Json
from agents_stream.core.step import scope_of
from agents_stream.core.token import (
    Answer,
    Branch,
    Cause,
    Delivery,
    Halt,
    Iteration,
    Status,
    Token,
    Usage,
)
from agents_stream.flow.flow import Flow
from agents_stream.flow.messages import End, Move, Send, send_reply, send_token
from agents_stream.flow.records import Result
from agents_stream.flow.variables import Variables
from agents_stream.guardrails.masks import present_in


class Router:
    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self.variables = Variables(flow)
        self.keeps_all = False
        """For a debugger, which shows variables that nothing further on reads."""

    def enter(self, token: Token, loop: str | None = None) -> Send:
        """Into the first node of the flow, or of a loop."""
        return self._to(self._flow.graph.entries[loop], token)

    async def after_success(
        self, node: str, token: Token, output: Json, targets: tuple[str, ...]
    ) -> list[Move]:
        """Raises RunError if the flow's `output` can't be worked out."""
        token = _having_run(token, node, {"output": output})
        if targets:
            return self._onward(node, token, targets)
        template = self._flow.settings.output
        if template and not token.frames:
            output = await template.value(scope_of(self._flow.name, node, token))
        return [self._end(token, "succeeded", output, None, [])]

    def after_halt(self, node: str, token: Token, halt: Halt, *, catch: bool = True) -> list[Move]:
        declared = self._flow.nodes.get(node)
        if catch and halt.status == "failed" and declared and declared.on_error:
            token = _having_run(token, node, {"error": halt.cause.model_dump()})
            return self._onward(node, token, declared.on_error)
        token = token.replace(halt=halt, visit=None)
        return [self._end(token, halt.status, None, halt.cause, halt.restart)]

    def after_failure(self, node: str, token: Token, cause: Cause, *, catch: bool) -> list[Move]:
        halt = Halt(status="failed", cause=cause, restart=[Delivery(node=node, token=token)])
        return self.after_halt(node, token, halt, catch=catch)

    def give_up(self, node: str, token: Token, cause: Cause) -> list[Move]:
        """Fail a run whose token is too large to keep. It can't be retried."""
        halt = Halt(status="failed", cause=cause, restart=[])
        return self.after_halt(node, emptied(token, halt), halt, catch=False)

    def _onward(self, node: str, token: Token, targets: tuple[str, ...]) -> list[Move]:
        if len(targets) == 1:
            return [self._to(targets[0], token)]
        merge = self._flow.graph.forks[node, targets].merge
        moves: list[Move] = []
        for index, target in enumerate(targets):
            branch = Branch(fork=node, merge=merge, index=index, count=len(targets))
            # The merge adds the branches' usage up, so only one carries what came before.
            usage = Usage() if index else token.usage
            moves.append(
                self._to(target, token.replace(frames=(*token.frames, branch), usage=usage))
            )
        return moves

    def _to(self, node: str, token: Token) -> Send:
        return send_token(
            self._flow.name, node, token if self.keeps_all else self.variables.trim(token, node)
        )

    def _end(
        self,
        token: Token,
        status: Status,
        output: Json,
        cause: Cause | None,
        restart: list[Delivery],
    ) -> Move:
        frame = token.frames[-1] if token.frames else token.parent
        if isinstance(frame, Branch):
            return send_token(self._flow.name, frame.merge, token)
        if frame is not None:
            masks = present_in([output, cause], token.masks)
            answer = Answer(
                status=status,
                output=output,
                cause=cause,
                usage=token.usage,
                masks=masks if isinstance(frame, Iteration) else {name: name for name in masks},
                matched=present_in(output, token.matched),
            )
            return send_reply(frame.reply_to, answer)
        result = Result(
            run_id=token.run_id,
            event_id=token.event_id,
            flow_version=token.flow_version,
            continued_under=token.continued_under,
            status=status,
            output=output,
            error=cause,
            usage=token.usage,
            started_at=token.started_at,
            finished_at=datetime.now(UTC),
            retry_of=token.origin.retry_of,
            origin=token.origin,
        )
        return End(result, restart)


def emptied(token: Token, halt: Halt) -> Token:
    """The halted token without the run's data, for when it is too large to keep."""
    frames = tuple(
        frame.model_copy(update={"item": None}) if isinstance(frame, Iteration) else frame
        for frame in token.frames
    )
    return token.replace(
        vars={}, dropped=(), kept={}, masks={}, matched={}, frames=frames, visit=None, halt=halt
    )


def _having_run(token: Token, node: str, entry: dict[str, Json]) -> Token:
    return token.replace(vars=token.vars | {node: entry}, last=(node,), visit=None, halt=None)
