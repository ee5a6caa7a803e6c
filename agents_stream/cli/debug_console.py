"""The debugger's prompt."""

import asyncio
import json
import re
import sys

import click

from agents_stream.cli.terminal import duration, one_line, tell
from agents_stream.cli.trace import span_lines, step_lines
from agents_stream.client.history import RunHistory
from agents_stream.core.errors import AgentsStreamError, ToolError
from agents_stream.core.jsonio import Json, decode
from agents_stream.core.wording import suggest
from agents_stream.engine.records import Decision
from agents_stream.evaluation import Debugger
from agents_stream.evaluation.scenario import InputEvent
from agents_stream.evaluation.stand_ins import TIMED_OUT
from agents_stream.expressions.javascript import UNDEFINED
from agents_stream.steps.context import Halt
from agents_stream.steps.step import Moment

# Other values stay text, or `= 2024-01-05` would be a subtraction.
_JAVASCRIPT = re.compile(r"\s*=\s*(?:'|\$args\b|\$vars\b)")
HELP = {
    "step": "go on to the next node, model call, tool call or guardrail (or just Enter)",
    "continue": "go on to the next breakpoint",
    "print": "[EXPRESSION]  JavaScript over $vars, $conversation, and $args: what goes in or out",
    "set": "PATH VALUE  change $vars.… or $args.…, as in: set $args.n = $args.n + 1",
    "result": "VALUE  answer this tool call, and don't make it",
    "fail": "MESSAGE  let this tool call fail",
    "decide": "OUTCOME [FIELDS]  answer this escalation; FIELDS is JSON",
    "break": "WHERE  [before:|after:]node|model|tool|guardrail[:NAME], or a node's name",
    "clear": "remove all breakpoints",
    "trace": "show the run so far",
    "help": "show this",
    "quit": "end the run here",
}
_SHORT = {"": "step", "s": "step", "c": "continue", "p": "print", "b": "break", "q": "quit"}


def announce(moment: Moment) -> None:
    if moment.stage == "after":
        ending = moment.subject.cause if isinstance(moment.subject, Halt) else moment.subject
        outcome = getattr(ending, "message", None) or moment.value
        tell(f"  {moment.kind} {moment.name}: {one_line(outcome)}")


def announce_event(index: int, event: InputEvent) -> None:
    gap = f", {duration(event.after)} later" if event.after else ""
    tell(f"Event {index + 1}{gap}: {one_line(event.record if event.is_record else event.input)}")


class Console:
    def __init__(self, debugger: Debugger) -> None:
        self._debugger = debugger

    async def run(self) -> None:
        debugger = self._debugger
        moment = await (debugger.resume() if debugger.breakpoints else debugger.step())
        while moment:
            self._describe(moment)
            moment = await (
                debugger.step() if await self._prompt() == "step" else debugger.resume()
            )

    async def _prompt(self) -> str:
        while True:
            click.echo("(debug) ", nl=False, err=True)
            # With no more input, the run goes on to its end.
            line = await asyncio.to_thread(sys.stdin.readline) or "continue"
            if not sys.stdin.isatty():
                tell(line.strip())
            word, _, rest = line.strip().partition(" ")
            if (command := _SHORT.get(word, word)) in ("step", "continue"):
                return command
            try:
                await self._obey(command, rest.strip())
            except AgentsStreamError as error:
                tell(str(error), "red")

    async def _obey(self, command: str, rest: str) -> None:
        debugger, (first, _, more) = self._debugger, rest.partition(" ")
        match command:
            case "print":
                tell(
                    json.dumps(
                        await debugger.inspect(rest or "$args"), indent=2, ensure_ascii=False
                    )
                )
            case "set" if "=" in first or _JAVASCRIPT.match(more):
                if not (await debugger.execute(rest)).path:
                    raise AgentsStreamError("Nothing was set. Write it as: set $args.id = 'A99'")
            case "set":
                debugger.edit(first, _value(more.strip().removeprefix("= ")))
            case "result":
                debugger.supply(_value(rest))
            case "fail":
                debugger.supply(ToolError(rest or "The call failed."))
            case "decide":
                debugger.decide(first, _value(more) if more else None)
            case "break":
                debugger.break_at(rest)
            case "clear":
                debugger.breakpoints.clear()
            case "trace":
                self._show_trace()
            case "help":
                tell("\n".join(f"{name:<9}{meaning}" for name, meaning in HELP.items()))
            case "quit":
                raise click.Abort
            case _:
                raise AgentsStreamError(f"'{command}' is no command. {suggest(command, HELP)}")

    def _describe(self, moment: Moment) -> None:
        within = f" in '{moment.step.node}'" if moment.step and moment.kind != "node" else ""
        where = f"{moment.stage} {moment.kind} {moment.name}{within}"
        tell(f"Stopped {where}: {one_line(moment.value, 400)}", "cyan")
        if moment.kind == "node" and moment.step and moment.step.context.conversation:
            tell(f"$conversation: {one_line(moment.step.scope['$conversation'], 400)}")
        if moment.result is TIMED_OUT:
            tell("It will time out, unless you decide.")
        elif isinstance(moment.result, Decision):
            tell(f"It will be decided as '{moment.result.outcome}', unless you decide otherwise.")
        if moment.kind == "escalation":
            tell(f"Answer with: decide {'|'.join(moment.subject.outcomes)}")
        elif moment.result is not UNDEFINED:
            given = getattr(moment.result, "message", moment.result)
            tell(f"It will not be called. It gives: {one_line(given)}")

    def _show_trace(self) -> None:
        for line in step_lines(RunHistory(self._debugger.outcome.traces, None, {})):
            tell(line)
        if (moment := self._debugger.moment) and moment.step:
            tell(f"{moment.step.node}  under way")
            for span in moment.step.spans[1:]:
                tell("\n".join(f"  {line}" for line in span_lines(span)))


def _value(text: str) -> Json:
    """Parse JSON, or else return the text itself."""
    try:
        return decode(text)
    except ValueError as error:
        if text.startswith(("{", "[", '"', "'")):
            raise AgentsStreamError(f"That is not valid JSON: {error}.") from None
        return text
