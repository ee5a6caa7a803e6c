"""The chain of three agents on a peer, with no broker. It runs in the peers' own environment.

Usage: peers.py NAME URL. For each number on stdin, it prints that many runs' CPU in ms per run.
"""

import asyncio
import json
import sys
import time

from workload import SYSTEM, look_up, ticket

AT_ONCE = 20


def langgraph(url):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model="scripted", base_url=url, api_key="none")
    agent = create_agent(model, [look_up], system_prompt=SYSTEM)

    async def ask(prompt):
        state = await agent.ainvoke({"messages": [{"role": "user", "content": prompt}]})
        assert len(state["messages"]) == 4
        return state["messages"][-1].content

    return ask


def pydantic_ai(url):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("scripted", provider=OpenAIProvider(base_url=url, api_key="none"))
    agent = Agent(model, instructions=SYSTEM, tools=[look_up])

    async def ask(prompt):
        result = await agent.run(prompt)
        assert len(result.all_messages()) == 4
        return result.output

    return ask


def bare_loop(url):
    from pyreqwest.client import ClientBuilder

    client = ClientBuilder().build()
    schema = {"type": "object", "properties": {"order_id": {"type": "string"}}}
    tools = [{"type": "function", "function": {"name": "look_up", "parameters": schema}}]

    async def ask(prompt):
        messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": prompt}]
        while True:
            body = {"model": "scripted", "messages": messages, "tools": tools}
            response = await client.post(f"{url}/chat/completions").body_json(body).build().send()
            messages.append(reply := (await response.json())["choices"][0]["message"])
            if "tool_calls" not in reply:
                return reply["content"]
            for call in reply["tool_calls"]:
                result = json.dumps(look_up(**json.loads(call["function"]["arguments"])))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})

    return ask


async def main(name, url):
    ask = {"langgraph": langgraph, "pydantic_ai": pydantic_ai, "bare_loop": bare_loop}[name](url)

    async def chain(texts):
        for text in texts:
            first = await ask(text)
            second = await ask(f"{first}\n{text}")
            await ask(f"{second}\n{text}")

    for runs in map(int, sys.stdin):
        texts = iter([ticket(number) for number in range(runs)])
        began = time.process_time()
        await asyncio.gather(*(chain(texts) for _ in range(AT_ONCE)))
        print("ms", (time.process_time() - began) * 1000 / runs, flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
