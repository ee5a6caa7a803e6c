import asyncio
import gzip
import time
from contextlib import aclosing, asynccontextmanager, closing, suppress

import httpx
import pytest

from agents_stream.core import http
from agents_stream.core.http import Http

CHUNK = 64 * 1024


@asynccontextmanager
async def posting(*pieces, seconds=10):
    """Yields a post to a server that sends the pieces apart. The client must then hang up."""
    hung_up = asyncio.Event()

    async def answer(reader, writer):
        with suppress(ConnectionError):
            await reader.readuntil(b"{}")
            for piece in pieces:
                writer.write(piece)
                await asyncio.sleep(0.01)
            await reader.read()
        writer.close()
        hung_up.set()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with aclosing(Http()) as client:
            yield asyncio.create_task(client.post(url, [], b"{}", seconds))
        async with asyncio.timeout(10):
            await hung_up.wait()


def head(length, more=""):
    lines = f"HTTP/1.1 200 OK\r\nconnection: close\r\n{more}content-length: {length}\r\n\r\n"
    return lines.encode()


@pytest.mark.parametrize("size", [0, 10, CHUNK - 1, CHUNK, CHUNK + 1, 3 * CHUNK + 5])
async def test_a_body_that_comes_in_pieces_is_read_whole(size):
    body = (b"0123456789" * size)[:size]
    pieces = [body[:3], *(body[at : at + 30_000] for at in range(3, size, 30_000))]
    async with posting(head(size), *pieces) as post:
        assert (await post).body == body


async def test_the_size_limit_counts_decompressed_bytes(monkeypatch):
    monkeypatch.setattr(http, "MAX_RESPONSE_BYTES", 1000)
    body = gzip.compress(b"0" * 1001)
    async with posting(head(len(body), "content-encoding: gzip\r\n"), body) as post:
        with pytest.raises(httpx.DecodingError, match="over 1,000 bytes"):
            await post


@pytest.mark.parametrize("sent", [None, 10, 2 * CHUNK])
async def test_the_timeout_covers_the_whole_response(sent):
    pieces = [] if sent is None else [head(10 * CHUNK), b"0" * sent]
    async with posting(*pieces, seconds=0.3) as post:
        with pytest.raises(TimeoutError):
            await post


async def test_a_timeout_may_be_of_any_length():
    async with posting(head(2), b"ok", seconds=1e20) as post:
        assert (await post).body == b"ok"


async def test_a_post_can_be_cancelled():
    async with posting(seconds=1) as post:
        await asyncio.sleep(0.2)
        post.cancel()
        with pytest.raises(asyncio.CancelledError):
            await post


@pytest.mark.parametrize(
    "odd", ["café".encode(), b"caf\xe9", b"Mon, 1 Jan 99999999999999999999 0:0 GMT"]
)
async def test_an_odd_header_does_not_fail_the_response(odd):
    async with posting(head(2, "retry-after: ODD\r\n").replace(b"ODD", odd) + b"ok") as post:
        response = (await post).as_httpx()
    assert (response.read(), http.retry_after(response.headers)) == (b"ok", None)


@pytest.mark.parametrize("reply", [head(2) + b"{}", head(2), b"no HTTP\r\n\r\n"])
async def test_a_cancel_is_not_lost_to_a_response_that_is_waiting(reply):
    connections, in_time = asyncio.Queue(), 0
    server = await asyncio.start_server(lambda *ends: connections.put_nowait(ends), "127.0.0.1", 0)
    url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    async with server, aclosing(Http()) as client:
        for _ in range(30):  # pyreqwest chooses between the two at random
            post = asyncio.create_task(client.post(url, [], b"{}", 60))
            reader, writer = await connections.get()
            with closing(writer):
                await reader.readuntil(b"{}")
                writer.write(reply)
                await asyncio.sleep(0)
                time.sleep(0.005)  # pyreqwest's thread reads it, while the loop stands still
                in_time += (is_cancelling := post.cancel())
                await asyncio.wait([post], timeout=10)
                assert post.cancelled() == is_cancelling
    assert in_time
