"""Opens the models that a flow uses, each with its provider."""

from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from agents_stream.core.resources import Resources
from agents_stream.models.chat import Provider
from agents_stream.models.model import Model
from agents_stream.models.plugin import ModelProvider, PluginAdapter
from agents_stream.models.quotas.claims import limits_of
from agents_stream.models.quotas.quota import Quotas
from agents_stream.models.settings import ModelSettings

if TYPE_CHECKING:
    from agents_stream.core.http import Http


class Models(dict[str, Model]):
    """A flow's open models, by their names under `models`."""

    @classmethod
    async def open(
        cls,
        flow: str,
        declared: Mapping[str, ModelSettings],
        used: Iterable[str],
        resources: Resources,
        opened: dict[Hashable, list[Model]],
        stand_ins: Mapping[str, Provider] | None = None,
        quotas: Quotas | None = None,
    ) -> "Models":
        """Open the models in `used` and their fallbacks. A local one is slow to load.

        `opened` holds the process's models by `identity`, so that entries for the same model pause
        together in an outage. `stand_ins` replace the declared providers, by model name.
        Without `quotas`, a model's `quota` is shared only within the process.
        """
        from agents_stream.core.http import Http

        models, http, folder = cls(), resources[Http], resources.folder
        # A fallback that differs only in its `options` must not pause with its primary model.
        apart = {
            each.fallback
            for each in declared.values()
            if each.fallback and declared[each.fallback].identity == each.identity
        }

        async def add(name: str) -> Model:
            if name not in models:
                settings = declared[name]
                identity = settings.identity, name if name in apart else None
                provider = (stand_ins or {}).get(name) or _provider(settings, http, folder)
                quota = None
                if settings.quota:
                    join = (quotas or Quotas.in_process()).join
                    quota = await resources.enter_async_context(
                        join(settings.quota, limits_of(*settings.rate_limits))
                    )
                twins = opened.setdefault(identity, [])
                model = models[name] = Model(name, settings, provider, twins, flow, quota)
                await model.provider.open()
                if settings.fallback:
                    model.fallback = await add(settings.fallback)
            return models[name]

        try:
            for name in used:
                await add(name)
        except BaseException:
            await models.aclose()
            raise
        return models

    async def aclose(self) -> None:
        for model in self.values():
            await model.aclose()
            if isinstance(model.provider, PluginAdapter):
                await model.provider.aclose()


def _provider(settings: ModelSettings, http: "Http", folder: Path) -> Provider:
    from agents_stream.models.anthropic import Anthropic
    from agents_stream.models.local import Local
    from agents_stream.models.openai import OpenAI
    from agents_stream.models.responses import ChatOrResponses, Responses

    if isinstance(settings, ModelProvider):
        return PluginAdapter(settings, folder)
    match settings.provider:
        case "openai" if settings.api == "chat":
            return OpenAI(settings, http)
        case "openai" if settings.api == "responses" or "/responses" in settings.base_url:
            return Responses(settings, http)
        case "openai":
            return ChatOrResponses(settings, http)
        case "anthropic":
            return Anthropic(settings, http)
        case "local":
            return Local(settings, folder)
