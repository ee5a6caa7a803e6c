"""The record on `<flow>.alerts`."""

from datetime import datetime
from typing import Literal

from agents_stream.core.data import Data


class Alert(Data):
    """An alert rule's limit was exceeded.

    A second record with the same key and `raised_at` clears it.
    """

    v: Literal[1] = 1
    flow: str
    rule: str
    """The rule's name in the flow file, and the record's key."""
    type: str
    """The rule's type, such as `error_rate`."""
    node: str | None
    """The node that the rule watches, or null for a rule on the whole flow."""
    status: Literal["firing", "cleared"]
    value: float
    """What was measured when it was raised: a share, seconds, a count or an amount."""
    threshold: float
    message: str
    raised_at: datetime
    cleared_at: datetime | None = None
