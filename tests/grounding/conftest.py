from contextlib import aclosing

import pytest

from agents_stream.core.http import Http
from agents_stream.grounding.index.search import Index
from tests.support.indexes import Shelf


@pytest.fixture
def shelf(tmp_path, monkeypatch):
    return Shelf(tmp_path, monkeypatch)


@pytest.fixture
async def opened(shelf):
    async with aclosing(Http()) as http:
        yield lambda path=shelf.path: Index.open(path, http)
