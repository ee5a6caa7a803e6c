"""Opens a flow's connections."""

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING

from agents_stream.core.resources import Resources
from agents_stream.tools.connections.database import Database
from agents_stream.tools.connections.settings import ConnectionSettings, reveal
from agents_stream.tools.server import Servers

if TYPE_CHECKING:
    from agents_stream.tools.connections.api import ApiClient


class Connections:
    """Opens each connection on first use, and shares it among the tools that name it."""

    def __init__(self, settings: Mapping[str, ConnectionSettings], resources: Resources) -> None:
        self.settings = settings
        self.api = cache(self._open_api)
        self.database = cache(self._open_database)
        self._resources = resources

    def _open_api(self, name: str) -> "ApiClient":
        from agents_stream.core.http import Http
        from agents_stream.tools.connections.api import ApiClient

        return ApiClient(self.settings[name].auth, self._resources[Http])

    def _open_database(self, name: str) -> Database:
        url, resources = reveal(self.settings[name].database), self._resources
        database = Database(name, url, resources.folder, resources[Servers])
        self._resources.callback(database.close)
        return database
