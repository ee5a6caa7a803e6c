import threading

from tests.support.gates import when
from tests.support.servers import answer

TENANT = 'tenant: "{{ $vars.start.output.account }}"'
INPUT = f"input: {{id: id, {TENANT}}}\n"
REPLY = 'nodes: {reply: {type: agent, prompt: "{{ $metadata.tenant }}"}}\n'


def events(account, count, **more):
    return [{"id": f"{account}-{n}", "account": account, **more} for n in range(count)]


def hold(model):
    """The model answers nothing until the returned event is set."""
    gate = threading.Event()
    model.script = lambda request: when(gate.is_set, answer("fine"))
    return gate


def served(model):
    """The tenant of each call, in order, where that is the prompt."""
    return [call.prompt for call in model.calls]
