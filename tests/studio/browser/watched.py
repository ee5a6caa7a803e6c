"""A flow whose traces a test writes, for the views that show what the monitor has stored."""

import asyncio
import json

FLOW = """
nodes:
  sort: {type: agent, prompt: Sort it., outputs: {topic: {type: string, enum: [card, fee]}}}
"""


async def watched(studio, flow_file, kafka, **monitor):
    """Starts a studio and a monitor with this `monitor` section. Its `add` publishes traces."""
    opened = await studio(flow_file(f"{FLOW}monitor: {json.dumps(monitor)}"), monitor=True)
    topic = f"{(await opened.api.get('/session')).json()['flow']}.traces"
    opened.add = lambda *traces: asyncio.to_thread(kafka.produce, topic, traces)
    return opened


def tile(page, name):
    return page.locator(".tile", has_text=name)


def total(page):
    return page.locator(".run-count").get_by_role("status")
