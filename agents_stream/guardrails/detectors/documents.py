"""Finds the numbers of identity documents, tax and insurance records, and bank accounts."""

import re
from collections.abc import Callable
from importlib import import_module

from agents_stream.guardrails.detectors.labels import (
    Labelled,
    Link,
    is_other_number,
    lead_of,
)
from agents_stream.guardrails.detectors.recognizer import (
    END,
    LIKELY,
    NAMED,
    NO,
    START,
    Found,
    Recognizer,
    before,
    digits,
)

_NR = r"s?.?(?:nummer|nr)"
ID_NAMES = "|".join(
    [
        r"national.(?:insurance|id|identity|identification)|ni.(?:number|no)|nino|nhs|utr|ppsn?"
        r"|(?:id|identity).(?:card|document)|(?:identity|my.id).number"
        r"|social.(?:security|insurance)"
        r"|tax(?:.?payer)?.(?:id|identification|number|no|reference)|residence.permit"
        r"|health.insurance.(?:number|no)",
        rf"(?:personal)?ausweis(?:es|{_NR})?|perso(?:{_NR})?|identitatskarte|aufenthaltstitel"
        rf"|steuer.?(?:id|identifikationsnummer)|steuer{_NR}|steuerliche.identifikationsnummer"
        r"|(?<!ust.)(?<!ust..)idnr"
        rf"|st\.?-?nr|(?:sozial|renten|kranken)versicherung{_NR}|(?:kranken)?versicherten{_NR}"
        rf"|(?:sv|rv|kv){_NR}|ahv(?:{_NR})?",
        r"securite.sociale|secu|nir|insee|carte.vitale|(?:carte|piece)(?:.nationale)?.d.?identite"
        r"|cni|(?:numero|n°|no|identifiant).?fiscal(?:.de.reference)?|(?:titre|carte).de.sejour"
        r"|avs|niss|registre.national|numero.national",
        r"dni|nif|(?:mi|el|de).nie|seguridad.social|documento.de.identidad",
        r"codice.fiscale|carta.d.?identita|tessera.sanitaria",
        rf"bsn|burgerservicenummer|rijksregisternummer|identiteitskaart(?:{_NR})?",
        r"cartao.de.cidadao|contribuinte|seguranca.social|cpf",
        r"pesel|nip|dow[oa]du?.osobist(?:y|ego)",
    ]
)
PASSPORT_NAMES = (
    rf"passport|reisepass(?:es|{_NR})?|pass{_NR}|meine[sm].pass(?:es)?|passeport|pasaporte"
    rf"|passaport[oe]|paspoort(?:{_NR})?|paszportu?"
)
LICENCE_NAMES = (
    rf"driv(?:ing|er.?s?).licen[cs]e|fue?hrerschein(?:s|{_NR})?|permis.de.conduire"
    r"|(?:numero|n°).de.permis|(?:carnet?|permiso).de.conducir|patente"
    rf"|rijbewijs(?:{_NR})?|carta.de.conducao|praw[oa].jazdy"
)
ACCOUNT_NAMES = (
    rf"bank.account|account.number|(?:bank|giro|spar)?konto(?:{_NR})?|kto|blz|bankleitzahl"
    r"|bankverbindung"
    r"|compte(?:.bancaire|.courant)?|rib|code.(?:banque|guichet)|cuenta(?:.bancaria)?"
    r"|conto(?:.corrente)?|(?:bank)?rekeningnummer|bankrekening|conta|nib|konta|rachunku"
)

_GROUP = r"(?=[A-Za-z]{0,8}\d)[A-Za-z0-9]"
_LETTERS = r"(?!I[ '][a-z])[A-Z]{1,3}(?![\w'-])"
_CODE = (
    rf"{START}(?:(?!ID|N[RO]|IS)[A-Z]{{1,3}}[ -])?"
    # One that is written without gaps ends before the next number, except for a French key.
    r"(?:\d{13} \d\d(?![\w./-]\w)|(?i:[a-z]{2} \d\d \d\d \d\d [a-d]\b)"
    rf"|{_GROUP}{{8,26}}+(?:[/-][A-Za-z0-9]{{1,8}}+){{0,2}}"
    r"(?: (?!I )[A-Z](?![\w'-]))?"
    rf"|{_GROUP}{{1,7}}+(?:[ ./-](?:{_GROUP}{{1,12}}+|{_LETTERS})){{0,7}})(?![^\W_]|@)"
)
_DATE_OR_AMOUNT = re.compile(
    r"(?:(?:19|20)\d\d([./-])\d\d?\1\d\d?|\d\d?([./-])\d\d?\2(?:\d\d){1,2})(?:[ T-].*)?"
    r"|(?:\d\d?[./]|(?:19|20)\d\d[/-])(?:19|20)\d\d|\d+\.\d\d|(?:EUR|USD|GBP|CHF) .*"
)
_OF_A_BANK = r"[a-z]*bank|sparkasse|banque|account number|kontonummer|ro de compte|rib\b"
_AMERICAN = re.compile(r"\d{3}([ -]?)\d\d\1\d{4}(?!\d)")
_PHONE_LABEL = re.compile(r"(?<![a-z])(?:tel|phone|mobil|handy|portable|fax)[^\d,]*$")


def is_plausible(found: Found) -> bool:
    """Whether nothing says that a value is a date, an amount or the number of something else."""
    return not (_DATE_OR_AMOUNT.fullmatch(found[0]) or is_other_number(found))


def _document(found: Found, link: Link) -> float:
    value, count = found[0], len(digits(found[0]))
    has_form = count >= 6 or (count >= 2 and len(value) >= 8 and value.isupper())
    if not has_form or link < Link.STATED or not is_plausible(found):
        return NO
    return NO if link < Link.DIRECT and _PHONE_LABEL.search(lead_of(found, 25)) else NAMED


def _id_number(found: Found, link: Link) -> float:
    is_ssn = _AMERICAN.match(found[0]) and before(found, r"ssn|social.?sec")
    return NO if is_ssn else _document(found, link)


def _account(found: Found, link: Link) -> float:
    # The same words name an account with a shop, so much else may follow them in a sentence.
    is_meant = link == Link.DIRECT or before(found, _OF_A_BANK, 60)
    return _document(found, link) if is_meant and found[0][:2].isdigit() else NO


LABELLED = (
    Labelled("PASSPORT", PASSPORT_NAMES, _CODE, _document),
    Labelled("DRIVING_LICENCE", LICENCE_NAMES, _CODE, _document),
    # "nie" is also a German and a Polish word, so it needs its number's letter.
    Labelled("ID_NUMBER", rf"{ID_NAMES}|ssn|nie(?=\W+[xyz]-?\d)", _CODE, _id_number),
    Labelled("BANK_ACCOUNT", ACCOUNT_NAMES, _CODE, _account),
)


def _unlabelled(form: str, checksum: str = "") -> Recognizer:
    """Returns a recognizer for a form. `checksum` is the module of `stdnum` that checks it."""

    def rate(found: Found) -> float:
        if is_other_number(found):
            return NO
        if not checksum:
            return LIKELY
        is_valid: Callable[[str], bool] = import_module(f"stdnum.{checksum}").is_valid
        return LIKELY if is_valid(found[0]) else NO

    return Recognizer("ID_NUMBER", rf"{START}(?<![A-Za-z][/-])(?:{form}){END}", rate)


# Bare rows of digits, such as a PESEL or a BSN, are left out: a tenth of all order numbers would
# pass their checksums.
UNLABELLED = (
    _unlabelled(r"[12] ?\d\d ?[01]\d ?(?:\d\d|2[AB]) ?\d{3} ?\d{3} ?\d\d", "fr.nir"),
    _unlabelled(r"\d\d \d{3} \d{3} \d{3}", "de.idnr"),
    _unlabelled(r"\d\d ?[0-3]\d[01]\d{3} ?[A-Z] ?\d\d ?\d"),  # German pension insurance
    _unlabelled(r"756\.\d{4}\.\d{4}\.\d\d", "ch.ssn"),
    _unlabelled(r"\d\d\.\d\d\.\d\d-\d{3}\.\d\d", "be.nn"),
    _unlabelled(r"\d{8}-?[A-Z]", "es.dni"),
    _unlabelled(r"[XYZ]-?\d{7}-?[A-Z]", "es.nie"),
    _unlabelled(r"\d{8} ?\d ?[A-Z]{2}\d", "pt.cc"),
    _unlabelled(r"(?i:[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z])", "it.codicefiscale"),
    _unlabelled(r"\d{6}(?:1[89]|20)\d\d[01]\d[0-3]\d{4}[\dX]", "iso7064.mod_11_2"),  # China
    _unlabelled(r"[A-CEGHJ-PR-TW-Z]{2} \d\d \d\d \d\d [A-D]"),  # UK National Insurance
)
