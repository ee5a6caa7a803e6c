import importlib.util
import re
import shlex
from importlib.resources import files
from pathlib import Path

import click

from agents_stream.cli.terminal import tell
from agents_stream.core.errors import FileError

_FILES = ("flow.yaml", "tickets.csv", "test_flow.py")


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
def init(folder: Path) -> None:
    """Write a starter flow, a few events and a test into DIR."""
    name = re.sub(r"[^a-z0-9]+", "_", folder.resolve().name.lower()).lstrip("_0123456789")[:60]
    flow_file, events, test = paths = [folder / file for file in _FILES]
    if taken := [path for path in paths if path.exists()]:
        raise FileError(f"{taken[0]} exists, and is left as it is. Choose another folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path in paths:
            text = (files(__package__) / "starter" / path.name).read_text("utf-8")
            path.write_text(text.replace("name: starter", f'name: "{name or "starter"}"'), "utf-8")
    except OSError as error:
        raise FileError(
            f"Can't write to {folder}: {error.strerror}. Choose another folder."
        ) from None
    command = shlex.join(["agents-stream", "run", str(flow_file), "--input", str(events)])
    tell(f"Wrote {flow_file}, {events} and {test}. Run it with:\n\n  {command}\n")
    install = "" if importlib.util.find_spec("pytest") else "pip install pytest && "
    tell(
        f"Test it, with no broker and no model:\n\n  {install}{shlex.join(['pytest', str(test)])}\n"
    )
    if importlib.util.find_spec("mistralrs") is None:
        tell("First set LLM_PROVIDER, LLM_MODEL and LLM_KEY, or install the `local` extra.")
