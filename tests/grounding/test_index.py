import asyncio
import hashlib
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from agents_stream.core.errors import FileError, RunError, SetupError
from agents_stream.grounding.index.build import BuildObserver
from agents_stream.grounding.index.database import Passage
from agents_stream.grounding.index.metadata import Embedding
from tests.support.documents import pdf
from tests.support.indexes import LOST, REFUND, embedded, embeddings
from tests.support.servers import refusal

STOLEN = "someone took my wallet"


@pytest.fixture
def provider(api):
    api.script = embeddings
    return {"model": "scripted", "base_url": f"{api.url}/v1"}


async def sources(index, query, results=9, **options):
    return [hit.passage.source for hit in await index.search(query, results, **options)]


class Notes(BuildObserver):
    def __init__(self):
        self.problems, self.waited = [], False

    def problem(self, message):
        self.problems.append(message)

    def waiting(self):
        self.waited = True


async def test_a_passage_is_found_by_its_meaning_or_by_a_rare_word(shelf, opened):
    await shelf.build({f"code{n}.txt": f"Code ZX-441{n} means that it failed." for n in range(7)})
    index = await opened()
    assert (await index.search(STOLEN, 1))[0].passage == Passage("cards/guide.pdf", 2, "", LOST)
    for n in range(7):
        assert await sources(index, f"zx 441{n}", 1) == [f"code{n}.txt"]


async def test_a_threshold_keeps_out_what_is_off_topic(shelf, opened):
    await shelf.build()
    index = await opened()
    assert await sources(index, "How long do refunds take?", threshold=0.3) == ["money/refunds.md"]
    assert await sources(index, "Who painted the ceiling?", threshold=0.3) == []


@pytest.mark.parametrize("pattern", ["money", "./money/", "*.md", "**/refunds.md", "money/**"])
async def test_a_path_filter_changes_what_is_found_but_no_score(shelf, opened, pattern):
    await shelf.build({"moneybox.txt": "Your card is lost."})
    index = await opened()
    (hit,) = await index.search("lost card refund", 9, paths=[pattern])
    assert hit.passage.source == "money/refunds.md"
    assert hit in await index.search("lost card refund", 9)
    assert await index.search("lost card refund", 9, paths=["nothing"]) == []


async def test_a_filter_finds_passages_that_hundreds_of_others_outrank(shelf, opened, provider):
    crowd = {f"crowd/{n}.txt": f"refund refund {n}" for n in range(450)}
    await shelf.build(crowd, **provider)
    index = await opened()
    assert "money/refunds.md" not in await sources(index, "refund", 100)
    assert (await index.search("refund", 1, 0.3, ["money"]))[0].passage.source == "money/refunds.md"


async def test_a_query_is_text_whatever_it_holds(shelf, opened):
    await shelf.build({"zh.txt": "退款需要十个工作日", "fr.txt": "Le de\u0301couvert est payant."})
    index = await opened()
    for query in (
        'refund" OR (text:*',
        "-refund AND NOT [a TO",
        "refund\0\udc80",
        "refund " * 9999,
    ):
        assert await sources(index, query, 1) == ["money/refunds.md"]
    assert await sources(index, "退款", 1, threshold=0.3) == ["zh.txt"]
    assert await sources(index, "DECOUVERT", 1, threshold=0.5) == ["fr.txt"]
    assert await sources(index, " \n") == await sources(index, "?!", threshold=0.3) == []


async def test_a_rebuild_embeds_only_new_text_and_equals_a_first_build(
    shelf, opened, provider, api
):
    await shelf.build(**provider)
    (shelf.folder / "errors.txt").unlink()
    (shelf.folder / "cards").rename(shelf.folder / "plastic")
    api.seen.clear()
    report = await shelf.build({"money/refunds.md": f"# Refunds\n\n{REFUND}\n# Fees\nNone."})
    assert (report.added, report.changed, report.removed, report.embedded) == (1, 1, 2, 1)
    assert "Fees\n# Fees\n\nNone." in embedded(api) and LOST not in embedded(api)
    assert b"ZX-4417" not in shelf.path.read_bytes()
    hits = await (await opened()).search("refund fees card", 9)
    assert (await shelf.build(fresh=True)).embedded == len(hits) == 4
    assert await (await opened()).search("refund fees card", 9) == hits


async def test_a_build_without_changes_leaves_the_index_alone(shelf):
    await shelf.build()
    before = shelf.path.stat().st_mtime_ns
    assert (await shelf.build()).embedded == 0
    assert shelf.path.stat().st_mtime_ns == before
    assert sorted(path.name for path in shelf.path.parent.iterdir()) == ["help.index", "help.lock"]


async def test_a_rebuild_reads_again_what_an_earlier_release_extracted(shelf, opened, provider):
    await shelf.build({"terms.pdf": (terms := pdf("Enter SPRING-\nSALE."))}, **provider)
    with closing(sqlite3.connect(shelf.path)) as database, database:
        digest = hashlib.sha256(terms).hexdigest()
        database.execute("UPDATE files SET digest = ? WHERE source = 'terms.pdf'", (digest,))
        database.execute(
            "UPDATE passages SET text = 'Enter SPRINGSALE.' WHERE source = 'terms.pdf'"
        )
    index = await opened()
    assert (await index.search("enter", 1))[0].passage.text == "Enter SPRINGSALE."
    assert (await shelf.build()).changed == 1
    assert (await index.search("enter", 1))[0].passage.text == "Enter SPRING-SALE."


async def test_a_word_that_a_line_may_have_broken_is_found_either_way(shelf, opened, provider):
    await shelf.build({"terms.pdf": pdf("WITHOUT WAR-\nRANTY")}, **provider)
    for query in ("warranty", "war-ranty"):
        assert await sources(await opened(), query, threshold=0.3) == ["terms.pdf"]


async def test_other_settings_redo_what_they_bear_on(shelf, opened, provider):
    await shelf.build({"long.txt": "Die Karten sind gesperrt. " * 7})
    index = await opened()
    assert (await shelf.build(**provider)).embedded == 5
    assert await sources(index, "gesperrt", 1) == ["long.txt"]
    unstemmed = (await index.search("Kart", 1, paths=["long.txt"]))[0].score
    assert (await shelf.build(language="german")).embedded == 0
    assert (await index.search("Kart", 1, paths=["long.txt"]))[0].score > unstemmed + 0.3
    assert (await shelf.build(passage_chars=120)).about.passages == 6


async def test_what_cannot_be_read_is_reported_and_left_out(shelf, opened):
    await shelf.build()
    os.mkfifo(shelf.folder / "pipe.txt")
    (shelf.folder / "gone.txt").symlink_to("nowhere")
    (shelf.folder / "loop").symlink_to(shelf.folder)
    others = {"logo.png": "x", ".git/notes.txt": "x", "~$open.docx": "x"}
    report = await shelf.build({"cards/guide.pdf": "%PDF-cut", **others}, notes := Notes())
    named = sorted(problem.split()[0] for problem in notes.problems)
    assert named == ["cards/guide.pdf", "gone.txt", "loop", "pipe.txt"]
    assert (report.unreadable, report.others) == (4, ["logo.png"])
    assert sorted(await sources(await opened(), "card")) == ["errors.txt", "money/refunds.md"]


async def test_an_emptied_folder_does_not_empty_the_index(shelf, opened):
    await shelf.build()
    shutil.rmtree(shelf.folder)
    shelf.folder.mkdir()
    with pytest.raises(FileError, match="holds no readable document"):
        await shelf.build()
    assert len(await sources(await opened(), "card")) == 4


async def test_builds_at_the_same_time_take_turns(shelf, opened):
    reports = await asyncio.gather(shelf.build(), shelf.build(observer=(notes := Notes())))
    assert notes.waited and [report.embedded for report in reports] == [4, 0]
    assert len(await sources(await opened(), "card")) == 4


async def test_an_open_index_follows_rebuilds_and_outlasts_a_bad_one(shelf, opened):
    await shelf.build()
    index = await opened()
    await shelf.build({"pin.txt": "Change your PIN under Settings."})
    assert await sources(index, "PIN", 1) == ["pin.txt"]
    shelf.path.unlink()
    assert await sources(index, "PIN", 1) == ["pin.txt"]
    shelf.path.write_bytes(b"half a copy")
    assert await sources(index, "PIN", 1) == ["pin.txt"]
    await shelf.build({"atm.txt": "Swallowed by an ATM?"}, fresh=True)
    assert await sources(index, "ATM", 1) == ["atm.txt"]


async def test_a_missing_damaged_or_newer_index_says_what_to_do(shelf, opened):
    await shelf.build()
    with pytest.raises(SetupError, match=r"Did you mean 'help'.*index build DIR --name helps"):
        await opened(shelf.path.with_stem("helps"))
    whole = shelf.path.read_bytes()
    with closing(sqlite3.connect(shelf.path)) as database:
        database.execute("PRAGMA user_version = 3")
    for attempt in (opened, shelf.build):
        with pytest.raises(SetupError, match=r"format version 3.*Upgrade"):
            await attempt()
    for damaged in (whole[: len(whole) // 2], b"", b"text"):
        shelf.path.write_bytes(damaged)
        with pytest.raises(SetupError, match=r"is damaged.*--fresh"):
            await opened()


async def test_an_index_of_format_version_1_can_be_searched_and_updated(shelf, opened):
    stored = Path(__file__).parents[1] / "formats/v1/help.index"
    index = await opened(stored)
    assert (await index.search(STOLEN, 1))[0].passage == Passage("cards/guide.pdf", 2, "", LOST)
    assert await sources(index, "4417", threshold=0.5) == ["errors.txt"]
    shelf.path.parent.mkdir()
    shutil.copy(stored, shelf.path)
    assert (await shelf.build({"pin.txt": "Change your PIN."})).embedded == 1


async def test_an_index_opens_though_its_watcher_writes_to_the_scratch_folder(
    shelf, opened, monkeypatch, tmp_path
):
    def remove_folder(folder, **options):
        Path(folder, ".tantivy-meta.lock").touch()
        rmdir(folder, **options)

    rmdir = os.rmdir
    with monkeypatch.context() as patch:
        patch.setattr("tempfile.tempdir", str(tmp_path))
        patch.setattr(os, "rmdir", remove_folder)
        await shelf.build()
        index = await opened()
    assert await sources(index, "stolen card", 1) == ["cards/guide.pdf"]
    assert list(tmp_path.glob("*/.tantivy-meta.lock"))


async def test_a_provider_gets_the_key_and_the_prefixes(shelf, opened, provider, api, monkeypatch):
    monkeypatch.setenv("AGENTS_STREAM_EMBEDDING_KEY", "sk-planted-key-1234")
    await shelf.build(**provider | {"model": "intfloat/multilingual-e5-large"})
    assert await sources(await opened(), "stolen card", 1) == ["cards/guide.pdf"]
    assert {f"passage: {LOST}", "query: stolen card"} <= set(embedded(api))
    assert {(seen.path, seen.headers["authorization"]) for seen in api.seen} == {
        ("/v1/embeddings", "Bearer sk-planted-key-1234")
    }
    assert b"planted" not in shelf.path.read_bytes()


def test_prefixes_go_by_the_models_name():
    assert Embedding.of("nomic-embed-text:latest").passage_prefix == "search_document: "
    assert Embedding.of("/e5-base/all-MiniLM-L6-v2").query_prefix == ""


async def test_a_model_that_finds_all_texts_alike_still_has_a_use_for_thresholds(
    shelf, opened, provider, api
):
    def alike(request):
        body = embeddings(request, width=512)
        for entry in body["data"]:
            entry["embedding"].append(10)
        return body

    api.script = alike
    assert (await shelf.build(**provider)).about.floor > 0.8
    assert await sources(await opened(), "who painted it so well", threshold=0.3) == []


async def test_a_providers_faults_are_waited_out_or_explained(shelf, opened, provider, api):
    api.reply_with(refusal(401, "bad key"))
    with pytest.raises(SetupError, match=r"401: bad key. Set AGENTS_STREAM_EMBEDDING_KEY"):
        await shelf.build(**provider)
    api.reply_with(refusal(429, "slow down", retry_after_ms=20), embeddings)
    await shelf.build(**provider)
    api.reply_with(lambda request: embeddings(request, width=8))
    with pytest.raises(RunError, match=r"now gives 8. Build it again"):
        await (await opened()).search("card", 1)
    assert (await shelf.build()).embedded == 4
