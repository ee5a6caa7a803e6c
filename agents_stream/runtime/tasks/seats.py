"""How many records a node may have under way on one worker, across its partitions."""

# Each partition may have this many whatever the others do, since they take little memory.
ASSURED = 500


class Seats:
    """One busy partition can have them all, and yet a latecomer gets its share at once."""

    def __init__(self, capacity: int) -> None:
        self.taken = self.tasks = 0
        self._capacity = capacity

    def has_room(self, own: int) -> bool:
        """For a task that has `own` records under way."""
        share = max(self._capacity // max(self.tasks, 1), ASSURED)
        return own < self._capacity and (own < share or self.taken < self._capacity)
