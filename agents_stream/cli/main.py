"""The `agents-stream` command."""

import gc
import importlib
import os
import sys
import threading
from collections.abc import Callable
from typing import Any, NoReturn

import click

from agents_stream.cli import stdout
from agents_stream.core import settings
from agents_stream.core.errors import AgentsStreamError, FlowError

# Each command is in the module of its name, which is imported only when it runs, to start quickly.
COMMANDS = {
    "init": "Write a starter flow that runs as it is.",
    "check": "Find every problem in a flow file.",
    "run": "Send a file through a flow, and wait for the results.",
    "worker": "Serve a flow's nodes until stopped.",
    "deploy": "Store a version, and give it new runs: all, a share, or copies.",
    "rollback": "End a canary or a shadow, or return to the version before.",
    "versions": "Show the deployed versions, and compare their runs.",
    "retire": "Move an old version's open runs to the current one.",
    "replay": "Run past events under a file, and compare the answers.",
    "send": "Publish a file's rows as events, and return.",
    "broker": "Run the embedded Kafka in the foreground.",
    "status": "Show where every received event stands.",
    "pause": "Hold a flow's or a node's model and tool calls.",
    "resume": "End a pause.",
    "cancel": "End a run, a batch, a key's runs, or all.",
    "forget": "Erase what a flow keeps of a key or an event.",
    "controls": "List who has paused, cancelled or forgotten what.",
    "trace": "Show one run, step by step.",
    "conversation": "Show a key's state, queue and runs, and what it waits for.",
    "dead": "List failed runs, or retry them.",
    "delete": "Delete a flow's own topics and consumer groups.",
    "repair": "End the transactions that Kafka has left hanging.",
    "grow": "Raise a flow's partition count, and keep its open runs.",
    "review": "List escalations, or decide them.",
    "debug": "Step through one node or the whole flow.",
    "eval": "Score one node or the whole flow on a data set.",
    "evals": "List or compare evaluations, or add runs to a data set.",
    "scan": "Run one guardrail's detector over lines of text.",
    "index": "Build or search an index of documents, for agents' context.",
    "memory": "List, add or delete the examples that agents have learnt.",
    "models": "Fetch models ahead, for an image or an offline machine.",
    "monitor": "Keep metrics, alerts and a run store from a flow's traces.",
    "studio": "Open the web studio: edit, watch, debug, evaluate and review.",
    "publish": "Register a standalone agent for other flows to call.",
}
# Runs under way hold many objects and make few cycles. At Python's default of 700, the
# collector would go through them again and again.
GC_THRESHOLDS = (50_000, 10, 10)
# pyreqwest's thread needs the GIL for each response. If a busy event loop keeps that for Python's
# default of 5 ms, the thread falls behind, and sends no new request until it has caught up.
GIL_SWITCH_SECONDS = 0.0005
# The shell's exit status for SIGPIPE, as when `head` closes the pipe. It needs no message.
CLOSED_PIPE = 141


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"agents_stream.cli.{cmd_name}")
        return getattr(module, cmd_name)  # type: ignore[no-any-return]

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError as error:
            # `run` writes to the descriptor itself, and click would exit as if runs had failed.
            raise stdout.StdoutError(error) from None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="agents-stream")
def cli() -> None:
    """LLM agents on Kafka.

    Exit status: 0 done, 1 some runs failed or a score was too low, 2 bad usage, flow, file or
    setup, 3 only waiting runs remain.
    """


def main() -> NoReturn:
    settings.field_descriptions = "studio" in sys.argv
    exit_with(lambda: cli.main(prog_name="agents-stream", standalone_mode=False))


def exit_with(command: Callable[[], int | None]) -> NoReturn:
    """Runs `command`, prints any expected error, and exits with the matching status."""
    gc.set_threshold(*GC_THRESHOLDS)
    sys.setswitchinterval(GIL_SWITCH_SECONDS)
    stdout.guard()
    try:
        try:
            status = command() or 0
        finally:
            stdout.flush()
    except click.ClickException as error:
        error.show()
        status = error.exit_code
    except click.Abort:
        status = 130
    except AgentsStreamError as error:
        if isinstance(error, stdout.StdoutError) and error.is_closed_pipe:
            status = CLOSED_PIPE
        else:
            _report(error)
            status = 2
    gc.freeze()  # or Python would look through every object once more as it exits
    # Python waits for threads at exit, and a tool's may never return.
    watchdog = threading.Timer(2, os._exit, [status])
    watchdog.daemon = True
    watchdog.start()
    sys.exit(status)


def _report(error: AgentsStreamError) -> None:
    from agents_stream.cli.terminal import tell
    from agents_stream.core.secrets import secrets

    said = str(error) if isinstance(error, FlowError) else f"Error: {error}"
    try:
        tell(secrets.hide(said), "red")
    except OSError:
        # stderr is broken too, as with `2>&1`. A failed flush at exit would change the status.
        stdout.discard(2)
