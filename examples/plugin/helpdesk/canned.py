"""A provider plugin."""

from agents_stream.plugins import Message, PlainProvider, Reply, Request, Usage


class Canned(PlainProvider):
    """Answers with fixed texts, chosen by keyword. It needs no server, so it suits a `fallback`."""

    replies: dict[str, str] = {}
    """Replies by keyword. The first keyword that is in the prompt wins."""
    otherwise: str
    """The reply if no keyword is in the prompt."""

    async def complete(self, request: Request) -> Reply:
        prompt = request.messages[-1].text.casefold()
        matching = (reply for word, reply in self.replies.items() if word.casefold() in prompt)
        return Reply(Message("assistant", next(matching, self.otherwise)), "stop", Usage())
