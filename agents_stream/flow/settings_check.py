"""Checks what a flow's models and alert rules say of each other."""

from collections.abc import Iterator
from typing import TypeAlias

from agents_stream.core.jsonio import Json
from agents_stream.core.wording import suggest
from agents_stream.flow.monitoring import Spending, choices_of
from agents_stream.flow.settings import FlowSettings
from agents_stream.nodes.base import KeyPath

Problems: TypeAlias = Iterator[tuple[KeyPath, str, bool]]


def settings_problems(settings: FlowSettings, root: dict[str, Json]) -> Problems:
    """Yield each problem with its path, and whether it is only a warning."""
    yield from _of_quotas(settings)
    yield from _of_fallbacks(settings)
    yield from _of_alerts(settings, root)


def _of_quotas(settings: FlowSettings) -> Problems:
    first_with: dict[str, str] = {}
    for name, model in settings.models.items():
        first = first_with.setdefault(model.quota, name) if model.quota else name
        if model.rate_limits != settings.models[first].rate_limits:
            problem = f"model '{first}' gives this quota other limits, and the lowest count"
            yield ("models", name, "quota"), f"{problem}. Give both the same", True


def _of_fallbacks(settings: FlowSettings) -> Problems:
    for name, model in settings.models.items():
        chain, path = [name], ("models", name, "fallback")
        while model.fallback in settings.models and model.fallback not in chain:
            chain.append(model.fallback)
            model = settings.models[model.fallback]
        if model.fallback == name:
            yield path, f"the fallbacks go in a circle: {' -> '.join(chain)}. Remove one", False
        elif model.fallback and len(chain) == 1:
            fix = suggest(model.fallback, settings.models.keys() - {name})
            yield path, f"unknown model '{model.fallback}'. {fix}", False


def _of_alerts(settings: FlowSettings, root: dict[str, Json]) -> Problems:
    for path, problem in settings.monitor.misfits(choices_of(root)):
        yield path, problem, False
    priced = any(model.price for model in settings.models.values())
    for name, rule in settings.monitor.alerts.items():
        if isinstance(rule, Spending) and rule.unit == "cost" and not priced:
            problem = "no model has a `price`, so this can't fire. Add one, or `unit: tokens`"
            yield ("monitor", "alerts", name), problem, True
