"""Which files a flow may read and write, locally and in remote stores."""

import os
import uuid

import fsspec
import pytest

from agents_stream import FileError, FlowError, SetupError, load_flow
from agents_stream.core.secrets import secrets
from agents_stream.files.access import FileAccess
from agents_stream.files.store import InputStore, OutputStore
from tests.support.servers import Status


@pytest.fixture
def sources(tmp_path):
    for name in ("inbox/a.txt", "inbox/a b%41.txt", "inbox/[a].txt", "inbox2/a.txt", "a.txt"):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_text(name)
    (tmp_path / "inbox/out").symlink_to(tmp_path)
    (tmp_path / "inbox/leak.txt").symlink_to(tmp_path / "a.txt")
    (tmp_path / "inbox/alias.txt").symlink_to("a.txt")
    (tmp_path / "current").symlink_to("inbox")
    return lambda *roots, **more: InputStore(FileAccess(roots=list(roots), **more), tmp_path)


@pytest.fixture
def bucket():
    root, system = f"memory://{uuid.uuid4().hex}", fsspec.filesystem("memory")
    for name in ("inbox/a.txt", "inbox/a%20b.txt", "inbox2/a.txt", "a.txt"):
        system.pipe_file(f"{root}/{name}", name.encode())
    yield root
    system.rm(root, recursive=True)


@pytest.mark.parametrize("root", ["inbox", "./inbox/", "current", "file://{here}/inbox"])
async def test_a_file_under_a_root_is_read_by_path_or_by_uri(sources, tmp_path, root):
    files = sources(root.format(here=tmp_path))
    for address, content in {
        "inbox/a.txt": "inbox/a.txt",
        f"{tmp_path}/inbox2/../inbox/a.txt": "inbox/a.txt",
        "inbox/alias.txt": "inbox/a.txt",
        "inbox/[a].txt": "inbox/[a].txt",
        "inbox/a b%41.txt": "inbox/a b%41.txt",
        (tmp_path / "inbox/a b%41.txt").as_uri(): "inbox/a b%41.txt",
    }.items():
        assert await files.read(address) == content.encode()


@pytest.mark.parametrize(
    "address",
    [
        "a.txt",
        "missing.txt",  # the error must not reveal which files exist outside
        "inbox/../a.txt",
        "inbox2/a.txt",
        "inbox/leak.txt",
        "inbox/out/a.txt",
        "~/a.txt",
        "file://{here}/inbox/%2e%2e/a.txt",
        "file://{here}/inbox%2F..%2Fa.txt",
        "local://{here}/a.txt",
        "file://elsewhere{here}/inbox/a.txt",
        "memory://inbox/a.txt",
        "data:text/plain,a",
    ],
)
async def test_nothing_outside_the_roots_is_read(sources, tmp_path, address):
    with pytest.raises(
        FileError, match=r"not under the flow's `files.roots`. Name a file in inbox"
    ):
        await sources("inbox").read(address.format(here=tmp_path))


@pytest.mark.parametrize(
    ("address", "words"),
    [
        ("inbox/*.txt", "Patterns are not expanded"),
        ("inbox/b.txt", "no such file"),
        ("inbox", "it is a folder"),
        ("inbox/pipe", "no plain file"),
        ("inbox/a.txt::a.txt", "`::` chain"),
        ("zip://a.txt::inbox/a.zip", "`::` chain"),
        ("inbox/a.txt\0", "control character"),
        (" ", "it is empty"),
    ],
)
async def test_what_is_no_single_file_is_refused(sources, tmp_path, address, words):
    os.mkfifo(tmp_path / "inbox/pipe")
    with pytest.raises(FileError, match=words):
        await sources("inbox").read(address)


async def test_with_no_roots_nothing_is_read_and_size_is_limited(sources):
    with pytest.raises(FileError, match="the flow allows no files"):
        await sources().read("a.txt")
    assert await sources(".", max_size="5B").read("a.txt") == b"a.txt"
    with pytest.raises(FileError, match=r"larger than `files.max_size`, which is 4B"):
        await sources(".", max_size=4).read("a.txt")


async def test_an_object_store_is_read_under_its_prefix_alone(sources, bucket):
    files = sources(f"{bucket}/inbox/")
    assert await files.read(f"{bucket}/inbox/a.txt") == b"inbox/a.txt"
    assert await files.read(f"{bucket}/inbox/a%20b.txt") == b"inbox/a%20b.txt"
    for rest in ("2/a.txt", "/../a.txt", "/%2E%2e/a.txt", "/%252e%252e/a.txt", "/..\\a.txt", "//a"):
        with pytest.raises(FileError, match="not under"):
            await files.read(f"{bucket}/inbox{rest}")


async def test_a_web_root_follows_no_redirect_and_shows_no_signature(sources, api):
    replies = {
        "/files/a.txt?sig=abc": Status(200, "hello"),
        "/files/moved": Status(302, "moved", {"location": "/private"}),
        "/files/large": Status(200, "x" * 101),
    }
    api.script = lambda request: replies.get(request.path, Status(403))
    storage = {"http": {"headers": {"Authorization": "Bearer t0ken-for-files"}}}
    files = sources(f"{api.url}/files", max_size=100, storage=storage)
    assert await files.read(f"{api.url}/files/a.txt?sig=abc") == b"hello"
    assert api.seen[-1].headers["authorization"] == "Bearer t0ken-for-files"
    for path, words in {
        "/files/moved": "302, and redirects are not followed",
        "/files/large": "larger than",
        "/files/b.txt?sig=abc": "/files/b.txt': the server answered 403",
        "/files/..;/private": "not under",
        "/files/%2e%2e/private": "not under",
    }.items():
        with pytest.raises(FileError, match=words):
            await files.read(api.url + path)
    assert not any("private" in request.path for request in api.seen)


async def test_the_output_can_be_an_object_store(bucket, tmp_path):
    outbox = OutputStore(FileAccess(output=f"{bucket}/out"), tmp_path)
    assert (await outbox.names_in("job"), await outbox.read("job/a")) == ([], None)
    await outbox.write("job/a", b"1")
    assert (await outbox.names_in("job"), await outbox.read("job/a")) == (["job/a"], b"1")
    assert outbox.uri("job/a") == f"{bucket}/out/job/a"
    await outbox.remove("job/a")
    assert await outbox.read("job/a") is None


def test_storage_options_are_hidden_whatever_their_names():
    options = {"sas": "sv-2024-planted", "client_kwargs": {"region_name": "eu-central-1"}}
    access = FileAccess(roots="s3://bucket", storage={"s3": options})
    assert "planted" not in repr(access)
    assert secrets.hide("sv-2024-planted in eu-central-1") == "[secret] in eu-central-1"


@pytest.mark.parametrize(
    ("section", "words"),
    [
        ("{roots: ['inbox/*']}", "can't be a pattern"),
        ("{roots: ['simplecache::s3://b']}", "`::` chain"),
        ("{roots: ['']}", "empty text"),
        ("{roots: ['s3://']}", "name a bucket"),
        ("{output: 'sftp://me:hunter2@host/out'}", "Move it to `storage`"),
        ("{roots: [inbox], storage: {s3: {}}}", "options for 's3'"),
        ("{max_size: lots}", "max_size"),
    ],
)
def test_a_bad_files_section_is_reported_with_its_line(flow_file, section, words):
    with pytest.raises(FlowError, match=rf"flow.yaml:4:\d+: error: .*{words}"):
        load_flow(flow_file(f"files: {section}\nnodes: {{a: {{type: script, code: return 1}}}}"))


def test_an_unknown_protocol_stops_the_start(sources):
    with pytest.raises(SetupError, match="Install fsspec's package for 'nosuch'"):
        sources("nosuch://bucket")
