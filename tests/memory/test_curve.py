import json

import pytest

from tests.memory.tickets import TICKETS, flow, table

MISLABELLED = "My credit card was stolen, write to ann@example.org"
MASK = "guardrails: [{check: pii, entities: [EMAIL], stage: pre, action: mask}]"


@pytest.fixture
def curve(offline, flow_file, write):
    write("past.csv", table([*TICKETS, (MISLABELLED, "login")]))
    return lambda *flags: offline("memory", "curve", flow_file(flow(more=MASK)), *flags).stdout


def test_it_draws_the_curve_and_names_what_looks_wrong(curve):
    printed = curve()
    top, bottom = (line for line in printed.splitlines() if line.startswith((" 100% ┤", "  10% ┤")))
    assert bottom.count("█") > 30 > top.count("█")
    confused, suspects = printed.split("Labels that it confuses:")[1].split("look mislabelled:")
    assert confused.splitlines()[2].split()[:3] == ["login", "card", "1"]
    assert "My credit card was stolen, write to <EMAIL>" in suspects


def test_each_list_can_be_had_as_json(curve):
    (confusion,) = map(json.loads, curve("--json", "--only", "confusions").splitlines())
    (suspect,) = map(json.loads, curve("--json", "--only", "mislabelled").splitlines())
    assert confusion["label"] == suspect["label"] == {"topic": "login"}
    assert confusion["taken_for"] == suspect["looks_like"] == {"topic": "card"}


def test_too_few_examples_are_said_to_be_so(offline, flow_file, write):
    write("past.csv", table(TICKETS[::6]))
    assert "Memory can't answer" in offline("memory", "curve", flow_file(flow())).stderr
