"""The values that stand for versions, texts and tags, as docs/protocol.md gives them."""

import hashlib
import math
import re
import struct
import unicodedata
from collections.abc import Collection
from typing import NamedTuple

Attribute = float | str | Collection[str]

NUMBER, VERSION, TEXT, TAGS = range(4)
ATTRIBUTE_TAGS_MAX = 1024

SPACES = " \t\n\v\f\r"
APOSTROPHES = str.maketrans("\u2018\u2019", "''")
NUMBER_FORM = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
VERSION_FORM = re.compile(r"[vV]?([0-9]+(?:\.[0-9]+){0,3})(-[-.\w]+)?(?:\+[-.\w]+)?", re.ASCII)

CODE_BITS = 62
LONG_LENGTH = 31
PART_BITS_MAX = 45
VERSION_BIAS = 1 << 52
HASH_BIAS = 1 << 61


class Readings(NamedTuple):
    """An attribute as each type reads it: NaN, or no tags, where it is not of that type."""

    given: Attribute = ""
    number: float = math.nan
    version: float = math.nan
    text: float = math.nan
    tags: tuple[float, ...] = ()


def _double(bits: int) -> float:
    return float(struct.unpack("<d", struct.pack("<Q", bits))[0])


def _part_code(part: int) -> str:
    length = part.bit_length()
    extra = f"{length - LONG_LENGTH:04b}" if length >= LONG_LENGTH else ""
    return f"{min(length, LONG_LENGTH):05b}" + extra + f"{part:b}"[1:]


def version_value(text: str) -> float:
    """NaN if the text is no version, or one too long."""
    if not (match := VERSION_FORM.fullmatch(text.strip(SPACES))):
        return math.nan
    # int() refuses very many digits, and these few are too many already.
    parts = [int(part.lstrip("0")[:PART_BITS_MAX] or 0) for part in match[1].split(".")]
    code = "".join(map(_part_code, parts)).rstrip("0")
    if len(code) > CODE_BITS or max(parts) >> PART_BITS_MAX:
        return math.nan
    return _double(int(code.ljust(CODE_BITS, "0") + ("0" if match[2] else "1"), 2) + VERSION_BIAS)


def text_value(name: str, text: str) -> float:
    """Of a text or one tag, under the attribute's name in lower case. NaN if it is blank."""
    folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    if not (folded := folded.translate(APOSTROPHES).strip(SPACES)):
        return math.nan
    digest = hashlib.blake2b(f"{name}\0{folded}".encode(), digest_size=16).digest()
    return _double((int.from_bytes(digest[:8], "little") >> 2) + HASH_BIAS)


def _number(text: str) -> float:
    number = float(text) if NUMBER_FORM.fullmatch(text.strip(SPACES)) else math.nan
    return number if math.isfinite(number) else math.nan


def _tags(name: str, texts: Collection[str]) -> tuple[float, ...]:
    values = (text_value(name, text) for text in texts)
    tags = tuple(dict.fromkeys(value for value in values if not math.isnan(value)))
    if len(tags) > ATTRIBUTE_TAGS_MAX:
        raise ValueError(f"the attribute {name} has over {ATTRIBUTE_TAGS_MAX} tags")
    return tags


def read(name: str, given: Attribute) -> Readings:
    """`name` is in lower case. Raises ValueError."""
    if isinstance(given, str):
        return Readings(given, _number(given), version_value(given), text_value(name, given),
                        _tags(name, re.split("[,;]", given)))
    if isinstance(given, (list, tuple, set, frozenset)):
        if all(isinstance(tag, str) for tag in given):
            return Readings(list(given), tags=_tags(name, given))
    elif not isinstance(given, bytes) and math.isfinite(given):  # type: ignore[arg-type]
        return Readings(given, float(given))  # type: ignore[arg-type]
    raise ValueError(f"the attribute {name} must be a finite number, a text or a list of texts, "
                     f"not {given!r}")
