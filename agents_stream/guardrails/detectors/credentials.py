"""Recognizers for API keys, access tokens and passwords."""

import re

from agents_stream.guardrails.detectors.recognizer import NAMED, NO, Found, Recognizer
from agents_stream.guardrails.detectors.scripts import UNSPACED

_ISSUERS = (
    r"sk-(?=[\w-]{0,60}[A-Z0-9])[\w-]{20,}",  # OpenAI, Anthropic
    r"(?:[sr]k_(?:live|test)|whsec)_\w{16,}",  # Stripe
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",  # AWS
    r"AIza[\w-]{35}|ya29\.[\w-]{20,}",  # Google
    r"gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}",  # GitHub, GitLab
    r"x(?:ox[abeprs]|app)-[\w-]{16,}",  # Slack
    r"(?:hf|npm|gsk)_[A-Za-z0-9]{30,}|pypi-[\w-]{50,}",  # Hugging Face, npm, Groq, PyPI
    r"SG\.[\w-]{16,}+\.[\w-]{16,}",  # SendGrid
    r"eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*",  # JSON Web Tokens
)
_NAME = (
    r"pass(?:word|wd|phrase|code)|pwd|secret(?:[_ -]?(?:access[_ -]?)?key)?|token"
    r"|(?:api|access|private|account)[_ -]?key"
)

_NO_VALUES = ("string", "required", "missing", "invalid", "null", "none", "true", "false")
_WORD = re.compile(r"[A-Z]?[a-zß-ÿ_'&-]+[.!?:)]*|[A-Z_]{1,15}")
# A variable or a call, as the lines of a stack trace have them.
_CODE = re.compile(
    r"(?:[a-z_]++\.)++\w*(?i:password|passwd|pwd|secret|token|key)\)*|(?:password|passwd|pwd)\)+"
    r"|(?:[a-z]++[._])++[a-zA-Z]++[(\[].*|[a-zA-Z]++\(\)?"
)
_STAND_IN = re.compile(r"<.*>|\[.*\]|\$?\{.*\}|\$[A-Z_]+|[*•]+")
# A form's validation message, such as "is too short", is often under the key `password` too.
_COMPLAINT = re.compile(
    r"(?i)(?:(?:the|this|your|password|field) )*(?:is|must|should|may|can|can't|does|too|invalid) "
)
# Punctuation belongs to a secret, unless the next parameter, an entity or a word starts there.
_INNER = r"""(?:&(?!#?\w{1,32};)|[,;](?![A-Za-z]++(?!\d)))(?![\w.\[\]-]{1,64}+[=:])(?=[^\s"'])"""
_TAG_AFTER = r"(?!</|<br\b)"
VALUE = (
    rf"""(?:{_TAG_AFTER}[^\s"',;&{UNSPACED}]|{_INNER}){{4,}}+"""
    rf"""|(?:{_TAG_AFTER}[^\s"',;&]){{4,}}+"""
)
"""A regex for a secret that has no quotes to say where it ends."""


def is_code(value: str) -> bool:
    """Whether a value is an expression that gives a secret, such as `self.password`."""
    return bool(_CODE.fullmatch(value))


def _assigned(found: Found) -> float:
    """Tells `password: hunter22` from `my password is wrong` and from a placeholder."""
    value = found["value"]
    if value[0] in "<[{$*&,;" or value.lower() in _NO_VALUES:
        return NO
    if not found["quote"] and is_code(value):
        return NO
    if found["link"] == "\t" and not any(map(str.isdigit, value)):
        return NO  # the next column's heading
    is_password = found["name"].lower().startswith(("pass", "pwd"))
    if is_password and (found["quote"] or found["link"] == "="):
        return NAMED
    return NAMED if not _WORD.fullmatch(value) and (is_password or len(value) >= 8) else NO


def is_secret(value: str, *, is_password: bool) -> bool:
    """Whether the whole value under a key such as `password` or `api_key` is a secret."""
    if len(value) < 4 or value.lower() in _NO_VALUES or _STAND_IN.fullmatch(value):
        return False
    if is_password:
        return not _COMPLAINT.match(value)
    is_word = _WORD.fullmatch(value) and not (value.isalpha() and len(value) >= 16)
    return len(value) >= 8 and " " not in value and not is_word


LONG_KEYS = (
    Recognizer("SECRET", rf"(?<![\w-])(?:{'|'.join(_ISSUERS)})"),
    Recognizer(
        "SECRET",
        r"\b(?:Bearer|Basic) (?P<value>(?=[a-zA-Z]?[\w.~+/-]{0,40}?[A-Z0-9])[\w.~+/-]{16,}=*)",
        lambda found: NO if found["value"][1:].islower() and found["value"].isalpha() else NAMED,
    ),
)
PRIVATE_KEY = Recognizer(
    "SECRET",
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----(?:[\w\s+/=\\:,]|-(?!-))*+"
    r"(?:-----END [A-Z ]{1,40}-----)?",
)
URL_PASSWORD = Recognizer("SECRET", r"://[^\s/:@]{0,200}+:(?P<value>[^\s/@]{1,200}+)@")
ASSIGNED = Recognizer(
    "SECRET",
    rf"""(?P<name>(?i:{_NAME}))["']?(?P<link> ?[:=][ \t]?|:\r?\n|\t| (?i:is):? )"""
    rf"""(?P<quote>["']?)(?P<value>{VALUE})""",
    _assigned,
)
