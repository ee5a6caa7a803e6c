"""The shapes of keys, tokens and passwords."""

import re

from agents_stream.guardrails.detectors.scripts import UNSPACED
from agents_stream.guardrails.detectors.shapes import NAMED, NO, Found, Shape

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


def _assigned(found: Found) -> float:
    """Tells `password: hunter22` from `my password is wrong` and from a placeholder."""
    value = found["value"]
    if value[0] in "<[{$*" or value.lower() in ("string", "required", "missing", "invalid"):
        return NO
    is_password = found["name"].lower().startswith(("pass", "pwd"))
    if is_password and (found["quote"] or found["link"] == "="):
        return NAMED
    is_word = re.fullmatch(r"[A-Z]?[a-z_'-]+[.!?:]*|[A-Z_]{1,15}", value)
    return NAMED if not is_word and (is_password or len(value) >= 8) else NO


LONG_KEYS = (
    Shape("SECRET", rf"(?<![\w-])(?:{'|'.join(_ISSUERS)})"),
    Shape(
        "SECRET",
        r"\b(?:Bearer|Basic) (?P<value>(?=[a-zA-Z]?[\w.~+/-]{0,40}?[A-Z0-9])[\w.~+/-]{16,}=*)",
        lambda found: NO if found["value"][1:].islower() and found["value"].isalpha() else NAMED,
    ),
)
PRIVATE_KEY = Shape(
    "SECRET",
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----(?:[\w\s+/=\\:,]|-(?!-))*+"
    r"(?:-----END [A-Z ]{1,40}-----)?",
)
URL_PASSWORD = Shape("SECRET", r"://[^\s/:@]{0,200}+:(?P<value>[^\s/@]{1,200}+)@")
ASSIGNED = Shape(
    "SECRET",
    rf"""(?P<name>(?i:{_NAME}))["']?(?P<link> ?[:=][ \t]?|:\r?\n| (?i:is):? )(?P<quote>["']?)"""
    rf"""(?P<value>[^\s"',;&{UNSPACED}]{{4,}}+|[^\s"',;&]{{4,}}+)""",
    _assigned,
)
