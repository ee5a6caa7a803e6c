import pytest

from agents_stream.grounding.language import language_of


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("de", "Wo bleibt meine Bestellung? Ich warte seit Montag."),
        ("de", "WO BLEIBT MEINE BESTELLUNG? ICH WARTE SEIT MONTAG."),
        ("de", "Der Aufruf von /api/v2/orders?id=17 liefert seit gestern nur noch Fehler."),
        ("fr", "Je n'ai toujours pas reçu mon remboursement."),
        ("nl", "Mijn pakketje is nog steeds niet bezorgd."),
        ("zh", "我的订单还没有发货"),
        ("ru", "Я не могу войти в приложение"),
        ("sw", "Sijapokea kifurushi changu tangu wiki iliyopita, tafadhali nisaidie."),
    ],
)
def test_a_language_is_identified(language, text):
    assert language_of(text) == language


@pytest.mark.parametrize(
    "text",
    [
        "",
        "ok",
        "\ud83d",
        "4111 1111 1111 1111",
        "card top up fee",
        "Ship to Jürgen Weiß, Große Bleichen 21, Hamburg",
        "My name is Иван Петров",
        "at de.kunde.rechnung.Buchung.verarbeiten(Buchung.java:42)",
        '{"kunden_nummer": 17, "lieferStatus": null}',
        "x" * 200_000,
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_names_code_and_scraps_count_as_english(text):
    assert language_of(text) == "en"
