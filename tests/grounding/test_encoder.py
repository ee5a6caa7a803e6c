from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

from agents_stream.core.errors import SetupError
from agents_stream.grounding.encoder import DEFAULT_ENCODER, Encoder


async def test_texts_of_like_meaning_lie_close():
    encoder = await Encoder.open()
    lost, missing, soup = await encoder.encode(["I lost my card", "My card is gone", "Leek soup"])
    assert lost.vector @ lost.vector == pytest.approx(1, abs=1e-5)
    assert lost.vector @ missing.vector > 0.7 > 0.3 > lost.vector @ soup.vector
    assert await Encoder.open() is encoder


async def test_a_vector_does_not_depend_on_its_batch():
    encoder = await Encoder.open()
    alone = encoder.encode_now(["Where is it?"])[0]
    together = encoder.encode_now(["Where is my new card now?", "Where is it?", ""])[1]
    assert together.vector == pytest.approx(alone.vector, abs=1e-5)


async def test_a_long_text_is_read_to_its_end():
    text = "one more word " * 300
    [encoded] = await (await Encoder.open()).encode([text])
    assert len(encoded.states) == 900
    assert [text[start:end] for start, end in encoded.offsets] == text.split()


async def test_a_folder_serves_like_the_hub(tmp_path):
    from_hub = await Encoder.open()
    (tmp_path / "mine").mkdir()
    for name in ("onnx/model.onnx", "tokenizer.json"):
        (tmp_path / "mine" / Path(name).name).symlink_to(hf_hub_download(DEFAULT_ENCODER, name))
    [mine] = await (await Encoder.open("mine", tmp_path)).encode(["Hello"])
    assert mine.vector == pytest.approx((await from_hub.encode(["Hello"]))[0].vector, abs=1e-5)


@pytest.mark.parametrize(
    ("model", "files", "message"),
    [
        ("./absent", [], "absent does not exist"),
        (".", [], "has no onnx/model.onnx"),
        (".", ["model.onnx", "tokenizer.json"], "can't be loaded"),
        ("not a name", [], "can't be downloaded"),
    ],
)
async def test_a_model_that_is_no_use_is_explained(tmp_path, model, files, message):
    for name in files:
        (tmp_path / name).write_text("broken")
    with pytest.raises(SetupError, match=message):
        await Encoder.open(model, tmp_path)
