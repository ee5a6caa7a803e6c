"""Keeps a batch's spending near a cap, although a row's cost is known only once it ends."""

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
