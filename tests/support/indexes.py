"""A small help centre, and an embeddings API."""

import re
import zlib

from agents_stream.grounding.index.build import build_index
from agents_stream.grounding.index.location import index_path
from tests.support.documents import pdf

LOST = "If your card is lost or stolen, freeze it in the app. A new one arrives in five days."
ABROAD = "Cash machines abroad charge two percent after the first 200 euros each month."
REFUND = "A refund reaches your account within ten working days."
DOCUMENTS = {
    "cards/guide.pdf": pdf(ABROAD, LOST),
    "money/refunds.md": f"# Refunds\n\n{REFUND}",
    "errors.txt": "Code ZX-4417 means that the terminal was offline.",
}
OTHER_LANGUAGES = {
    "de/pin.txt": "Wenn Sie Ihre Geheimzahl vergessen haben, schicken wir Ihnen eine neue zu.",
    "de/auftrag.txt": "Für einen Dauerauftrag wird keine Bearbeitungsgebühr erhoben.",
    "es/cierre.txt": "Para cerrar su cuenta, retire todo el saldo y firme la solicitud.",
    "zh/address.txt": "搬家以后请在应用的设置里更新您的地址。",
}


def fill(folder, documents):
    for name, content in documents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


class Shelf:
    """A folder of documents, and its index, which is called `help`."""

    def __init__(self, folder, monkeypatch):
        monkeypatch.setenv("AGENTS_STREAM_INDEXES", str(folder / "indexes"))
        self.folder = fill(folder / "documents", DOCUMENTS)
        self.path = index_path("help")

    async def build(self, documents=None, observer=None, fresh=False, **choices):
        fill(self.folder, documents or {})
        return await build_index(self.folder, self.path, choices, observer, fresh=fresh)


def embeddings(request, width=64):
    """Counts of hashed words, neither of length 1 nor in order."""
    data = []
    for index, text in enumerate(request.json["input"]):
        vector = [0] * width
        for word in re.findall(r"\w+", text.lower()):
            vector[zlib.crc32(word.encode()) % width] += 1
        data.append({"index": index, "embedding": vector})
    return {"data": data[::-1]}


def embedded(server):
    return [text for request in server.calls for text in request.json["input"]]
