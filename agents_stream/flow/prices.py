"""Finds the models whose cost can't be counted."""

from agents_stream.core.errors import SetupError
from agents_stream.flow.flow import Flow


def unpriced_models(flow: Flow) -> list[str]:
    """Returns the models, fallbacks included, that the flow may call and that have no `price`.

    Local models cost nothing, and are left out.
    """
    found = []
    for each in flow.family():
        names = each.names_used("model")
        for name in names:
            model = each.settings.models[name]
            names += [model.fallback] if model.fallback and model.fallback not in names else []
            found += [name] * (not model.price and model.provider != "local")
    return list(dict.fromkeys(found))


def check_prices(flow: Flow, option: str = "--budget") -> None:
    """Raises SetupError if a model has no `price`, since a budget can't count its cost."""
    if unpriced := unpriced_models(flow):
        raise SetupError(
            f"{option} can't count what model '{unpriced[0]}' costs. Add its price for a million "
            f"tokens to {flow.path}, as in `price: {{input: 0.5, output: 2}}`."
        )
