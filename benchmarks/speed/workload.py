"""What every contender in the chain is given. The text is model-written."""

import random

SYSTEM = "You help a shop's support team. Look the order up before you answer."
_SENTENCES = [
    "I ordered a pair of walking boots three weeks ago and they have still not arrived.",
    "The tracking page has said the same thing since the 14th.",
    "I paid 129.90 for them, with express delivery on top.",
    "Your colleague promised to call back on Tuesday, and nobody did.",
    "I leave for a trip in 9 days and need them by then.",
    "If they can't be found I would like my money back.",
    "The parcel before this one came with the box torn open.",
    "I have been a customer since 2019 and this has never happened.",
]


def ticket(number):
    """About 1 KB, and different for each number, so that no cache of texts can help."""
    sentences = random.Random(number).choices(_SENTENCES, k=16)
    return f"Order A-{number}. {' '.join(sentences)}"[:1000]


def look_up(order_id: str) -> dict:
    """Look up an order."""
    return {"order_id": order_id, "status": "shipped", "days_left": 2}
