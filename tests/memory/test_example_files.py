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


def test_a_label_in_json_may_differ_in_case(write):
    path = write("past.jsonl", [{"Text": "Lost", "Topic": "Card"}])
    assert MemorySettings().usable_rows(path, OUTPUTS) == [("Lost", {"topic": "card"})]


def test_check_needs_one_example_that_can_be_used(write, tmp_path):
    settings, bad = MemorySettings(examples="past.csv"), "text,topic,refund\nA,loan,1\nB,loan,1\n"
    write("past.csv", bad)
    with pytest.raises(ValueError, match=r"no example can be used.*line 2.*loan"):
        settings.check(OUTPUTS, tmp_path)
    write("past.csv", bad + "C,card,1\n")
    settings.check(OUTPUTS, tmp_path)


def test_yaml_is_told_which_formats_are_read(write, tmp_path):
    write("past.yml", "- text: Lost\n  topic: card\n")
    with pytest.raises(ValueError, match=r"is YAML.*CSV, TSV, XLSX, Parquet, JSON Lines"):
        MemorySettings(examples="past.yml").check(OUTPUTS, tmp_path)
