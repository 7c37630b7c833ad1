"""Makes stored text harmless to a terminal."""

import re

# Control characters, line separators, the marks that reorder text, and lone surrogates.
_ACTIVE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def inert(text: str) -> str:
    """One line that only prints. The escapes are JSON's, so a line of JSON keeps its meaning."""
    return _ACTIVE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
