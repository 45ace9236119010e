"""Keeps the user's text from acting on a terminal."""

import re

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_controls(text: str) -> str:
    """With control characters spelt out."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)
