"""The supervisor: a process that restarts the embedded broker, and stops it once it is unused.

The broker can't be a child of the command that started it, since other commands may outlive that
one. The supervisor's first line of output is READY, or else an error message.
"""

import os
import signal
import sys
import threading
from pathlib import Path

from agents_stream.core.errors import SetupError
from agents_stream.runtime.kafka.embedded.home import Home
from agents_stream.runtime.kafka.embedded.server import KafkaServer, free_port, single_node

READY = "ready"


def keep(home: Home, port: int) -> None:
    """Run the broker, and restart it if it dies, until SIGTERM or until no command uses it."""
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    server = KafkaServer(home.kafka, single_node(port, free_port(besides=port)))
    with home.supervisor.held():
        home.pid_file.write_text(str(os.getpid()))
        home.port_file.write_text(str(port))
        try:
            server.launch()
            server.wait_until_ready()
            print(READY, flush=True)
            while not stopping.wait(0.25):
                with home.control.held(wait=False) as in_control:
                    if in_control and not home.users.is_held():
                        # Exit while holding `control`, so that no command joins a dying broker.
                        server.stop()
                        os._exit(0)
                if not server.running:
                    server.launch()
                    server.wait_until_ready()
        except SetupError as error:
            print(error, flush=True)
        finally:
            server.stop()


if __name__ == "__main__":
    keep(Home(Path(sys.argv[1])), int(sys.argv[2]))
