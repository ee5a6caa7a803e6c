from agents_stream.engine import messages
from agents_stream.steps.context import Visit


def test_replace_copies_as_pydantic_does():
    visit = Visit(node_type="agent", waits=1)
    ours, theirs = visit.replace(failures=2), visit.model_copy(update={"failures": 2})
    assert ours.__getstate__() == theirs.__getstate__()
    assert visit.__getstate__() == Visit(node_type="agent", waits=1).__getstate__()


def test_no_record_has_state_that_replace_would_drop():
    kinds = [messages.Data]
    for kind in kinds:
        kinds += kind.__subclasses__()
        assert not kind.__private_attributes__
        assert kind.model_config.get("extra") != "allow"
