"""Evaluations' scores, errors, comparisons and trials, as the page shows them."""

import csv
import json
import re
import shutil
from pathlib import Path

import pytest
from playwright.async_api import expect

from agents_stream.evaluation import History
from tests.studio.browser.actions import button, field
from tests.studio.browser.editing import nodes_in, save
from tests.support.gates import until, when
from tests.support.servers import answer, refusal

SORTER = """
input: {fields: {text: string}}
nodes:
  sort:
    type: agent
    prompt: "Sort this: {{ $vars.start.output.text }}"
    outputs: {topic: {type: string, enum: [card, fee]}}
"""
JUDGED = {
    "topic": {"type": "exact_match", "target_output_key": "topic"},
    "manner": {"type": "judge_output"},
}


def sorter(request):
    """It is right only if it is asked to sort."""
    is_card = "card" in request.prompt and "Sort" in request.prompt
    return answer({"topic": "card" if is_card else "fee"})


def figure(page, label):
    return page.locator(".figures div").filter(has=page.get_by_text(label, exact=True))


def card(page, title):
    return page.locator(".card").filter(has=page.get_by_role("heading", name=title))


@pytest.fixture
def serve(studio, flow_file, write, model):
    """A studio on SORTER, with a data set of these texts, which are all about cards."""

    async def serve(texts, evaluators=None):
        model.script = sorter
        cases = [
            {"name": f"c{n}", "input": {"text": text}, "expected": {"topic": "card"}}
            for n, text in enumerate(texts)
        ]
        settings = f"evaluators: {json.dumps(evaluators)}\n" if evaluators else ""
        write("cases.yaml", f"{settings}cases: {json.dumps(cases)}\n")
        return await studio(flow_file(SORTER, max_attempts=1))

    return serve


async def evaluated(served):
    job = (await served.api.post("/evaluation-jobs", json={"data_set": "cases.yaml"})).json()

    async def ended():
        now = (await served.api.get(f"/evaluation-jobs/{job['id']}")).json()
        assert not now["error"]
        return now["evaluation"]

    return await until(ended)


async def test_exact_match_added_in_the_page_scores_right_answers(serve, page, tmp_path):
    served = await serve(["my card", "a fee"])
    await served.open(page, "evaluate/evaluators")
    await button(page, "Add to Evaluators").click()
    await page.locator("details.item select").first.select_option("exact_match")
    async with page.expect_response(lambda answer: answer.request.method == "PUT"):
        await button(page, "Save").click()
    assert "exact_match" in (tmp_path / "cases.yaml").read_text()
    await button(page, "Run evaluation").click()
    await expect(figure(page, "Score")).to_have_text("Score0.50")


async def test_an_outage_is_no_regression_and_only_its_errors_are_rerun(serve, page, model):
    served = await serve([f"card {n}" for n in range(6)] + ["a fee", "lucky card"])
    good = await evaluated(served)
    model.script = lambda r: (
        sorter(r) if r.is_probe or "lucky" in r.prompt else refusal(500, "Oops")
    )
    bad = await evaluated(served)
    await served.open(page, f"evaluate/history/{bad}?before={good}")
    await expect(card(page, "Comparison").locator("header .badge")).to_have_text(
        "no clear difference"
    )
    await expect(card(page, "Comparison")).to_contain_text("left out: 0 before, and 7 after")
    await expect(card(page, "Comparison")).to_contain_text("goes from 1.00 to 1.00")  # not 0.88

    model.script, asked = sorter, len(model.calls)
    await button(page, "Rerun the errors").click()
    await button(page, "Run").click()
    await expect(figure(page, "Scored")).to_have_text("Scored8")
    assert len(model.calls) - asked == 7


async def test_errors_are_counted_beside_the_score(serve, page, model):
    served = await serve(["lucky card"] + [f"card {n}" for n in range(50)], {"j": JUDGED["manner"]})
    rulings = iter([answer({"justification": "The same.", "rating": 10})])
    model.script = lambda r: sorter(r) if "Sort" in r.prompt else next(rulings, refusal(400, "No"))
    await evaluated(served)
    await served.open(page, "evaluate/history")
    row = page.get_by_role("row").last
    await expect(row).to_contain_text(re.compile(r"1\.00\s*50 errors\s*1 of 51"))
    await row.get_by_role("link").first.click()
    await expect(figure(page, "Errors")).to_have_text("Errors50")
    await expect(page.get_by_role("alert")).to_contain_text("stands for only 1 of 51 cases")
    await expect(card(page, "By evaluator")).to_contain_text("Evaluator failed")
    await expect(figure(page, "Judges and simulations")).to_contain_text("tokens")


async def test_a_failing_judge_does_not_raise_the_score(serve, page, model, flow_file):
    served = await serve(["my card"], JUDGED)
    model.script = lambda r: sorter(r) if "Sort" in r.prompt else refusal(400, "No judge today")
    await served.open(page, f"evaluate/history/{await evaluated(served)}")
    await expect(figure(page, "Score")).to_have_text("Score\N{EN DASH}")
    await expect(card(page, "Cases")).to_contain_text("No judge today")

    flow_file(SORTER.replace("Sort", "Now sort"))
    page.refusals.add(400)
    await button(page, "Rerun the errors").click()
    await button(page, "Run").click()
    await expect(page.get_by_role("dialog")).to_contain_text("The flow has changed since")


async def test_a_regression_is_one_from_the_older_evaluation_too(serve, page, flow_file):
    served = await serve([f"card {n}" for n in range(3)])
    good = await evaluated(served)
    flow_file(SORTER.replace("Sort this", "Guess this"), max_attempts=1)
    bad = await evaluated(served)
    await served.open(page, f"evaluate/history/{good}")
    await field(page, "Compare with").select_option(bad)
    await expect(card(page, "Comparison").locator("header .badge")).to_have_text("regression")

    await expect(page.locator("del")).to_have_text("Sort")
    await expect(page.locator("ins")).to_have_text("Guess")
    cells = card(page, "Cases").get_by_role("row").nth(1).get_by_role("cell")
    await expect(cells).to_have_text(
        ["c0", "text: card 0", "topic: card", "1.00topic: card", "0.00topic: fee", "\u22121.00"]
    )
    await button(page, "c0").click()
    await card(page, "Trace, after").get_by_text("scripted").first.click()
    await expect(card(page, "Trace, after")).to_contain_text("Guess this: card 0")
    await page.get_by_role("link", name="Debug this case").last.click()
    await expect(page).to_have_url(re.compile(rf"#/debug\?evaluation={bad}&case=c0"))
    await expect(page.get_by_role("dialog")).to_have_count(0)
    await page.go_back()
    await expect(page.get_by_role("dialog", name="Case c0")).to_be_visible()


async def test_results_are_paged_filtered_and_exported(serve, page):
    served = await serve([f"=1+{n} fee" for n in range(52)] + ["my card"])
    await served.open(page, f"evaluate/history/{await evaluated(served)}")
    names = page.locator(".cases tbody button")
    await button(page, "Next").click()
    await expect(names).to_have_text(["c50", "c51", "c52"])
    await field(page, "Search the cases").fill("+5")
    await expect(names).to_have_text(["c5", "c50", "c51"])
    await page.reload()
    await expect(names).to_have_text(["c5", "c50", "c51"])
    await field(page, "Search the cases").fill("")
    await field(page, "Show").select_option(label="Below 1 (52)")

    async def exported(label):
        async with page.expect_download() as saving:
            await button(page, label).click()
        return Path(await (await saving.value).path()).read_text("utf-8-sig").splitlines()

    rows = list(csv.DictReader(await exported("Export CSV")))
    assert [row["input.text"] for row in rows] == [f"'=1+{n} fee" for n in range(52)]
    assert (rows[0]["output.topic"], rows[0]["score"]) == ("fee", "0.0")
    assert json.loads((await exported("Export JSONL"))[-1])["input"] == {"text": "=1+51 fee"}


async def test_stop_keeps_the_finished_cases(serve, page, model):
    served, released = await serve(["my card", "a fee", "slow card"]), []
    model.script = lambda r: when(lambda: released or "slow" not in r.prompt, sorter(r))
    await served.open(page, "evaluate")
    await button(page, "Run evaluation").click()
    await expect(page.get_by_text("Evaluating cases.yaml: 2 of 3")).to_be_visible()
    await button(page, "Stop").click()
    await expect(figure(page, "Scored")).to_have_text("Scored2 of 3")
    await expect(page.locator(".badge", has_text="partial")).to_be_visible()

    await button(page, "Run the rest").click()
    await button(page, "Run").click()
    await button(page, "c0").click()
    await expect(page.get_by_role("dialog", name="Case c0")).to_be_visible()
    released.append(True)
    await expect(page.get_by_text("cases.yaml is stored")).to_be_visible()
    await button(page, "Close").click()  # it has stayed open
    await page.get_by_role("link", name="Show the results").click()
    await expect(figure(page, "Score")).to_have_text("Score0.67")
    assert len(model.calls) == 4


async def test_a_prompt_is_tried_compared_and_put_in_the_canvas(serve, page, model, tmp_path):
    served, flow = await serve(["card 1", "card 2"]), tmp_path / "flow.yaml"
    saved, tried = flow.read_text(), "Guess: {{ $vars.start.output.text }}"
    await served.open(page, "evaluate")
    await button(page, "Try a prompt").click()
    await field(page, "Prompt").fill(tried)
    await button(page, "Run the trial").click()
    await button(page, "Evaluate the saved flow to compare").click()
    await expect(card(page, "Comparison").locator("header .badge")).to_have_text("regression")
    await expect(card(page, "Comparison").get_by_role("row").last).to_contain_text("trial")
    assert (model.calls[0].prompt[:11], flow.read_text()) == ("Guess: card", saved)

    await button(page, "Put it in the canvas").click()
    await expect(field(page, "Prompt")).to_have_value(tried)
    await page.evaluate("location.hash = '#/evaluate'")
    await button(page, "Try the unsaved changes").click()
    await expect(card(page, "Comparison").locator("header .badge")).to_have_text("regression")
    assert (len(model.calls), flow.read_text()) == (6, saved)
    await button(page, "Put it in the canvas").click()
    await save(page)
    assert nodes_in(flow)["sort"]["prompt"] == tried


async def test_an_evaluation_of_the_first_release_shows_what_it_lacks(serve, page, name):
    served = await serve(["my card"])
    newer, stored = (
        await evaluated(served),
        Path(__file__).parents[2] / "formats/v1/evaluation.json",
    )
    shutil.copy(stored, History(name).folder / "26bf0793.json")
    await served.open(page, "evaluate/history/26bf0793")
    await expect(figure(page, "Score")).to_have_text("Score0.94")
    await button(page, "1ff4c5e7").click()
    await expect(page.get_by_role("dialog")).to_contain_text(re.compile("overdrawn.*no traces"))
    await button(page, "Close").click()
    page.refusals.add(400)
    await field(page, "Compare with").select_option(newer)
    await expect(card(page, "What changed")).to_contain_text("without its prompts and settings")
