"""Indexes of documents that are not all in English."""

import shutil
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from agents_stream.core.errors import SetupError
from agents_stream.grounding.encoder import DEFAULT_ENCODER, MULTILINGUAL_ENCODER
from agents_stream.grounding.index import settings
from agents_stream.grounding.index.build import BuildObserver
from tests.support.indexes import OTHER_LANGUAGES, REFUND, embeddings

FORMATS = Path(__file__).parents[1] / "formats"
QUESTIONS = {
    "Ich weiß meine Geheimzahl nicht mehr": "de/pin.txt",
    "Was kostet ein Dauerauftrag?": "de/auftrag.txt",
    "我想改地址": "zh/address.txt",
    "¿Cómo cierro mi cuenta?": "es/cierre.txt",
    "How long do refunds take?": "money/refunds.md",
}


class Notices(BuildObserver):
    last = ""

    def notice(self, message):
        self.last = message


async def firsts(index, questions):
    return {each: (await index.search(each, 1))[0].passage.source for each in questions}


def format_of(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


def model_of(report):
    return report.about.recipe.embedding.model


async def test_mixed_documents_are_found_in_their_language_and_in_others(shelf, opened):
    assert model_of(await shelf.build(OTHER_LANGUAGES)) == MULTILINGUAL_ENCODER
    across = {
        "I forgot my secret number": "de/pin.txt",
        "Wie ändere ich nach dem Umzug meine Anschrift?": "zh/address.txt",
        "我的卡被偷了": "cards/guide.pdf",
        "¿Cuánto tarda un reembolso?": "money/refunds.md",
    }
    index = await opened()
    assert await firsts(index, QUESTIONS | across) == QUESTIONS | across
    assert await index.search("Wer hat die Decke der Kapelle bemalt?", 9, 0.3) == []


async def test_a_part_of_a_compound_is_a_keyword_with_any_model(shelf, opened, api):
    api.script = partial(embeddings, width=4096)
    await shelf.build(OTHER_LANGUAGES, model="scripted", base_url=f"{api.url}/v1")
    parts = {"Gebühren": "de/auftrag.txt", "VERGESSENE": "de/pin.txt", "地址": "zh/address.txt"}
    index = await opened()
    assert await firsts(index, parts) == parts


async def test_a_score_depends_on_neither_the_filter_nor_the_number_of_results(shelf, opened):
    await shelf.build(OTHER_LANGUAGES)
    index = await opened()
    (hit,) = await index.search("Gebühr für die Karte", 1, paths=["es"])
    assert hit in await index.search("Gebühr für die Karte", 9)


async def test_a_query_in_capitals_scores_as_it_does_in_lower_case(shelf, opened):
    await shelf.build(OTHER_LANGUAGES)
    index = await opened()
    assert await index.search("WAS KOSTET DAS?", 3) == await index.search("was kostet das?", 3)


async def test_odd_queries_and_passages_do_no_harm(shelf, opened):
    await shelf.build(OTHER_LANGUAGES | {"odd.txt": "\u200b\ufeff", "long.txt": "ß" * 900})
    index = await opened()
    for query in ("\u200b", "?!", "。", "Geheimzahl\0\udc80", 'a" OR (text:*', "ー" * 9999):
        hits = await index.search(query, 3)
        assert len(hits) == 3 and all(0 <= hit.score <= 1 for hit in hits)


async def test_the_model_follows_the_documents_and_an_update_equals_a_first_build(shelf, opened):
    assert (model_of(await shelf.build()), format_of(shelf.path)) == (DEFAULT_ENCODER, 1)
    index = await opened()
    assert (await shelf.build(OTHER_LANGUAGES)).embedded == 8 and format_of(shelf.path) == 2
    assert await firsts(index, QUESTIONS) == QUESTIONS

    shutil.rmtree(shelf.folder / "es")
    assert (await shelf.build({"de/neu.txt": "Die neue Karte kommt mit der Post."})).embedded == 1
    updated = await index.search("neue Karte", 9)
    await shelf.build(fresh=True)
    again = await index.search("neue Karte", 9)
    assert [hit.passage for hit in again] == [hit.passage for hit in updated]
    assert [hit.score for hit in again] == pytest.approx([h.score for h in updated], abs=0.002)

    for language in ("de", "zh"):
        shutil.rmtree(shelf.folder / language)
    assert (model_of(await shelf.build()), format_of(shelf.path)) == (DEFAULT_ENCODER, 1)


async def test_a_stray_passage_does_not_change_a_large_english_index(shelf):
    english = {f"{number}.txt": f"{REFUND} See note {number}." for number in range(60)}
    report = await shelf.build(english | {"pin.txt": OTHER_LANGUAGES["de/pin.txt"]})
    assert model_of(report) == DEFAULT_ENCODER


async def test_a_chosen_model_and_language_stay_until_auto_is_given(shelf, opened):
    await shelf.build(model=DEFAULT_ENCODER, language="english")
    report = await shelf.build(OTHER_LANGUAGES, notices := Notices())
    assert (model_of(report), report.embedded, format_of(shelf.path)) == (DEFAULT_ENCODER, 4, 1)
    assert "--model auto --language auto" in notices.last
    assert not (await shelf.build(model="auto")).about.recipe.ngrams
    assert await firsts(await opened(), QUESTIONS) == QUESTIONS
    report = await shelf.build(language="auto")
    assert report.about.recipe.ngrams and report.embedded == 0


async def test_english_documents_can_be_indexed_for_questions_in_other_languages(shelf, opened):
    await shelf.build(model=MULTILINGUAL_ENCODER)
    asked = {"我的卡被偷了": "cards/guide.pdf", "Wann kommt die Erstattung?": "money/refunds.md"}
    assert await firsts(await opened(), asked) == asked


async def test_without_the_multilingual_encoder_a_build_says_so_and_the_next_catches_up(
    shelf, opened, monkeypatch
):
    async def unavailable():
        return None

    with monkeypatch.context() as patch:
        patch.setattr(settings, "multilingual_encoder", unavailable)
        report = await shelf.build(OTHER_LANGUAGES, notices := Notices())
    assert model_of(report) == DEFAULT_ENCODER and "agents-stream models fetch" in notices.last
    assert await firsts(await opened(), ["Geheimzahl"]) == {"Geheimzahl": "de/pin.txt"}
    assert model_of(await shelf.build()) == MULTILINGUAL_ENCODER


async def test_an_index_of_format_version_2_can_be_searched_and_updated(shelf, opened):
    stored = FORMATS / "index_v2/help.index"
    assert format_of(stored) == 2
    assert await firsts(await opened(stored), QUESTIONS) == QUESTIONS
    shelf.path.parent.mkdir()
    shutil.copy(stored, shelf.path)
    assert (await shelf.build(OTHER_LANGUAGES | {"pin.txt": "Change your PIN."})).embedded == 1
    kept = await (await opened(stored)).search("Geheimzahl vergessen", 1)
    (hit,) = await (await opened()).search("Geheimzahl vergessen", 1)
    assert hit.score == pytest.approx(kept[0].score, abs=0.03) and hit.score > 0.6


async def test_an_index_that_has_lost_token_bits_is_damaged(shelf, opened):
    shelf.path.parent.mkdir()
    shutil.copy(FORMATS / "index_v2/help.index", shelf.path)
    with closing(sqlite3.connect(shelf.path)) as database, database:
        database.execute("DELETE FROM tokens WHERE rowid = 1")
    with pytest.raises(SetupError, match=r"is damaged.*no token bits.*--fresh"):
        await opened()


async def test_an_english_index_of_version_1_takes_up_other_languages(shelf, opened):
    shelf.path.parent.mkdir()
    shutil.copy(FORMATS / "v1/help.index", shelf.path)
    await shelf.build(OTHER_LANGUAGES)
    assert await firsts(await opened(), QUESTIONS) == QUESTIONS
