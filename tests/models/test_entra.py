"""Azure's own library, with a managed identity that a local server plays."""

import time

import pytest

from agents_stream import FlowError
from tests.support.servers import Server, Status, refusal

AGENT = "nodes: {a: {type: agent, prompt: hi}}"


@pytest.fixture
def identity(monkeypatch):
    with Server(None) as server:
        # As in App Service. The library then asks no other source, and no other address.
        monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "ManagedIdentityCredential")
        monkeypatch.setenv("IDENTITY_ENDPOINT", f"{server.url}/token")
        monkeypatch.setenv("IDENTITY_HEADER", "from-the-platform")
        yield server


def token(value, seconds):
    return {"access_token": value, "expires_on": int(time.time() + seconds), "token_type": "Bearer"}


async def test_a_token_is_kept_until_it_is_about_to_expire(bench, model, identity):
    identity.reply_with(token("short-lived", 100), token("long-lived", 3600))
    flow = await bench(AGENT, auth="entra", base_url=f"{model.url}/openai/v1")
    assert [(await flow.run()).status for _ in range(3)] == ["succeeded"] * 3
    sent = [request.headers["authorization"] for request in model.seen]
    assert sent == ["Bearer short-lived", "Bearer long-lived", "Bearer long-lived"]
    assert ["cognitiveservices.azure.com" in each.path for each in identity.seen] == [True] * 2

    model.reply_with(refusal(400, "Bad request with long-lived"))
    assert "with [secret]" in (await flow.run()).error.message


async def test_no_token_is_an_outage(bench, model, identity):
    identity.reply_with(Status(400, {"message": "No identity."}), token("in-the-end", 3600))
    flow = await bench(AGENT, auth="entra", base_url=f"{model.url}/openai/v1")
    assert (await flow.run()).status == "succeeded"
    assert (len(identity.seen), len(model.seen)) == (2, 1)


async def test_a_token_that_is_given_as_the_key_goes_as_a_bearer(bench, model):
    url = f"{model.url}/openai/deployments/d?api-version=1"
    await (await bench(AGENT, base_url=url, api_key="eyJh.eyJi.c2ln")).run()
    assert model.seen[0].headers["authorization"] == "Bearer eyJh.eyJi.c2ln"


async def test_a_key_beside_entra_is_refused(bench):
    with pytest.raises(FlowError, match="takes no `api_key`"):
        await bench(AGENT, auth="entra", api_key="k")
