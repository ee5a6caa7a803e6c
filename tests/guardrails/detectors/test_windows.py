from hypothesis import given
from hypothesis import strategies as st

from agents_stream.guardrails.detectors.windows import WINDOW_CHARS, groups, windows


@given(st.lists(st.sampled_from(["x" * 700, "word " * 150, "End. ", "\n", " " * 1200, "Dr. "])))
def test_windows_hold_the_whole_text_once(parts):
    text = "".join(parts)
    pieces = [text[start:end] for group in groups(list(windows(text))) for start, end in group]
    assert all(0 < len(piece) <= WINDOW_CHARS for piece in pieces)
    assert "".join("".join(pieces).split()) == "".join(text.split())
