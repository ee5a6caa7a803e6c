"""`evaluation_details_v1/` is a stored trial, with its flow and its traces. It never changes."""

import json
from pathlib import Path

import pytest

from agents_stream.evaluation import Evaluation, History
from agents_stream.evaluation.stored_cases import stored_case
from tests.formats.stored_topics import holds_all_of

FOLDER = Path(__file__).with_name("evaluation_details_v1")


def test_it_opens_whole():
    history = History("any")
    history.folder = FOLDER
    (evaluation,) = history.all()
    files = [path.read_text() for path in sorted(FOLDER.iterdir(), reverse=True)]
    stored = [files[0], *files[1].splitlines()]
    for read, line in zip([evaluation, *history.details(evaluation)], stored, strict=True):
        assert holds_all_of(read.model_dump(mode="json"), json.loads(line))
    assert evaluation.score == pytest.approx(0.46)
    assert stored_case(history, evaluation.id, "c3").case.input == {"text": "card 500 stolen"}


def test_an_outage_that_the_first_release_scored_as_0_is_an_error():
    stored = json.loads((FOLDER.with_name("v1") / "evaluation.json").read_text())
    (wrong,) = (case for case in stored["cases"] if case["grades"]["topic"]["score"] == 0)
    cause = {"code": "model_error", "message": "It answered 500.", "node": "classify"}
    wrong |= {"status": "failed", "output": None, "cause": cause}
    evaluation = Evaluation(**stored)
    assert (evaluation.scores, evaluation.counts["errors"]) == ({"topic": 1}, 1)
    assert not evaluation.passes(0.9)
