"""The walk-through in docs/rollouts.md, command by command, with a scripted model."""

import os
import re
import sys
from pathlib import Path

from tests.support.servers import answer

MANUAL = (Path(__file__).parents[2] / "docs/rollouts.md").read_text()


def classify(request):
    knows_cards = "card is for cards" in request.messages[0]["content"]
    is_card = knows_cards and "card" in request.prompt
    return answer({"category": "card" if is_card else "billing", "urgent": False})


def test_each_step_of_one_change(cli, model, name):
    walk = MANUAL.partition("## One change")[2].partition("\n## ")[0]
    steps = "".join(re.findall(r"```sh\n(.*?)```", walk, re.DOTALL)).replace("desk", name)
    model.script = classify
    said = cli(
        command=["bash", "-ec", f"trap 'kill $(jobs -p); wait' EXIT\n{steps}"],
        PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        LLM_PROVIDER="openai",
        LLM_MODEL="scripted",
        LLM_URL=f"{model.url}/v1",
    ).stdout
    old, new, promoted = re.findall(r"Deployed version (\w+)", said)
    assert old != new == promoted
    assert "+0.333 over 3 cases" in said
    assert "3 runs: 1 changed, 2 the same, 0 not comparable." in said
    assert f"{new} takes 25% of new runs" in said
    assert said.endswith(f"{old} takes all new runs.\nConfirmed by 1 worker.\n")
    (changed,) = cli.json(
        "eval",
        f"{name}/flow.yaml",
        "--set",
        f"{name}/changed.yaml",
        "--json",
        LLM_PROVIDER="openai",
        LLM_MODEL="scripted",
        LLM_URL=f"{model.url}/v1",
    )
    assert [case["output"]["category"] for case in changed["cases"]] == ["card"]
    assert changed["score"] == 0  # the case expects the old answer
