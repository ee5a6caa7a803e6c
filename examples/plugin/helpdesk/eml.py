"""A document format plugin."""

from collections.abc import Iterator
from email import message_from_bytes, policy

from agents_stream.plugins import DocumentFormat, FileError, Page


class Email(DocumentFormat):
    """Reads the plain-text body of a saved email. A citation shows its subject."""

    def read(self, data: bytes, name: str) -> Iterator[Page]:
        message = message_from_bytes(data, policy=policy.default)
        body = message.get_body(preferencelist=("plain",))
        if body is None:
            raise FileError(f"{name} has no plain-text body. Save the email as HTML instead.")
        yield Page(body.get_content(), section=str(message["subject"] or ""))
