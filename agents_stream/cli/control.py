"""What the commands that give a control share."""

import click

from agents_stream.cli.options import Command
from agents_stream.cli.terminal import tell
from agents_stream.client.controls import Applied
from agents_stream.core.wording import plural


def signature_options(command: Command) -> Command:
    by = click.option("--by", metavar="NAME", help="Who gives it. By default, this user and host.")
    reason = click.option("--reason", metavar="TEXT", help="Why. It is stored for good.")
    return by(reason(command))


def place_of(flow: str, node: str | None) -> str:
    return f"Node '{node}' of '{flow}'" if node else f"'{flow}'"


def tell_workers(applied: Applied) -> None:
    """Say whether the workers obey the control."""
    if not applied.workers:
        tell("No worker is running. It holds for those that start.", "yellow")
    elif applied.confirmed < applied.workers:
        tell(
            f"Only {applied.confirmed} of {plural(applied.workers, 'worker')} confirmed in time. "
            "One that was just killed is still counted; otherwise, look at the workers' logs.",
            "yellow",
        )
    else:
        tell(f"{plural(applied.workers, 'worker')} confirmed it.")
