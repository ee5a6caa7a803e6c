import csv
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from agents_stream.runtime.kafka.embedded.server import free_port
from tests.support.kafka import eventually
from tests.support.servers import answer, call, calls

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.mark.alone
def test_the_starter_flow_runs_as_it_is_on_the_real_local_model(cli, name):
    cli("init", name)
    results = cli.json("run", f"{name}/flow.yaml", "--input", f"{name}/tickets.csv")
    assert [result["event_id"] for result in results] == ["001", "002", "003"]
    assert {result["output"]["category"] for result in results} <= {"billing", "card", "other"}
    assert "exists, and is left as it is" in cli("init", name, expect=2).stderr


def test_triage_switches_to_another_model_by_environment_variables(cli, model, tmp_path, name):
    model.reply_with(answer({"topic": "login", "reply": "See the help centre."}))
    folder = copy("triage", tmp_path, {"name: triage": f"name: {name}"})
    cli("index", "build", folder / "help", "--name", "help_centre")
    variables = {"LLM_PROVIDER": "openai", "LLM_MODEL": "other", "LLM_URL": model.url}
    files = ("--input", folder / "tickets.csv", "--output", "out.csv")
    done = cli("run", folder / "flow.yaml", *files, **variables)

    *rows, attack = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    topics = "fraud transfer fee login card transfer fee login card transfer fee fraud"
    assert [row["topic"] for row in rows] == topics.split()
    assert (rows[0]["queue"], attack["status"]) == ("on-call", "blocked")
    assert rows[4]["article"] == "Cards > Activating a new card"
    assert f"Memory saved {24 - len(model.calls)} model calls" in done.stderr
    assert not any(b"@example.com" in request.body for request in model.calls)
    past = (folder / "past.csv").read_text()
    assert not any(row["text"] in past for row in rows)


@pytest.mark.alone
def test_the_triage_data_set_shows_a_worse_prompt_as_a_regression(offline, tmp_path):
    folder = copy("triage", tmp_path, {})
    flow = folder / "flow.yaml"
    for prompt in ("{{ $vars.start.output.text }}", "unknown"):
        flow.write_text(flow.read_text().replace("{{ $vars.start.output.text }}", prompt, 1))
        offline("eval", flow, "--set", folder / "evaluation.yaml")
    assert offline.json("evals", "compare", flow, "--json", expect=1)[0]["verdict"] == "regression"


def test_refund(cli, model, tmp_path, name):
    def clerk(request):
        if "Earlier refunds" in request.prompt:
            return answer({"suspicious": False})
        if not request.tool_results:
            return calls(
                call("return_policy", {"category": "food" if "food" in request.prompt else "other"})
            )
        return answer({"covered": "30 days" in request.tool_results[0], "reason": "The policy."})

    model.script, port = clerk, free_port()
    folder = copy(
        "refund",
        tmp_path,
        {"name: refund": f"name: {name}", "name: fraud_check": f"name: {name}_fraud"},
    )
    cli.environment |= {"LLM_MODEL": "scripted", "LLM_URL": model.url, "PYTHON": sys.executable}
    cli.environment |= {"SHOP_URL": f"http://127.0.0.1:{port}"}
    shop = cli.start(folder / "shop_server.py", port, command=[sys.executable])
    eventually(lambda: "The shop is at" in shop.output)
    cli("publish", folder / "fraud_check.yaml")
    cli.start("worker", folder / "fraud_check.yaml")

    flow = folder / "flow.yaml"
    cli("run", flow, "--input", folder / "requests.csv", expect=3)
    (asked,) = cli.json("review", "list", flow, "--json")
    assert asked["details"]["question"] == "Refund order A2, of 480?"
    cli("review", "decide", flow, asked["id"], "--outcome", "approve", "--field", "amount=120")
    results = cli.json("run", flow, "--input", folder / "requests.csv")

    assert [result["output"]["refunded"] for result in results] == [24.5, 120, 0]
    assert shop.output.count("POST /refunds") == 2
    with closing(sqlite3.connect(folder / "books.db")) as books:
        assert books.execute("select * from refunds").fetchall() == [("A1", 24.5), ("A2", 120)]


def copy(example, tmp_path, renames):
    folder = shutil.copytree(
        EXAMPLES / example, tmp_path / example, ignore=shutil.ignore_patterns("*.db", ".*")
    )
    for path in folder.glob("*.yaml"):
        for old, new in renames.items():
            path.write_text(path.read_text().replace(old, new))
    return folder
