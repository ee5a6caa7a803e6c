import pytest

from agents_stream.core.errors import AgentsStreamError
from agents_stream.core.secrets import Secrets
from agents_stream.studio import hidden_values
from agents_stream.studio.hidden_values import restore
from agents_stream.studio.variables import variables

SHOP, KEY = "The Corner Shop", "PLANTED-in-a-variable"
ONE, TWO = "PLANTED-one", "PLANTED-two"


@pytest.fixture(autouse=True)
def known(studio_home, monkeypatch):
    variables.learn("${SHOP} ${SHOP_KEY}", {"SHOP": SHOP, "SHOP_KEY": KEY})
    monkeypatch.setattr(hidden_values, "secrets", secrets := Secrets())
    for each in (KEY, ONE, TWO):
        secrets.add(each)


@pytest.mark.parametrize(
    ("original", "sent", "restored"),
    [
        (f"From {SHOP}.", "From ${SHOP}.", f"From {SHOP}."),
        (f"From {SHOP}.", "${SHOP} thanks you.", f"{SHOP} thanks you."),
        (f"From {SHOP}.", "${SHOP} ${SHOP_KEY} [secret]", SHOP + " ${SHOP_KEY} [secret]"),
        ("Plain.", "${SHOP}", "${SHOP}"),
        (SHOP + " is ${SHOP}", "${SHOP} is ${SHOP}", SHOP + " is ${SHOP}"),
        ([ONE, TWO], ["[secret]", "[secret]"], [ONE, TWO]),
        ({"key": KEY, "n": 1}, {"key": "${SHOP_KEY}", "n": 2}, {"key": KEY, "n": 2}),
        (f"Use {ONE}.", "Use none.", "Use none."),
        (True, 1, 1),
    ],
)
def test_marks_give_way_to_what_they_stood_for(original, sent, restored):
    assert repr(restore(sent, [original], "'a'")) == repr(restored)


@pytest.mark.parametrize(
    ("original", "sent", "mark"),
    [
        (f"here/{KEY}", "there/${SHOP_KEY}", "${SHOP_KEY}"),
        (f"here/{ONE}", "there/[secret]", "[secret]"),
        ([ONE, TWO], ["[secret]"], "[secret]"),
        (SHOP + " is ${SHOP}", "${SHOP}", "${SHOP}"),
    ],
)
def test_an_edit_around_a_credential_or_an_ambiguous_mark_is_refused(original, sent, mark):
    with pytest.raises(AgentsStreamError) as raised:
        restore(sent, [original], "'a'")
    assert str(raised.value).startswith(f"In 'a', {mark} stands for a hidden value")
