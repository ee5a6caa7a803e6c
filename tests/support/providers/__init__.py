"""Stand-ins for the model services: each refuses what the real one refuses, in its own words."""

from tests.support.providers import anthropic, gemini, openai, responses


def refusal(request, service=None, key=None):
    """The real service's answer to a request that it would refuse. The path names the service."""
    assert service in (None, "gemini", "lenient"), service
    path = request.path.partition("?")[0]
    if service == "lenient" or request.method != "POST":
        return None
    if path.endswith("/chat/completions"):
        rules = gemini if service == "gemini" or "/v1beta/openai/" in path else openai
        return rules.refusal(request, key)
    for end, rules in (("/responses", responses), ("/messages", anthropic)):
        # A user's own API may well have a path that ends so.
        if path.endswith(end) and (path == f"/v1{end}" or b'"model"' in request.body):
            return rules.refusal(request, key)
    return None
