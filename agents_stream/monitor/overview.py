"""The figures of a recent period, all over the same span of time."""

import math
import time
from datetime import UTC, datetime

from agents_stream.core.data import Data
from agents_stream.monitor.store import RunStore
from agents_stream.monitor.views import Point, Pulse, Totals

MOST_POINTS = 60
# Each is a multiple of the windows that `RunStore.totals` reads for a period of that many points.
_STEPS = (5, 15, 60, 300, 3600, 3 * 3600, 86400)


class Overview(Data):
    """The points add up to the flow's totals. The last one is still filling."""

    since: datetime
    """The period's start, rounded down to that of a point."""
    totals: Totals
    points: list[Point]
    labels: dict[str, dict[str, dict[str, int]]]
    """How often each value was chosen, by node, output and value."""
    retried_ever: int
    """The failed runs that have been retried, since the store began."""
    monitor: Pulse


def overview_of(store: RunStore, seconds: float) -> Overview:
    now = time.time()
    step = next((step for step in _STEPS if seconds <= step * MOST_POINTS), _STEPS[-1])
    first, stop = (now - seconds) // step, math.floor(now / step) + 1
    since, until = (datetime.fromtimestamp(each * step, UTC) for each in (first, stop))
    with store.snapshot() as snapshot:
        return Overview(
            since=since,
            totals=snapshot.totals(since, until),
            points=snapshot.series(since, until, points=int(stop - first)),
            labels=snapshot.labels(since, until),
            retried_ever=snapshot.totals().flow.retried,
            monitor=snapshot.pulse(),
        )
