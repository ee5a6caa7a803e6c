"""The `models` command, which downloads models ahead of their first use."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

import click

from agents_stream.cli.check import load_and_warn
from agents_stream.cli.options import json_option, verbose_option
from agents_stream.cli.terminal import say_json, say_table, tell
from agents_stream.core.errors import SetupError
from agents_stream.core.wording import plural
from agents_stream.flow.hub_models import cache_folder, hub_models


@click.group()
def models() -> None:
    """Fetch models ahead, for an image or an offline machine."""


@models.command()
@click.argument("flow_files", metavar="[FLOW]...", nargs=-1, type=click.Path(path_type=Path))
@click.option("--english-only", is_flag=True, help="Leave out the multilingual encoder.")
@json_option
@verbose_option
def fetch(flow_files: Sequence[Path], english_only: bool, as_json: bool) -> None:
    """Download the built-in encoders and the hub models that each FLOW runs, and load each once.

    They go to the Hugging Face cache, which HF_HOME moves. Models that are already there need no
    network, so this also checks an offline machine.
    """
    wanted = hub_models(map(load_and_warn, flow_files), multilingual=not english_only)
    rows, failed = list[Sequence[str]](), []
    for model in wanted:
        before = model.cached_bytes()
        try:
            asyncio.run(model.load())
        except SetupError as error:
            tell(f"For {model.use}: {error}", "red")
            failed.append(model.name)
            continue
        size, folder = model.cached_bytes(), str(model.folder)
        status = "fetched" if size > before else "cached"
        rows.append((model.name, model.use, status, f"{size / 1e6:,.0f} MB", folder))
        if as_json:
            about = {"model": model.name, "use": model.use, "status": status}
            say_json(about | {"bytes": size, "folder": folder})
    if rows and not as_json:
        say_table([("model", "use", "status", "size", "folder"), *rows])
    if failed:
        raise SetupError(
            f"{len(failed)} of {plural(len(wanted), 'model')} can't be used: {', '.join(failed)}. "
            "If this machine is offline, run this command on one that reaches the hub, and copy "
            f"that machine's cache to {cache_folder()}."
        )
    tell(f"Loaded {plural(len(wanted), 'model')} from {cache_folder()}.")
