"""A bug in a built-in node type still gives its run exactly one result."""

import pytest

from agents_stream.nodes.script import ScriptNode
from agents_stream.steps.outcomes import Done


@pytest.mark.parametrize("outcome", [Done(1, ("nowhere",)), Done(object())])
async def test_an_outcome_that_cannot_be_routed_or_stored_fails_its_own_run(
    bench, monkeypatch, outcome
):
    async def run(*_):
        return outcome

    monkeypatch.setattr(ScriptNode, "run", run)
    flow = await bench("nodes: {a: {type: script, code: return 1}}")
    handle = await flow.start()
    (result,) = flow.results
    assert (result.run_id, result.error.code) == (handle.run_id, "internal_error")
    ledger = await flow.client.ledger()
    assert (ledger.received, ledger.failed, ledger.running) == (1, 1, 0)
