"""The `broker` command, which runs the embedded Kafka in the foreground."""

import signal
from contextlib import suppress

import click

from agents_stream.cli.options import verbose_option
from agents_stream.cli.terminal import say, tell
from agents_stream.runtime.kafka.embedded.shared import embedded_broker


@click.command()
@click.option(
    "--port", type=click.IntRange(1, 65535), help="By default the one last used, or a free one."
)
@verbose_option
def broker(port: int | None) -> None:
    """Run the embedded Kafka until SIGTERM or Ctrl-C, and print its address.

    Its data is in AGENTS_STREAM_HOME, by default .agents-stream. Other commands with the same
    home use it without --bootstrap, and it stays up until the last of them ends.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), embedded_broker(port=port) as address:
        say(address)
        tell(f"Kafka is ready at {address}. Stop it with Ctrl-C.")
        while True:
            signal.pause()
