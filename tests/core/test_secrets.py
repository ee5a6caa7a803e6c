import pytest

from agents_stream.core.secrets import Secrets


@pytest.mark.parametrize(
    ("name", "hidden"),
    [
        *((name, True) for name in ("LLM_KEY", "DB_PASSWORD", "x-api-key", "SLACK_WEBHOOK_URL")),
        *((name, False) for name in ("TOKEN_URL", "SORT_KEY", "MAX_TOKENS", "AUTHOR", "KEYWORDS")),
    ],
)
def test_a_name_says_whether_its_value_is_a_secret(name, hidden):
    secrets = Secrets()
    secrets.add_named(name, "some/long+value")
    shown = secrets.hide_within({"some/long+value": ["?a=some%2Flong%2Bvalue"]})
    assert (shown == {"[secret]": ["?a=[secret]"]}) is hidden
