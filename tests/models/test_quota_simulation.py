"""A quota's arithmetic, with many members on a fake clock."""

import statistics

import pytest

from agents_stream.models.quotas.claims import limits_of
from tests.support.quota_simulation import Simulation


def assert_within(simulation, limit, since=0, tokens=False):
    least, most = simulation.minutes(since, tokens)
    assert 0.8 * limit <= least <= most <= 1.05 * limit


@pytest.mark.parametrize(
    ("limit", "busy", "callers"), [(120, 1, 50), (120, 2, 50), (120, 1, 1), (600, 6, 1), (6, 20, 5)]
)
def test_busy_members_share_the_limit_evenly_and_idle_ones_take_none(limit, busy, callers):
    simulation = Simulation(1, limit)
    members = [simulation.join(callers=callers, takes=0.01) for _ in range(busy)]
    idle = simulation.join()
    simulation.run(seconds := 400 if limit == 6 else 90)
    assert_within(simulation, limit)
    counts = [sum(call[2] is member for call in simulation.calls) for member in members]
    assert min(counts) >= 0.8 * max(counts)
    assert idle.account.claims <= 1 + seconds / 20


@pytest.mark.parametrize("seed", range(4))
def test_members_come_go_die_freeze_and_lose_the_broker(seed):
    simulation = Simulation(seed, limit := (120, 300)[seed % 2])
    choose, members = simulation.random, []
    simulation.join(callers=20)
    for _ in range(25):
        fault = choose.choice(["join", "join", "kill", "leave", "freeze", "cut"])
        if fault == "join" or not members:
            members += [simulation.join(callers=20) for _ in range(choose.randint(1, 3))]
        elif fault in ("kill", "leave"):
            getattr(members.pop(choose.randrange(len(members))), fault)()
        elif fault == "freeze":
            (member := members.pop()).is_frozen = True
            simulation.after(choose.uniform(1, 40), member.thaw)
        else:
            (member := members.pop()).is_cut_off = True
            simulation.after(choose.uniform(1, 40), member.reconnect)
        simulation.run(choose.uniform(2, 15))
    assert_within(simulation, limit)


def test_a_member_without_the_broker_stops_and_the_others_take_its_part():
    simulation = Simulation(1, 120)
    cut, _ = simulation.join(callers=20), simulation.join(callers=20)
    simulation.run(20)
    cut.is_cut_off = True
    simulation.run(70)
    assert max(call[0] for call in simulation.calls if call[2] is cut) < 24
    assert_within(simulation, 120)
    cut.reconnect()
    simulation.run(4)
    assert max(call[0] for call in simulation.calls if call[2] is cut) > 90


def test_under_the_limit_calls_wait_for_no_claim():
    simulation = Simulation(1, 6000)
    for _ in range(3):
        simulation.join().trickle(per_minute=400)
    simulation.run(60)
    assert statistics.quantiles((call[3] for call in simulation.calls), n=10)[-1] < 0.02
    assert len(simulation.log) < len(simulation.calls) / 8


@pytest.mark.parametrize(("busy", "longest"), [(0, 0.1), (1, 3), (8, 3)])
def test_an_idle_members_first_call_waits_for_one_round_at_most(busy, longest):
    simulation = Simulation(1, 600)
    idle = simulation.join()
    for _ in range(busy):
        simulation.join(callers=50)
    simulation.run(30)
    idle.call()
    simulation.run(longest)
    assert [call for call in simulation.calls if call[2] is idle]


@pytest.mark.parametrize("takes", [0.2, 8])
@pytest.mark.parametrize(("estimate", "real"), [(20, (400, 600)), (700, (450, 550))])
def test_tokens_count_as_the_replies_give_them(estimate, real, takes):
    simulation = Simulation(1, tokens=60_000)
    for _ in range(3):
        simulation.join(
            callers=50, takes=takes, size=lambda: (estimate, simulation.random.randint(*real))
        )
    simulation.run(150)
    assert simulation.minutes(tokens=True)[1] <= 1.05 * 60_000
    assert_within(simulation, 60_000, since=20, tokens=True)


def test_one_members_long_reply_holds_back_another():
    simulation = Simulation(1, tokens=6000)
    simulation.join(size=lambda: (10, 3000)).call()
    simulation.run(2)
    simulation.join(size=lambda: (10, 20)).call()
    simulation.run(40)
    assert [round(call[0]) for call in simulation.calls] == [0, 30]


def test_small_and_large_calls_together_reach_both_limits():
    simulation = Simulation(1, 300, 120_000)
    simulation.join(callers=30, size=lambda: (40, 60))
    simulation.join(callers=30, size=lambda: (720, 740))
    simulation.run(90)
    assert_within(simulation, 300)
    assert simulation.minutes(tokens=True)[1] <= 1.05 * 120_000


@pytest.mark.parametrize(("end", "lapses_in"), [("leave", 3), ("kill", 63)])
def test_the_lowest_limit_counts_while_its_member_lives(end, lapses_in):
    simulation = Simulation(1, 240)
    lowest = simulation.join(limits=limits_of(60, None))
    simulation.run(1)
    simulation.join(callers=20)
    simulation.run(100)
    assert_within(simulation, 60, since=1)
    getattr(lowest, end)()
    simulation.run(lapses_in + 61)
    assert_within(simulation, 240, since=101 + lapses_in)


def test_a_limit_that_was_far_too_low_holds_nothing_up_once_it_is_mended():
    simulation = Simulation(1, tokens=60_000)
    mistaken = simulation.join(callers=5, limits=limits_of(None, 1))
    simulation.join(callers=20, size=lambda: (400, 500))
    simulation.run(30)
    mistaken.leave()
    simulation.run(65)
    assert_within(simulation, 60_000, since=33, tokens=True)


def test_a_newcomer_learns_of_a_booking_older_than_the_claims_that_it_reads():
    simulation = Simulation(1, tokens=1000)
    simulation.join(size=lambda: (5000, 5000)).call()
    simulation.run(100)
    simulation.log[:-2] = [simulation.log[-2]] * (len(simulation.log) - 2)
    simulation.join().call()
    simulation.run(250)
    assert 300 <= simulation.calls[1][0] < 303


@pytest.mark.parametrize("jump", [-86_400, 86_400])
def test_a_jump_of_the_brokers_clock_changes_little(jump):
    simulation = Simulation(1, 120)
    simulation.join(callers=20), simulation.join(callers=20)
    simulation.run(50)
    simulation.broker_ahead += jump
    simulation.run(70)
    assert_within(simulation, 120)


def test_turns_under_a_higher_limit_end_when_a_lower_one_comes():
    simulation = Simulation(1, 3000)
    for _ in range(3):
        simulation.join(callers=100)
    simulation.run(5)
    simulation.join(limits=limits_of(60, None))
    simulation.run(70)
    assert_within(simulation, 60, since=5.2)
