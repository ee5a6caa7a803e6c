from statistics import median

from agents_stream.batch.pace import FEWEST_ROWS, LIVE_FOR_SECONDS, ROWS_AHEAD, Pace

CALLS = 100


def simulate(pace, seconds, latency, start=0, live_every=2):
    """A model that serves CALLS at once, in turn. Returns windows, and live runs' latencies."""
    under_way, windows, latencies = 0, [], []
    for tick in range(start * 10, (start + seconds) * 10):
        under_way = pace.window(under_way, tick / 10)
        if under_way:
            pace.note_sent()
        if tick % live_every == 0:
            latencies.append(latency * max(under_way / CALLS, 1))
            pace.note_live_run(latencies[-1], tick / 10)
        windows.append(under_way)
    return windows, latencies


def test_with_no_live_events_a_batch_runs_at_full_speed():
    pace = Pace(CALLS, 0)
    assert pace.window(0, 0) == ROWS_AHEAD + 2 * CALLS
    pace.note_live_run(1, 0)
    assert pace.window(0, 1) == 0
    assert pace.window(0, LIVE_FOR_SECONDS + 1) == ROWS_AHEAD + 2 * CALLS


def test_the_pace_keeps_the_model_busy_and_live_runs_quick():
    windows, latencies = simulate(Pace(CALLS, 0), 120, latency=0.5)
    assert median(windows) >= CALLS
    assert max(latencies[len(latencies) // 4 :]) < 2 * 0.5


def test_a_model_that_has_slowed_down_does_not_hold_the_batch_back_for_ever():
    pace = Pace(CALLS, 0)
    simulate(pace, 60, latency=0.5)
    windows, _ = simulate(pace, 240, latency=2, start=60)
    assert FEWEST_ROWS in windows
    assert median(windows[-600:]) >= CALLS


def test_rare_live_events_cost_the_batch_little():
    windows, latencies = simulate(Pace(CALLS, 0), 600, latency=0.5, live_every=900)
    assert sum(window >= CALLS for window in windows) > 0.85 * len(windows)
    assert median(latencies) < 2 * 0.5
