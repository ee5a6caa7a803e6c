import csv
import json
import re
import shlex
import shutil
import sqlite3
import sys
from contextlib import closing
from itertools import pairwise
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


def test_the_demo_only_quotes_the_help_centre_or_hands_over_and_prints_a_table(
    cli, model, tmp_path, name
):
    def inventive(request):
        ticket = request.messages[-1]["content"].rpartition("Ticket: ")[2]
        covered = "no" if "paper statement" in ticket or "daily limit" in ticket else "yes"
        topic = "fee" if "fee" in ticket else "other" if "weather" in ticket else "login"
        return answer({"topic": topic, "covered": covered, "reply": "It has been cancelled."})

    model.script = inventive
    folder = copy("triage", tmp_path, {"name: triage": f"name: {name}"})
    with (folder / "tickets.csv").open("a") as file:
        file.write("015,[/red] :sun: weather \x1b[2J \u202e\n")
    tickets = list(csv.DictReader((folder / "tickets.csv").read_text().splitlines()))
    cli("index", "build", folder / "help", "--name", "help_centre")
    variables = {"LLM_PROVIDER": "openai", "LLM_MODEL": "other", "LLM_URL": model.url}
    files = (folder / "tickets.csv", tmp_path / "out.jsonl")
    done = cli("run", folder / "flow.yaml", "--input", files[0], "--output", files[1], **variables)

    results = list(map(json.loads, files[1].read_text().splitlines()))
    *covered, refused, _, unmatched = (result["output"] for result in results)
    topics = "fraud transfer fee login card transfer fee login card transfer fee fraud"
    assert [output["topic"] for output in covered] == topics.split()
    assert (covered[0]["queue"], results[13]["status"]) == ("on-call", "blocked")
    assert covered[4]["article"] == "Cards > Activating a new card"
    assert len({output["article"] for output in covered}) == 12
    help_centre = " ".join("".join(map(Path.read_text, folder.glob("help/*"))).split()) + " #"
    for output in covered:
        assert f"## {output['article'].split(' > ')[1]} {output['reply']} #" in help_centre
    for output in (refused, unmatched):
        assert output["article"] is None
        assert output["reply"].startswith("This needs a person")
    assert not any(b"@example.com" in request.body for request in model.calls)
    past = (folder / "past.csv").read_text()
    assert not any(ticket["text"] in past for ticket in tickets)

    shown = cli(*files, command=[sys.executable, folder / "report.py"], COLUMNS="80").stdout
    table, summary, advice = shown.strip("\n").split("\n\n")
    assert max(map(len, f"{table}\n{summary}".splitlines())) <= 80
    header, *rows = re.split("\n─+\n", table)
    edges = [header.index(title) for title in ("Ticket", "Topic", "Topic from", "Reply")]
    cells = [
        [
            " ".join(" ".join(line[start:end] for line in row.splitlines()).split())
            for start, end in pairwise([*edges, None])
        ]
        for row in rows
    ]
    assert [row[:2] + row[3:] for row in cells[:13]] == [
        [f"{ticket['ticket_id']} {ticket['text']}", output["topic"], output["reply"]]
        for ticket, output in zip(tickets, [*covered, refused], strict=False)
    ]
    assert cells[13][3].startswith("No reply (blocked)")
    assert cells[14][:3] == [r"015 [/red] :sun: weather \x1b[2J \u202e", "other", "model"]
    saved = 28 - len(model.calls)
    assert [row[2] for row in cells].count("memory") == saved > 0
    assert f"Memory saved {saved} model calls" in done.stderr
    assert f"Memory saved {saved} of 28 model calls" in summary
    assert "help centre: 12. Left for a person: 2. Blocked or failed: 1." in summary
    traced = cli(command=shlex.split(advice.splitlines()[-1])).stdout
    assert f"Run {results[0]['run_id']}: succeeded" in traced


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


def test_desk(cli, model, tmp_path, name):
    def classify(request):
        wants_refund = "refund" in request.messages[-1]["content"]
        return answer({"intent": "refund" if wants_refund else "other"})

    model.script = classify
    renames = {"name: desk": f"name: {name}", "topic: ": f"topic: {name}-"}
    flow = (folder := copy("desk", tmp_path, renames)) / "flow.yaml"
    cli.environment |= {"LLM_PROVIDER": "openai", "LLM_MODEL": "scripted", "LLM_URL": model.url}

    cli("eval", flow, "--set", folder / "evaluation.yaml", "--min-score", 1)
    (ended,) = cli.json(
        *("debug", flow, "--events", folder / "events.yaml"),
        stdin="continue\n" * 2 + "decide approve\n",
    )
    assert ended["output"] == {"reply": "Your refund is on its way.", "nudged": True}
    assert ended["events"][3]["error"]["code"] == "superseded"

    def show(expected):
        def ask():
            return cli("conversation", "show", flow, "T-17").stdout

        return eventually(lambda: expected in (said := ask()) and said, 60, ask)

    cli.start("worker", flow).ready()
    cli("send", flow, "--input", folder / "messages.csv")
    eventually(lambda: cli.status(flow)["waiting"] == 2)
    (asked,) = re.findall(r"(\S+)  Refund ticket T-17\?", show("Waits for a decision"))
    cli("review", "decide", flow, asked, "--outcome", "approve")
    assert "refunded: true" in show("Waits for an event at 'hold'")


def copy(example, tmp_path, renames):
    folder = shutil.copytree(
        EXAMPLES / example, tmp_path / example, ignore=shutil.ignore_patterns("*.db", ".*")
    )
    for path in folder.glob("*.yaml"):
        for old, new in renames.items():
            path.write_text(path.read_text().replace(old, new))
    return folder
