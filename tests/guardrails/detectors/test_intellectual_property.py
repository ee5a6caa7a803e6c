import json
from importlib.metadata import distribution

import pytest

from agents_stream.core.errors import SetupError
from agents_stream.guardrails.detectors.intellectual_property import IntellectualProperty

STORY = (
    "The supervisor climbed the stairs each evening, counting them aloud, although he knew there were "
    "ninety. At the top he wiped the salt from the glass, trimmed the wick and waited for the "
    "first boat to round the point before he would let himself eat."
)
CODE = """
def settle(accounts, limit):
    overdue = [account for account in accounts if account.balance > limit]
    for account in sorted(overdue, key=by_age):
        account.charge(late_fee(account.balance, limit))
    return len(overdue)
"""


@pytest.fixture
def find(tmp_path):
    (tmp_path / "works").mkdir()
    (tmp_path / "works/story.txt").write_text(STORY, encoding="utf-16")
    (tmp_path / "works/code.jsonl").write_text("\n" + json.dumps({"text": CODE}))
    (tmp_path / "works/logo.png").write_bytes(b"\x89PNG\0")

    async def find(text, **settings):
        scan = await IntellectualProperty(corpus="works", **settings).open(tmp_path)
        return [(m.type, m.source, text[m.start : m.end]) for m in (await scan(text)).matches]

    return find


@pytest.mark.parametrize(
    "copy",
    [
        STORY,
        STORY.upper().replace(", ", "\n> "),
        STORY.replace("salt", "dirt").replace("aloud, ", "").replace("boat", "small boat"),
        STORY.replace("e", "\u0435\u200b").replace("stairs", "sta-\nirs"),
    ],
    ids=["exact", "reformatted", "edited", "disguised"],
)
async def test_a_copy_is_traced_to_its_work(find, copy):
    assert await find(f"Listen: {copy} Good?") == [("protected_text", "story.txt", copy[:-1])]


async def test_reformatted_code_is_traced_to_its_line(find):
    [(_, source, _)] = await find(CODE.replace("    ", "\t").replace("(", "(\n"))
    assert source == "code.jsonl:2"


async def test_a_short_quote_or_the_same_words_in_another_order_pass(find):
    assert await find(" ".join(reversed(STORY.split()))) == []
    assert await find(STORY[:70]) == []
    assert len(await find(STORY[:70], min_words=10)) == 1


async def test_notices_name_their_holder(find):
    notice = "Copyright (c) 2019-2024 Example Works"
    assert await find(f"# {notice}") == [("copyright_notice", "Example Works", notice)]
    assert await find(notice, notices=False) == []
    assert await find("Copyright Law applies to (c) Some Cases") == []


async def test_a_licence_text_is_named(find):
    [licence] = [file for file in distribution("pytest").files if file.name == "LICENSE"]
    assert [match[:2] for match in await find(licence.read_text(), notices=False)] == [
        ("licence", "MIT")
    ]
    assert await find(licence.read_text(), notices=False, licences=False) == []


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("absent", None, "does not exist"),
        ("short.txt", "Too short.", "no text of 8 words"),
        ("rows.jsonl", '{"text": "a"}\n{"body": "b"}', "line 2, has no text"),
        ("rows.jsonl", "{", "line 1, is not JSON"),
        ("book.pdf", "%PDF", "not plain text"),
    ],
)
async def test_a_corpus_that_is_no_use_is_explained(tmp_path, name, content, message):
    if content:
        (tmp_path / name).write_text(content)
    with pytest.raises(SetupError, match=message):
        await IntellectualProperty(corpus=name).open(tmp_path)
