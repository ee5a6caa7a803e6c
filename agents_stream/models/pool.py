"""A flow's models, ready for calls."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from agents_stream.models.chat import Provider
from agents_stream.models.model import Model
from agents_stream.models.settings import ModelSettings

if TYPE_CHECKING:
    from agents_stream.core.http import Http


class Models(dict[str, Model]):
    @classmethod
    async def open(
        cls, declared: Mapping[str, ModelSettings], used: Iterable[str], http: "Http", folder: Path
    ) -> "Models":
        """Open the models in `used` and their fallbacks. A local one is slow to load."""
        models = cls()

        async def add(name: str) -> Model:
            if name not in models:
                settings = declared[name]
                model = models[name] = Model(name, settings, _provider(settings, http, folder))
                await model.provider.open()
                if settings.fallback:
                    model.fallback = await add(settings.fallback)
            return models[name]

        for name in used:
            await add(name)
        return models


def _provider(settings: ModelSettings, http: "Http", folder: Path) -> Provider:
    from agents_stream.models.anthropic import Anthropic
    from agents_stream.models.local import Local
    from agents_stream.models.openai import OpenAI

    match settings.provider:
        case "openai":
            return OpenAI(settings, http)
        case "anthropic":
            return Anthropic(settings, http)
        case "local":
            return Local(settings, folder)
