from collections.abc import Iterator
from functools import partial
from pathlib import Path

import click

from agents_stream.cli.common import with_client
from agents_stream.cli.options import broker_options, flow_argument, json_option
from agents_stream.cli.terminal import duration, one_line, say, say_json, tell
from agents_stream.client.client import Client, check_run_id
from agents_stream.client.history import RunHistory
from agents_stream.core.errors import AgentsStreamError
from agents_stream.core.jsonio import Json
from agents_stream.core.wording import plural
from agents_stream.engine.tracing import STATE_ATTRIBUTE
from agents_stream.flow.outline import Outline, load_outline
from agents_stream.runtime.pending import PendingStep
from agents_stream.steps.spans import TOOL_REQUEST, Span


@click.command()
@flow_argument
@click.argument("run_id")
@json_option
@broker_options
def trace(flow_file: Path, run_id: str, as_json: bool, bootstrap: str | None) -> None:
    """Show a run step by step, with durations, model calls, tool calls and outputs."""
    flow = load_outline(flow_file).name
    history = fetch_history(bootstrap, flow, run_id)
    if receipt := history.receipt:
        how = "merged into the burst" if receipt.status == "merged" else "delivered to a `wait`"
        taken = f"Event {run_id} started no run. It was {how} of run {receipt.run_id}."
        (tell if as_json else say)(taken)
        run_id = receipt.run_id
    if as_json:
        for step in history.steps:
            say_json(step)
        return
    for line in (*_heading(run_id, history), "", *step_lines(history)):
        say(line)
    if not history.result:
        ask = partial(Client.pending_steps, run_id=run_id, steps=history.steps)
        for pending in with_client(bootstrap, Outline(flow), ask):
            say(_pending_line(pending))


def _pending_line(step: PendingStep) -> str:
    name = step.node + "".join(f"[{index}]" for index in step.place)
    failing = step.failing and f"{plural(step.failing.attempts, 'attempt')}: {step.failing.error}"
    why = step.paused or (failing or step.outage if step.is_served else "No worker serves it.")
    return f"{name}  pending  {one_line(why or '', 1000)}".rstrip()


def fetch_history(bootstrap: str | None, flow: str, run_id: str) -> RunHistory:
    check_run_id(run_id)  # before a broker is started for it
    history = with_client(bootstrap, Outline(flow), lambda client: client.history(run_id))
    if not (history.steps or history.result):
        raise AgentsStreamError(
            f"'{flow}' has no run {run_id} on this broker. "
            "Copy a `run_id` from the results, or from `dead list`. An event that is queued in "
            "a conversation has no run yet: `conversation show` lists those."
        )
    return history


def _heading(run_id: str, history: RunHistory) -> Iterator[str]:
    if not (result := history.result):
        yield f"Run {run_id}: no result yet"
        return
    took = duration((result.finished_at - result.started_at).total_seconds())
    tokens = result.usage.input_tokens + result.usage.output_tokens
    spent = f"{plural(result.usage.model_calls, 'model call')}, {plural(tokens, 'token')}"
    yield f"Run {run_id}: {result.status} in {took}, {spent}"
    if result.tenant:
        yield f"Tenant {one_line(result.tenant)}"
    if result.retry_of:
        yield f"A retry of {result.retry_of}"
    if result.conversation_key is not None:
        events = result.event_ids or []
        named = ", ".join(str(each) for each in events if each is not None)
        listed = f": {one_line(named, 400)}" if named else ""
        key = one_line(result.conversation_key)
        yield f"Conversation {key}, {plural(len(events), 'event')}{listed}"


def step_lines(history: RunHistory) -> Iterator[str]:
    for step in history.steps:
        name = step.node + "".join(f"[{index}]" for index in step.place)
        attempt = f"  (attempt {step.attempt})" if step.attempt > 1 else ""
        yield f"{name}  {step.status}  {duration(step.duration_ms / 1000)}{attempt}"
        if state := step.spans and step.spans[0].attributes.get(STATE_ATTRIBUTE):
            yield f"  state   {one_line(state, 1000)}"
        for span in step.spans[1:]:
            yield from (f"  {line}" for line in span_lines(span))
        if step.error:
            yield f"  error   {step.error.code}: {one_line(step.error.message, 2000)}"
        if step.output is not None:
            yield f"  output  {one_line(step.output, 1000)}"
        for child in step.children:
            yield f"  child run {child['run_id']} of {child['flow']}"
            if inner := history.children.get(child["run_id"]):
                yield from (f"    {line}" for line in step_lines(inner))


def span_lines(span: Span) -> Iterator[str]:
    known = span.attributes
    tokens = ""
    if "gen_ai.usage.input_tokens" in known:
        used = known["gen_ai.usage.input_tokens"], known["gen_ai.usage.output_tokens"]
        tokens = "  {:,} + {:,} tokens".format(*used)
    yield f"{one_line(span.name)}  {duration(span.duration_ms / 1000)}{tokens}"
    for failure in span.failed_attempts:
        yield f"  attempt {failure.number} failed ({failure.fault}): {one_line(failure.error)}"
    details = {
        "asked": _said(known.get("gen_ai.input.messages")),
        "replied": _said(known.get("gen_ai.output.messages")),
        "given": known.get("gen_ai.tool.call.arguments"),
        "checked": known.get("agents_stream.tool.checked_arguments"),
        "sent": known.get(TOOL_REQUEST),
        "returned": known.get("gen_ai.tool.call.result"),
        known.get("agents_stream.guardrail.action", ""): known.get(
            "agents_stream.guardrail.reason"
        ),
        "after": known.get("agents_stream.cause"),
        "warning": known.get("agents_stream.warning"),
        "error": span.error,
    }
    yield from (f"  {label:<8}  {one_line(value)}" for label, value in details.items() if value)


def _said(messages: Json) -> Json:
    """The last message. A tool's result has been shown with its call."""
    if not isinstance(messages, list) or not isinstance(messages[-1], dict):
        return messages
    if messages[-1]["role"] == "tool":
        return None
    parts = messages[-1]["parts"]
    if isinstance(parts, str):  # shortened in the trace
        return parts
    return " ".join(part.get("content") or f"→ {part['name']}" for part in parts)
