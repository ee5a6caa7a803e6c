"""Sends keyed events through a conversation flow while things go wrong, and audits what came out.

Run it with `make chaos`, or `python -m tests.chaos.conversations --help`.
"""

import argparse
import json
import sys
import time
from itertools import pairwise
from pathlib import Path

from tests.chaos.conversation_audit import audit, read_evidence
from tests.chaos.harness import Harness, add_options, run_and_report
from tests.support.servers import answer

FULL = (
    ["kill", "kill_in_transaction", "join_and_leave"] * 2
    + ["freeze_in_transaction", "freeze_in_takeover"]
    + ["broker"]
)
SHORT = ["kill_in_transaction", "join_and_leave", "broker"]
EVENTS_PER_KEY = 20
# A key's first events are in the topic before any worker starts, with timestamps of the past.
OLD_EVENTS = 5
# Each with its weight. Seconds to a key's next event: in a burst, within the wait's timeout, beyond.
GAPS = {0.05: 2, 0.35: 3, 1.3: 3, 4: 2}
OLD_GAPS = {0.05: 2, 0.35: 3, 1.3: 3, 3600: 3}
KINDS = {"say": 3, "solve": 6, "thanks": 5, "refund": 4, "poison": 0.3}
KEYS_PER_SECOND = 7
# So that the last few keys' gaps don't draw a run out.
LONGEST_PAUSE = 0.05


class ConversationChaos(Harness):
    name, flow, upstream = "desk", Path(__file__).with_name("desk.yaml"), "desk-events"
    some_nodes = ("--node=post", "--node=hold", "--node=ask")

    def __init__(self, folder, *, keys, **options):
        super().__init__(folder, events=keys * EVENTS_PER_KEY, **options)
        self.prompts = []
        """For each model call, its user turns: the history's, and then its own."""
        self.strikes = []
        """For each fault, when it took effect, or None if it never said."""
        self._envelopes = {f"T{n}": self._write_envelopes(f"T{n}") for n in range(keys)}
        self._last_ids = {
            max(e["data"]["id"] for e in envelopes if e["type"] == "message")
            for envelopes in self._envelopes.values()
        }
        self._share = range(0)

    def _write_envelopes(self, key):
        """Messages, of which upstream sends some again later, and records of another type."""
        envelopes, messages = [], []
        for n in range(EVENTS_PER_KEY):
            data, chance = {"id": f"{key}-{n:02}", "kind": self._pick(KINDS)}, self.dice.random()
            if messages and chance < 0.05:
                envelopes.append(self.dice.choice(messages))
            elif messages and chance < 0.1:
                envelopes.append({"type": "typing", "data": data})
            else:
                messages.append({"type": "message", "data": data})
                envelopes.append(messages[-1])
        return envelopes

    def _pick(self, weights):
        return self.dice.choices(list(weights), list(weights.values()))[0]

    def _timetable(self, part, gaps, stagger):
        """This part of each key's envelopes as (seconds, key, envelope), in order of time."""
        rows = []
        for index, (key, envelopes) in enumerate(self._envelopes.items()):
            seconds = index * stagger
            for envelope in envelopes[part]:
                rows.append((seconds, key, envelope))
                seconds += self._pick(gaps)
        return sorted(rows, key=lambda row: row[0])

    def _prepare(self):
        self.kafka.create(self.upstream, 3)
        old = self._timetable(slice(OLD_EVENTS), OLD_GAPS, 0.001)
        self._live = self._timetable(slice(OLD_EVENTS, None), GAPS, 1 / KEYS_PER_SECOND)
        producer, yesterday = self._new_producer(), time.time() - 24 * 3600
        for seconds, key, envelope in old:
            timestamp = round((yesterday + seconds) * 1000)
            producer.produce(self.upstream, json.dumps(envelope), key, timestamp=timestamp)
        assert producer.flush(60) == 0
        # Else an event that waits out a broker's restart would bear a time at which it wasn't there.
        self.kafka.alter(self.upstream, message_timestamp_type="LogAppendTime")
        return {}

    def _live_events(self):
        for (seconds, key, envelope), following in pairwise([*self._live, self._live[-1]]):
            yield envelope, {"key": key}, min(following[0] - seconds, LONGEST_PAUSE)

    def _model(self, request):
        if request.is_probe:
            return answer("OK")
        turns = [each["content"] for each in request.messages if each["role"] == "user"]
        self.prompts.append(turns)
        return self._delayed(turns[-1], answer(turns[-1]))

    def _decisions(self, asked, dice):
        """Some come before the key's next event and some after. A third are left to that event."""
        if asked["event_id"] not in self._last_ids and dice.random() < 1 / 3:
            return []
        return [(dice.choice(["approve", "reject"]), dice.choice([0, dice.uniform(0, 2)]))]

    def _lead_up(self, fault, index, count):
        self._share = range(*(len(self._live) * n // count for n in (index - 1, index)))
        self.strikes.append(None)

    def _strike(self):
        """Only now is the fault's share of events let go, so that slow preparations can't outlast it."""
        self._allowed = self._share.stop
        self._wait_for(lambda: self._sent > self._share[len(self._share) // 4])
        self._wait_for(lambda: self.model.in_flight)
        self.strikes[-1] = time.time()

    def _audit(self, ledger):
        return audit(read_evidence(self, ledger))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    parser.add_argument("--keys", type=int, default=1000)
    parser.add_argument("--short", action="store_true", help="three faults, as in `make test`")
    given = parser.parse_args()
    return run_and_report(ConversationChaos, SHORT if given.short else FULL, given, keys=given.keys)


if __name__ == "__main__":
    sys.exit(main())
