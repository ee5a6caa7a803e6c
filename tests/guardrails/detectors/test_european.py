"""Values as a European help desk receives them. The examples are model-written and made up."""

import re
import time
from pathlib import Path

import pytest

from agents_stream.guardrails.detectors.patterns import find_patterns
from agents_stream.guardrails.detectors.pii import DEFAULT_ENTITIES, Pii
from agents_stream.guardrails.redaction import Redactor

PATTERNS = [name for name in DEFAULT_ENTITIES if name not in ("PERSON", "ADDRESS")]
# Each value stands between ⟦ and ⟧.
MARKED = {
    "PHONE": [
        "Tel. ⟦089/1234567⟧, Fax ⟦089 / 123 45 68⟧",
        "Telefon: ⟦0 30 / 12 34 56 78⟧",
        "Büro ⟦(0 89) 12 34 56⟧",
        "⟦030 - 23125678⟧",
        "⟦+49 (0) 89 1234-567⟧",
        "⟦+49(0)171/2345678⟧",
        "⟦+49 171 / 2345678⟧",
        "⟦0049 (0)30 23125678⟧",
        "⟦(+49) 171 2345678⟧",
        "⟦0221 987 654 32⟧",
        "⟦0711 123456-78⟧",
        "Rufen Sie mich unter ⟦5512340⟧ an.",
        "Meine Handynummer ist ⟦01761234567⟧.",
        "Rückfragen zur Bestellung: ⟦0171 2345678⟧",
        "Wo ist meine Bestellung? ⟦0171 2345678⟧",
        "Danke für das Paket.\n⟦0171 2345678⟧",
        "Wien: ⟦01/5123456⟧ oder ⟦0676/123 45 67⟧",
        "⟦044 123 45 67⟧ ou ⟦078.123.45.67⟧",
        "Bruxelles ⟦02/512.34.56⟧, ⟦0486 12 34 56⟧",
        "Pour ma commande, appelez-moi au ⟦07 81 23 45 67⟧.",
        "⟦+33 (0)1 23 45 67 89⟧",
        "⟦0033 6 12 34 56 78⟧",
        "Tél.: ⟦06 123 456 78⟧",
        "Llámame al ⟦612345678⟧",
        "Mi móvil es ⟦612 34 56 78⟧",
        "cellulare ⟦3471234567⟧",
        "Bel me op ⟦06-12345678⟧",
        "Mój numer to ⟦501234567⟧",
        "Tel. ⟦06221 / 54-1234⟧, Fax ⟦+49 (0)89 / 123 456 - 78⟧",
        "Customer: ⟦020 7946 0958⟧, service client ⟦01 23 45 67 89⟧",
        "Le 03/11/2025, ⟦06 12 34 56 78⟧",
    ],
    "BIRTH_DATE": [
        "I was born on the ⟦4th of July 1962⟧.",
        "D.O.B. ⟦04/07/62⟧",
        "My date of birth is ⟦July 4, 1962⟧ and I ordered on 3 May 2025.",
        "born in Leeds on ⟦4 Jul 1962⟧",
        "You asked for my date of birth again. It is ⟦4.7.1962⟧.",
        "My birth date shows as ⟦01/02/1990⟧ but should be ⟦02/01/1990⟧",
        "⟦04-Jul-1962⟧ is my date of birth",
        "My birthday is ⟦4 July 1962⟧",
        "Geburtsdatum:\n⟦4. März 1962⟧",
        "Unser Sohn wurde am ⟦12.01.2024⟧ in Köln geboren.",
        "geb. am ⟦04. 07. 1962⟧ in Graz",
        "Geb.-Datum ⟦04071962⟧",
        "née à Lille le ⟦8 février 1971⟧",
        "né(e) le ⟦08-02-1971⟧",
        "DATE DE NAISSANCE : ⟦1ER DÉCEMBRE 1971⟧",
        "Nací el ⟦8 de enero de 1971⟧",
        "nata il ⟦8 giugno 1971⟧",
        "geboortedatum ⟦8 maart 1971⟧",
        "data de nascimento: ⟦8 de março de 1971⟧",
        "data urodzenia ⟦8 października 1971⟧",
        "<tr><td>Geburtsdatum</td><td>⟦04.07.1962⟧</td></tr>",
    ],
    "ID_NUMBER": [
        "身份证号⟦11010519491231002X⟧,请核对",
        "我的身份证号码是 ⟦440524188001010014⟧",
        "My NI number is ⟦QQ 12 34 56 C⟧ and I need a P60.",
        "national insurance number ⟦qq123456c⟧",
        "my ni number is ⟦qq 12 34 56 c⟧ thanks",
        "NHS number: ⟦943 476 5919⟧",
        "Here it is: ⟦AB 12 34 56 C⟧",
        "Die Nummer meines Personalausweises lautet ⟦T22000129⟧.",
        "Ausweis-Nr. ⟦LZKR7TM31⟧",
        "Steuer-ID: ⟦12 345 678 901⟧",
        "Steuernummer ⟦21/815/08150⟧",
        "Meine Steueridentifikationsnummer ist die ⟦36574261809⟧.",
        "Anbei: ⟦36 574 261 809⟧",
        "RV-Nummer ⟦15 070649 C 103⟧",
        "SV-Nr. ⟦1237 010180⟧",
        "AHV ⟦756.1234.5678.97⟧",
        "numéro de sécu ⟦2950275123456 12⟧",
        "Voici : ⟦2 95 10 99 126 111 93⟧",
        "Ma carte nationale d'identité porte le numéro ⟦X4RTBPFW4⟧.",
        "⟦85.07.30-033.28⟧",
        "Soy yo, ⟦54362315K⟧",
        "Mi NIE es ⟦X-1234567-A⟧",
        "⟦RCCMNL83S18D969H⟧",
        "Mijn BSN is ⟦111222333⟧",
        "NIF ⟦501 964 843⟧",
        "PESEL: ⟦44051401359⟧",
    ],
    "PASSPORT": [
        "Reisepass-Nr.: ⟦C01X00T47⟧",
        "mon numéro de passeport est le ⟦12 AB 34567⟧",
        "pasaporte ⟦PAA123456⟧",
        "my passport number is ⟦c01x00t478⟧",
    ],
    "DRIVING_LICENCE": [
        "Führerscheinnummer ⟦B072RRE2I55⟧",
        "permis de conduire n° ⟦13AA00002⟧",
    ],
    "BANK_ACCOUNT": [
        "Meine Kontonummer lautet ⟦0532 0130 00⟧, Bankleitzahl ⟦370 400 44⟧.",
        "Kto.-Nr. ⟦1234567⟧",
        "RIB : ⟦20041 01005 0500013M026 06⟧",
        "sur le compte n° ⟦12345678901⟧",
        "número de cuenta ⟦2100 0418 45 0200051332⟧",
    ],
    "IBAN": [
        "Bitte auf mein Konto ⟦DE12345678901234567890⟧",
        "Remboursez sur ⟦FR76 1234 5678 9012 3456 7890 123⟧ merci",
    ],
    "CREDIT_CARD": ["Kreditkarte ⟦4111 1111 1111 1112⟧", "ma carte ⟦4111 1111 1111 1112⟧"],
    "EMAIL": ["Schreiben Sie an ⟦ann.lee (at) example.de⟧.", "⟦ann[at]example[dot]org⟧"],
    "SECRET": [
        "Mein Passwort ist ⟦Winter2023!⟧ und geht nicht",
        "Das Passwort für das Kundenkonto lautet ⟦käse#brot⟧",
        "Mein Kennwort lautet ⟦sonnenschein⟧",
        "Benutzer: ann\nPasswort: ⟦Sonnenschein⟧\nDanke",
        "Ich habe das Passwort auf ⟦Herbst99x⟧ geändert",
        "Login mit dem Passwort ⟦Herbst99x⟧ klappt nicht",
        "Mein Passwort ist „⟦grüner Tee⟧“.",
        "Mon mot de passe actuel est « ⟦petit chat 12⟧ »",
        "mot de passe : ⟦azerty123⟧",
        "I changed my password to ⟦Maple-Tree9⟧ yesterday",
        "the password for my account was ⟦p@ssw0rd⟧",
        "my password's ⟦Fluffy2020⟧ and my username is bob1999",
        "Mein altes Passwort war ⟦Hund1234⟧, das neue ist ⟦Katze5678⟧",
        "Le mot de passe provisoire ⟦Xk29!pLm⟧ ne fonctionne pas",
        "Zugangsdaten: max / ⟦Geheim123!⟧",
        "clé API : ⟦9f8a7b6c5d4e3f2a⟧",
        "pw: ⟦letmein1⟧",
        "mi contraseña es ⟦gato1234⟧",
        "la mia password è ⟦gatto1234⟧",
        "mijn wachtwoord is ⟦fiets2020⟧",
        "moje hasło to ⟦kotek2020⟧",
        "PIN ⟦0042⟧, CVV ⟦123⟧",
        "Die Geheimzahl für die neue Karte lautet ⟦9034⟧.",
        "mon code PIN est le ⟦1234⟧",
        "security code: ⟦482 913⟧",
    ],
}
HARMLESS = [
    "Bestellnummer 0301234567, Kundennummer: 0891234567, Auftrags-Nr. 4711 0815 42",
    "Mein Handy ist kaputt, Rechnungsnummer 20240815.",
    "Meine Bestellung mit der Nummer 2125550187 fehlt.",
    "Numéro de commande : 0612345678, numéro de suivi 0145 7788 9900",
    "Mon numéro de client est le 0123456789.",
    "pedido 612 345 678, fattura n. 123-456-789",
    "RE-2024-001234, PO-4411-2093, 2024-118822 and 0815/2024",
    "My orders 4471-2290 and 4471-2291 are late.",
    "IMEI 352099001761481, SIRET 35600000000048",
    "Der Betrag von 1 234 567,89 € und 12 345 678 kWh",
    "Telefonisch erreichbar 08.00-16.30, geschlossen 24.12.24-02.01.25",
    "Am 12.03.24 14.30 Uhr, le 03/11/2025 14:30, 01/2025 - 12/2025",
    "Firmware 7.57.1.2, Chrome/120.0.0.0, Windows 10.0.19045.3803, kernel 5.15.0-1034",
    "Al-Biruni (973-1050)",
    "GET /orders/0301234567 took 1234567 ms, pid 2125550187, run t2",
    "Commit: 05047486, commit 3f786850e387550fdab836ed7e6dc881de23001b, trace 20240815-113045",
    '<img src="logo@2x.png">',
    "connect(user=user, password=password)\n    token = self.fetch_token()\n    password = self.password",
    "Mein Passwort ist ungültig. Das Passwort ist leider falsch. Passwort: vergessen",
    "Mon mot de passe est expiré, le mot de passe est-il perdu ?",
    "Das Passwort funktioniert auf Windows11 nicht, das Passwort ist 8-stellig.",
    "password reset fails, the error is AUTH4012",
    "The password reset link is https://example.org/r/8f3a2b1c",
    'Ich klicke auf "Passwort vergessen" und bekomme Fehler 50012.',
    "Passwort ändern: Einstellungen",
    "My PIN stopped working in 2024. The PIN error code is 5001. Pin 13 is bent.",
    "Her birthday is on 12 May, and my date of birth was changed on 3 March 2025.",
    "Das Geburtsdatum ist falsch. Bestellt habe ich am 04.07.2019.",
    "Je ne le reçois que le 12/03/2025.",
    "Mein Ausweis ist gültig bis: 12.03.2031, mein Reisepass seit 03/2024.",
    "I sent my passport with order 12345678.",
    "Auf dem Konto 150000 Euro, account 2025-03-04, sur mon compte le 12/03/2024",
    "Mein Konto ist gesperrt, der Fehlercode lautet 500123.",
    "Bestellung 54362315K",
    "Invalid password for user: jsmith42",
    "Passwort vergessen: Office365",
    "USt-IdNr. DE123456789, Mandatsreferenz 0123456789, Hermes 02180171003654",
    "Ich bin 1980 geboren und seit 01.03.2015 Kunde, Flug am 12 03 2025",
    "sizes 36 38 40 42, size=2147483648, 120 200 80 cm",
]


async def found(text):
    finding = await (await Pii(entities=PATTERNS).open(Path()))(text)
    return [(match.type, text[match.start : match.end]) for match in finding.matches]


@pytest.mark.parametrize(
    ("kind", "marked"), [(kind, text) for kind, texts in MARKED.items() for text in texts]
)
async def test_a_value_is_covered_whole_and_no_further(kind, marked):
    values = re.findall("⟦(.*?)⟧", marked)
    assert await found(re.sub("[⟦⟧]", "", marked)) == [(kind, value) for value in values]


@pytest.mark.parametrize("text", HARMLESS)
async def test_other_numbers_and_words_are_left_alone(text):
    assert await found(text) == []


@pytest.mark.parametrize("number", ["54362315A", "RCCMNL83S18D969A", "756.1234.5678.90"])
async def test_a_wrong_checksum_needs_a_label(number):
    assert await found(f"Voici {number}") == []
    assert await found(f"ID card {number}") == [("ID_NUMBER", number)]


@pytest.mark.parametrize(
    ("key", "value", "kind"),
    [
        ("date_of_birth", "1962-07-04", "BIRTH_DATE"),
        ("Geburtsdatum", "4. Juli 1962", "BIRTH_DATE"),
        ("nationalId", "T22000129", "ID_NUMBER"),
        ("tax_id", "36574261809", "ID_NUMBER"),
        ("steuer_id", 36574261809, "ID_NUMBER"),
        ("numéro_passeport", "12AB34567", "PASSPORT"),
        ("Téléphone", "5512340", "PHONE"),
        ("mot_de_passe", "petit chat", "SECRET"),
        ("card_pin", "0042", "SECRET"),
        ("cvv", 123, "SECRET"),
    ],
)
def test_a_key_names_its_value(key, value, kind):
    assert Redactor().value({key: value, "due": "2025-07-04"}) == {
        key: f"<{kind}>",
        "due": "2025-07-04",
    }


@pytest.mark.parametrize(
    "unit",
    [
        *["passwort ", "passwort:", "pw=pw", "mdp est a ", 'passwort ist "', "pin 1234 ", "pin "],
        *[
            "geboren 1.1.11 ",
            "dob ",
            "dni 1 ",
            "konto no no no 123456 ",
            "089/",
            "0 1 ",
            "passwort a1!a1!a1 ",
            "(at)",
        ],
        *["bestellung nr nr nr 0301234567 ", "token=a.a", "1 mai ", " ", "\t"],
    ],
)
def test_time_grows_in_step_with_the_text(unit):
    def seconds(length):
        text = "geboren passwort: 123456 " + unit * (length // len(unit))
        started = time.thread_time()
        find_patterns(text)
        return time.thread_time() - started

    seconds(100)
    # A second try, since a garbage collection may fall into the first.
    assert any(seconds(100_000) < 30 * seconds(10_000) + 0.05 for _ in range(2))
