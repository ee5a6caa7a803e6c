"""Arguments and options that several commands take."""

import math
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, TypeVar

import click

Parsed = TypeVar("Parsed")
Command = TypeVar("Command", bound=Callable[..., Any])

flow_argument = click.argument("flow_file", metavar="FLOW", type=click.Path(path_type=Path))
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, one object a line.")
yes_option = click.option("--yes", is_flag=True, help="Go ahead without asking.")


def confirm(question: str, yes: bool) -> None:
    """Ask on the terminal, unless `--yes` was given. Raises unless the answer is yes."""
    if yes:
        return
    if not (sys.stdin and sys.stdin.isatty()):
        raise click.UsageError(f"{question} There is no terminal to ask on, so add --yes.")
    click.confirm(question, abort=True, err=True)


def explained(parse: Callable[[str], Parsed]) -> Callable[[str], Parsed]:
    """Make a parser an option's type. click would drop its ValueError's message."""

    def convert(text: str) -> Parsed:
        try:
            return parse(text)
        except ValueError as error:
            raise click.BadParameter(f"{error}.") from None

    return convert


def duration_option(name: str, default: str, help: str) -> Callable[[Command], Command]:
    from agents_stream.core.component import parse_duration

    return click.option(
        name,
        type=explained(parse_duration),
        default=default,
        show_default=True,
        metavar="DURATION",
        help=help,
    )


def parse_amount(text: str) -> float:
    """An amount in the currency of the models' prices."""
    with suppress(ValueError):
        if 0 < (amount := float(text)) < math.inf:
            return amount
    raise ValueError(f"'{text}' is not an amount. Write a number above 0, such as 2.5")


def parse_moment(text: str) -> datetime:
    """A time, a date, or a duration that counts back from now."""
    from agents_stream.core.component import parse_duration
    from agents_stream.flow.start_position import parse_time

    if moment := parse_time(re.sub(r"\s*UTC$", "Z", text.strip())):
        return moment
    with suppress(ValueError):
        if not text.strip().isdecimal():  # 2 is no more likely to be seconds than hours
            return datetime.now(UTC) - timedelta(seconds=parse_duration(text.lower()))
    raise ValueError(
        f"'{text}' is no time. Write a duration like 90m, 2h or 7d, a date like 2026-05-28, or a "
        "time like 2026-05-28T09:00:00Z"
    )


def _set_up_logs(context: click.Context, _option: click.Parameter, verbose: bool) -> None:
    context.meta["verbose"] = verbose
    if context.info_name == "check":  # it logs only with --live, and is quicker without
        return
    from agents_stream.cli import logs

    # `run` reports an outage itself, and may stop for it.
    logs.configure(verbose=verbose, muted=["model paused"] if context.info_name == "run" else [])


verbose_option = click.option(
    "-v", "--verbose", is_flag=True, expose_value=False, callback=_set_up_logs, help="Log more."
)


def broker_options(command: Command) -> Command:
    bootstrap = click.option(
        "--bootstrap",
        envvar="AGENTS_STREAM_BOOTSTRAP",
        show_envvar=True,
        metavar="HOST:PORT",
        help="The Kafka cluster. Without it, the embedded broker.",
    )
    return bootstrap(verbose_option(command))


def metrics_options(command: Command) -> Command:
    port = click.option(
        "--metrics-port",
        type=click.IntRange(0, 65535),
        default=0,
        envvar="AGENTS_STREAM_METRICS_PORT",
        show_envvar=True,
        help="The port for /metrics and /healthz. By default a free one, which is logged.",
    )
    host = click.option(
        "--metrics-host",
        default="127.0.0.1",
        show_default=True,
        envvar="AGENTS_STREAM_METRICS_HOST",
        show_envvar=True,
        help="The address that /metrics and /healthz listen on.",
    )
    return port(host(command))


def _one_character(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> str | None:
    text = "\t" if text in ("tab", "\\t") else text
    if text is not None and (len(text) != 1 or text in '"\r\n '):
        raise click.BadParameter("give one character, such as ';', or the word tab")
    return text


def input_options(command: Command) -> Command:
    file = click.option(
        "--input",
        "input_file",
        required=True,
        type=click.Path(path_type=Path, allow_dash=True),
        help="A CSV, TSV, XLSX, Parquet, JSON or JSON Lines file, or - for stdin.",
    )
    return file(read_options(command))


def read_options(command: Command) -> Command:
    """Adds the options for reading a file, which are named after the fields of ReadOptions."""
    options = (
        click.option(
            "--format",
            type=click.Choice(["csv", "tsv", "json"]),
            help="The format, if not detected.",
        ),
        click.option(
            "--encoding", metavar="NAME", help="The encoding, such as cp1250, if not detected."
        ),
        click.option(
            "--delimiter",
            metavar="CHAR",
            callback=_one_character,
            help="The column delimiter, if not detected.",
        ),
        click.option(
            "--decimal", type=click.Choice([".", ","]), help="The decimal mark in a table."
        ),
        click.option(
            "--sheet", metavar="NAME", help="The sheet to read, if a workbook has several."
        ),
    )
    for option in reversed(options):
        command = option(command)
    return command


def local_run_options(command: Command) -> Command:
    """Adds `--node` and `--agent`, for commands that run a flow in this process."""
    node = click.option("--node", metavar="ID", help="Run only this node, not the whole flow.")
    agents = click.option(
        "--agent",
        "agent_files",
        multiple=True,
        type=click.Path(path_type=Path),
        help="The file of a published agent that the flow calls.",
    )
    return node(agents(command))
