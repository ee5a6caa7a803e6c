from datetime import timedelta

LINES = ("received", "skipped", "duplicates", "merged", "delivered", "queued")


def event(id, t="T", **more):
    return {"id": id, "t": t, **more}


def endings(results):
    """Each run's events, with its output or its error's code."""
    return [(r.event_ids, r.error.code if r.error else r.output) for r in results]


def lines(ledger):
    """The ledger's lines that add up to the events read, without those that are zero."""
    return {name: getattr(ledger, name) for name in LINES if getattr(ledger, name)}


async def play(tester, timed, *, as_backlog):
    """Send `(seconds, event)` pairs: each at its time, or all at once with those timestamps."""
    if as_backlog:
        first = tester.now - timedelta(days=365)
        times = [first + timedelta(seconds=seconds) for seconds, _ in timed]
        return await tester.upstream(*(each for _, each in timed), timestamps=times)
    now = 0
    for seconds, each in timed:
        await tester.advance(seconds - now)
        await tester.upstream(each)
        now = seconds
    return await tester.advance("300d")
