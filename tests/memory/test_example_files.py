import pytest

from agents_stream.grounding.memory.settings import MemorySettings

TEXT = "Карту украли"
OUTPUTS = {"topic": {"type": "string", "enum": ["card", "fee"]}, "refund": {"type": "number"}}


def test_an_export_is_read_as_a_batch_is(write):
    content = f"Text;Topic;Refund;Tag;Tag\n{TEXT};Card;1.250;a;b\nTotal;;1.250;;\n"
    path = write("past.csv", content.encode("cp1251"))
    rows = MemorySettings(decimal=",").usable_rows(path, OUTPUTS)
    assert rows == [(TEXT, {"topic": "card", "refund": 1250})]


def test_a_fix_names_the_flows_own_key(write, tmp_path):
    write("past.csv", "text,topic\nLost,card\n")
    with pytest.raises(ValueError, match=r"`memory\.encoding` klingon is unknown"):
        MemorySettings(examples="past.csv", encoding="klingon").check(OUTPUTS, tmp_path)
