"""Keeps a batch's spending near a cap, although a row's cost is known only once it ends."""

from agents_stream.core.errors import SetupError
from agents_stream.flow.flow import Flow

FIRST_ROWS = 2


def rows_affordable(cap: float, spent: float, finished: int, under_way: int, waiting: int) -> int:
    """Returns how many more rows may start, if each costs the average of the finished ones."""
    if spent >= cap:
        return 0
    # Cheap rows tend to finish first, so no more rows may be under way than have finished.
    most: float = max(finished, FIRST_ROWS)
    if spent:
        most = min(most, max((cap - spent) * finished / spent, 1) - waiting)
    return max(int(most) - under_way, 0)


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


def check_prices(flow: Flow) -> None:
    """Raises SetupError if a model has no `price`, since a budget can't count its cost."""
    if unpriced := unpriced_models(flow):
        raise SetupError(
            f"--budget can't count what model '{unpriced[0]}' costs. Add its price for a million "
            f"tokens to {flow.path}, as in `price: {{input: 0.5, output: 2}}`."
        )
