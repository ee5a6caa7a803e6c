"""Regex pieces for word boundaries, also in scripts that put no space between words."""

UNSPACED = (
    r"\u0e00-\u109f"  # Thai, Lao, Tibetan, Myanmar
    r"\u1780-\u17ff"  # Khmer
    r"\u1100-\u11ff\uac00-\ud7ff"  # Hangul, whose particles join the word before them
    r"\u2e80-\u9fff\uf900-\ufaff\uff61-\uffdc\U00020000-\U0003ffff"  # Chinese and Japanese
)
"""The code point ranges of those scripts, for use in a character class."""
SPACED = rf"[^\W{UNSPACED}]"
"""A word character of any other script."""
WORD_START = rf"(?:(?<!{SPACED})|(?=[{UNSPACED}]))"
WORD_END = rf"(?:(?!{SPACED})|(?<=[{UNSPACED}]))"
