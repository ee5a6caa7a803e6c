import json

from tests.support.indexes import DOCUMENTS, LOST, embedded, embeddings, fill
from tests.support.kafka import eventually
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
