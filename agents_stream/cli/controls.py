from pathlib import Path

import click

from agents_stream.cli.common import with_client
from agents_stream.cli.options import broker_options, flow_argument, json_option
from agents_stream.cli.terminal import say, say_json, tell
from agents_stream.client.client import Client
from agents_stream.core.wording import plural
from agents_stream.engine.controls import AnyControl, Cancel
from agents_stream.flow.outline import load_outline


@click.command()
@flow_argument
@json_option
@broker_options
def controls(flow_file: Path, as_json: bool, bootstrap: str | None) -> None:
    """List who has paused, resumed, cancelled or forgotten what in FLOW, and when."""
    given = with_client(bootstrap, load_outline(flow_file), Client.controls)
    for control in given:
        if as_json:
            say_json(control)
        else:
            say(f"{_what(control)}, by {control.signature}")
    if not (given or as_json):
        tell("No controls have been given.")


def _what(control: AnyControl) -> str:
    if not isinstance(control, Cancel):
        return f"{control.kind} {f'node {control.node}' if control.node else 'the flow'}"
    first = control.labels[0].replace(":", " ")
    if control.tenant:
        first = f"{'all' if first.startswith('tenant ') else first} of tenant {control.tenant}"
    if control.forgets:
        return f"forget {first} ({plural(len(control.forgotten), 'run')})"
    return f"cancel {first}"
