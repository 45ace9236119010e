"""Bytes to text."""

import codecs
import io
import math
import re
from typing import IO, Any, NamedTuple

import charset_normalizer

from nearkin.errors import InputError
from nearkin.tables import limits
from nearkin.tables.cells import Request, quote

HEAD = 1 << 23  # bytes from which the encoding is judged
_START = 1 << 16  # bytes from which the format is judged
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # the first that decodes the bytes is taken
_FENCED = re.compile(r"\A((?:.*\n){0,5}?)[ \t]*```.*(\n(?s:.*?))(?:^[ \t]*```|\Z)", re.M)


class Text(NamedTuple):
    stream: IO[str]
    start: str
    is_utf8: bool  # and so the file's bytes are this very text
    notes: list[str]


def _encoding_of(head: bytes) -> str:
    if len(head) >= HEAD and b"\0" not in head[:4096]:  # so as not to end within a character
        head = head[: head.rfind(b"\n") + 1 or None]
    matches = charset_normalizer.from_bytes(
        head, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    if not matches:
        raise UnicodeError
    return min((match.encoding for match in matches), key=_ENCODINGS.index)


def open_text(stream: io.BufferedReader[Any], request: Request) -> Text:
    """Text that was copied with its Markdown code fence is what lies inside that."""
    head, notes = stream.peek(), []
    encoding = request.reading.encoding or _encoding_of(head)
    try:
        text: IO[str] = io.TextIOWrapper(stream, encoding)
    except LookupError:
        raise InputError(
            f"--encoding {quote(encoding)} is unknown. Use a name such as utf-8, gbk or shift_jis."
        ) from None
    if encoding == "cp1252" and not request.reading.encoding and not head.isascii():
        letters = "".join(dict.fromkeys(re.findall(r"[^\0-\x7f]", head.decode(encoding, "ignore"))))[:12]
        notes.append(
            f"The file is not UTF-8, so it is read as Windows-1252, with the letters {quote(letters)}. "
            "If those are wrong, name its --encoding, such as cp1250 or cp1251."
        )
    start = head[:_START].decode(encoding, "ignore").removeprefix("\ufeff")
    is_utf8 = codecs.lookup(encoding).name == "utf-8"
    if _FENCED.match(start):
        fenced = _FENCED.match(text.read(limits.LINE_CHARACTERS).removeprefix("\ufeff"))
        if not fenced or text.read(1):
            raise InputError(f"{request.origin} starts with a Markdown code fence. Remove the lines with ```.")
        start = "\n" * fenced[1].count("\n") + fenced[2]  # lines keep their numbers
        text, is_utf8 = io.StringIO(start), False
    return Text(text, start, is_utf8, notes)
