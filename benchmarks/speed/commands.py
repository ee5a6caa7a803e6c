"""How long commands take to start, and how `run` grows with its file."""

import time
from contextlib import suppress

from benchmarks.speed.rig import ONE_AGENT, peak_megabytes, spread

# The cheapest node, so that what `run` itself does weighs most.
ONE_SWITCH = 'nodes: {sort: {type: switch, cases: [{when: "$vars.start.output.text", next: []}]}}'


def start_up(rig):
    flow, row = rig.flow(ONE_AGENT), rig.rows(1)
    embedded = {"AGENTS_STREAM_BOOTSTRAP": "", "AGENTS_STREAM_HOME": "own-home"}
    for arguments in (["--help"], ["check", flow], ["run", flow, "--input", row]):
        seconds = []
        for _ in range(6):
            began = time.monotonic()
            rig.cli(*arguments, **embedded)
            seconds.append(time.monotonic() - began)
        yield f"{arguments[0]}: {spread(seconds[1:], 's', 2)}"  # the first warms up


def rows(rig):
    for count in (100_000, 1_000_000):
        flow, path = rig.flow(ONE_SWITCH), rig.rows(count)
        began, peak = time.monotonic(), 0
        batch = rig.cli.start("run", flow, "--input", path, "--output", "out.csv")
        while batch.running:
            with suppress(OSError, StopIteration):
                peak = peak_megabytes(batch.popen.pid)
            time.sleep(0.2)
        each = (time.monotonic() - began) / count * 1000
        assert f"{count:,} succeeded" in batch.output, batch.output
        yield f"{count:,} rows: {each:.3f} ms a row, at most {peak:.0f} MB"
