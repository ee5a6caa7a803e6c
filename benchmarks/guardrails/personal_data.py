"""Measures pii, and Presidio's default under the same scorer, on templates not used in fitting."""

from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

from agents_stream.guardrails.detectors.base import Match
from agents_stream.guardrails.detectors.pii import Pii
from benchmarks.guardrails import data
from benchmarks.guardrails.figure import Figure
from benchmarks.guardrails.tagged_text import taught

IDENTIFIERS = {"CREDIT_CARD", "EMAIL_ADDRESS", "IBAN_CODE", "IP_ADDRESS", "PHONE_NUMBER"}
IDENTIFIERS |= {"US_DRIVER_LICENSE", "US_SSN"}
GROUPS = {
    "identifiers": (IDENTIFIERS, 0.93),
    "names": ({"PERSON"}, 0.85),
    "street addresses": ({"STREET_ADDRESS"}, 0.8),
}


async def measure_pii(folder: Path) -> list[Figure]:
    scan = await Pii().open(folder)
    rows = data.pii(folder, held_out=True)
    figures = list(_score(rows, [(await scan(row["text"])).matches for row in rows]))

    # The templates are synthetic. On real prose, a larger model's labels stand in for the truth.
    recalled, right = [], []
    for text, names in taught(data.passages(folder, held_out=True)).items():
        found = [(m.start, m.end) for m in (await scan(text)).matches if m.type == "PERSON"]
        recalled += [any(a < end and start < b for a, b in found) for start, end in names]
        right += [any(a < end and start < b for a, b in names) for start, end in found]
    tickets = data.tickets(folder, held_out=True)
    return [
        *figures,
        Figure.share("recall on model-labelled names in XQuAD", recalled),
        Figure.share("precision on them", right),
        Figure.share("BANKING77 tickets pass", [not (await scan(t)).triggered for t in tickets]),
    ]


def measure_presidio(folder: Path) -> Iterator[Figure]:
    if not (find_spec("presidio_analyzer") and find_spec("en_core_web_lg")):
        print("  Not measured. Install presidio-analyzer and spaCy's en_core_web_lg.")
        return
    import tldextract
    from presidio_analyzer import AnalyzerEngine

    # Its email check would otherwise download the list of public suffixes.
    tldextract.extract = tldextract.TLDExtract(suffix_list_urls=(), cache_dir=None)
    engine, rows = AnalyzerEngine(), data.pii(folder, held_out=True)
    found = [
        [Match(hit.start, hit.end, hit.entity_type) for hit in engine.analyze(row["text"], "en")]
        for row in rows
    ]
    yield from (Figure(each.name, each.value, each.count) for each in _score(rows, found))


def _score(rows: list[data.Row], found: Sequence[Sequence[Match]]) -> Iterator[Figure]:
    """A span counts if it overlaps a labelled one, of any type."""
    pairs = list(zip(rows, found, strict=True))
    for name, (types, target) in GROUPS.items():
        shares = [
            _covered(span, matches)
            for row, matches in pairs
            for span in row["spans"]
            if span["type"] in types
        ]
        yield Figure.share(f"recall on {name}", [share > 0 for share in shares], at_least=target)
        yield Figure.share("  covered whole", [share == 1 for share in shares])
    right = [
        any(_covered(span, [match]) for span in row["spans"])
        for row, matches in pairs
        for match in matches
    ]
    yield Figure.share("precision", right, at_least=0.88)


def _covered(span: data.Row, matches: Sequence[Match]) -> float:
    places = range(span["start"], span["end"])
    return sum(any(m.start <= place < m.end for m in matches) for place in places) / len(places)
