import json
from pathlib import Path

from huggingface_hub import constants, hf_hub_download

from agents_stream.grounding.encoder import DEFAULT_ENCODER, MULTILINGUAL_ENCODER
from tests.support.indexes import DOCUMENTS, LOST, OTHER_LANGUAGES, embedded, embeddings, fill
from tests.support.kafka import eventually
from tests.support.releases import release_command
from tests.support.servers import after


def test_an_index_is_built_searched_listed_and_deleted(offline, tmp_path):
    fill(tmp_path / "docs", DOCUMENTS | {"[red]cut.pdf": "%PDF-", "logo.png": "x"})
    built = offline("index", "build", "docs", "--name", "help")
    assert "[red]cut.pdf is damaged" in built.stderr and "another kind: logo.png" in built.stderr
    assert "4 passages from 3 files: 3 added" in built.stderr and not built.stdout

    lines = "\ufeffsomeone took my wallet\r\n\nZX-4417"
    stolen, blank, code = offline.json("index", "search", "help", "--results", 2, stdin=lines)
    first, second = stolen["hits"]
    assert 1 >= first.pop("score") > second["score"] >= 0
    assert first == {"source": "cards/guide.pdf", "page": 2, "section": "", "text": LOST}
    assert blank == {"hits": []} and code["hits"][0]["source"] == "errors.txt"

    (listed,) = offline.json("index", "list", "--json")
    assert (listed["name"], listed["files"], listed["passages"]) == ("help", 3, 4)
    offline("index", "delete", "help")
    gone = offline("index", "search", "help", expect=2)
    assert "agents-stream index build DIR --name help" in gone.stderr


def test_a_name_cannot_leave_the_folder(offline):
    assert "not an index name" in offline("index", "delete", "../flow", expect=2).stderr


def test_a_killed_build_leaves_the_old_index_and_the_next_goes_on(offline, tmp_path, api):
    offline.environment["AGENTS_STREAM_INDEXES"] = str(tmp_path / "shared")
    build = ("index", "build", fill(tmp_path / "docs", DOCUMENTS), "--name", "help")
    api.script = embeddings
    offline(*build, "--model", "scripted", "--base-url", api.url)
    before = (tmp_path / "shared/help.index").read_bytes()

    fill(tmp_path / "docs", {f"{n}.txt": f"note {n}" for n in range(199)})
    fill(tmp_path / "docs", {"last.txt": "the longest comes last", "cut.json": "{"})
    api.script = lambda seen: after(60, {}) if b"longest" in seen.body else embeddings(seen)
    process = offline.start(*build)
    eventually(lambda: "the longest comes last" in embedded(api), 60, lambda: process.output)
    process.kill()
    assert (tmp_path / "shared/help.index").read_bytes() == before

    api.script = embeddings
    resumed = offline(*build, "--strict", expect=1)
    assert "200 added, 0 changed, 0 removed, 1 unreadable; 72 passages embedded" in resumed.stderr
    found = offline("index", "search", "help", "note 7", "--path", "7*", "--threshold", 0.7)
    assert [hit["source"] for hit in json.loads(found.stdout)["hits"]] == ["7.txt"]


def test_an_english_index_needs_only_the_english_encoder(offline, tmp_path):
    english = f"models--{DEFAULT_ENCODER.replace('/', '--')}"
    hf_hub_download(DEFAULT_ENCODER, "onnx/model.onnx")
    hf_hub_download(DEFAULT_ENCODER, "tokenizer.json")
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / english).symlink_to(Path(constants.HF_HUB_CACHE, english))
    offline.environment |= {"HF_HUB_CACHE": str(tmp_path / "cache"), "HF_HUB_OFFLINE": "1"}
    build = ("index", "build", fill(tmp_path / "docs", DOCUMENTS), "--name", "help")
    said = offline(*build).stderr + offline("index", "search", "help", "Wo ist mein Geld?").stderr
    assert MULTILINGUAL_ENCODER not in said

    fill(tmp_path / "docs", OTHER_LANGUAGES)
    assert "found only by their words" in " ".join(offline(*build).stderr.split())


def test_the_last_releases_index_in_other_languages_searches_and_updates_as_it_did(
    offline, tmp_path
):
    old = {"command": release_command(tmp_path)}
    docs = fill(tmp_path / "docs", DOCUMENTS | OTHER_LANGUAGES)
    build = ("index", "build", docs, "--name", "help")
    search = ("index", "search", "help", "Geheimzahl vergessen", "地址", "stolen cards")
    offline(*build, **old)
    assert offline.json(*search) == offline.json(*search, **old)

    fill(docs, {"neu.txt": "Die neue Karte kommt mit der Post."})
    updated = " ".join(offline(*build).stderr.split())
    assert "1 passage embedded" in updated and "--model auto --language auto" in updated
    assert offline.json(*search) == offline.json(*search, **old)

    assert "9 passages embedded" in offline(*build, "--model", "auto", "--language", "auto").stderr
    assert "has format version 2" in offline(*search, expect=2, **old).stderr
