"""Arguments and options that several commands take."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

flow_argument = click.argument("flow_file", metavar="FLOW", type=click.Path(path_type=Path))
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, one object a line.")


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
