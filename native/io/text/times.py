"""Dates and times from text: Spark's patterns as regular expressions, and the calendar's arithmetic."""

import re

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from stoker.native.arrow_types import arrow_type
from stoker.native.io.text.lines import Flags, flags
from stoker.rewrite.ir.formats import Times
from stoker.rewrite.ir.nodes import Unsupported
from stoker.rewrite.ir.types import Type

_Numbers = npt.NDArray[np.int64]
_TOKEN = re.compile(r"([A-Za-z])\1*|'[A-Za-z ]+'(?!')|.", re.DOTALL)
_DAY = r"(?P<y>[0-9]{4})-(?P<M>[0-9]{2})-(?P<d>[0-9]{2})"
_CLOCK = r"[ T](?P<H>[0-9]{2}):(?P<m>[0-9]{2}):(?P<s>[0-9]{2})(?:\.(?P<S>[0-9]{1,6}))?"
_OFFSET = r"(?P<X>Z|[+-](?:0[0-9]|1[0-7]):[0-5][0-9])"
_DEFAULTS = {"date": _DAY, "timestamp": f"{_DAY}(?:{_CLOCK}{_OFFSET}?)?", "timestamp_ntz": f"{_DAY}(?:{_CLOCK})?"}
_FRACTIONS = ["S" * digits for digits in range(1, 7)]
_LETTERS = "yMdHmsS"
_DAY_SECONDS = 86_400
# The bridge lists a zone's changes from 1900 to 2100.
_ZONED_YEARS = (1901, 2098)


def pattern_for(kind: str, pattern: str | None) -> str:
    """Matches only texts that Spark reads as they stand. Raises `Unsupported` for a pattern with more than numbers."""
    if pattern is None:
        return rf"\A{_DEFAULTS[kind]}\z"
    refusal = Unsupported(f"a format of {kind} that is not made of plain numbers")
    tokens = [found[0] for found in _TOKEN.finditer(pattern)]
    parts = []
    for token, before, after in zip(tokens, ["", *tokens], [*tokens[1:], ""], strict=False):
        alone = not before.isalpha() and not after.isalpha()
        if token in ("yyyy", "MM", "dd", "HH", "mm", "ss") or (token in _FRACTIONS and not before.isalpha()):
            least = 1 if token in _FRACTIONS and after in ("", "XXX") else len(token)
            parts.append(f"(?P<{token[0]}>[0-9]{{{least},{len(token)}}})")
        elif token in ("M", "d", "H") and alone:
            parts.append(f"(?P<{token}>[0-9]{{1,2}})")
        elif token == "XXX" and kind == "timestamp":
            parts.append(_OFFSET)
        elif token in "-/:., _" or len(token.strip("'")) == len(token) - 2:
            parts.append(re.escape(token.strip("'")))
        else:
            raise refusal
    letters = sorted(token[0] for token in tokens if token.isalpha() and token != "XXX")
    if not 3 <= len(letters) <= (3 if kind == "date" else 7) or letters != sorted(_LETTERS[: len(letters)]):
        raise refusal
    if tokens.count("XXX") > (len(letters) > 3):
        raise refusal
    return rf"\A{''.join(parts)}\z"


def _numbers(digits: pa.Array) -> _Numbers:
    numbers: _Numbers = pc.ascii_lpad(digits.fill_null(""), 1, "0").cast(pa.int64()).to_numpy()
    return numbers


def _fields(texts: pa.Array, pattern: str) -> tuple[dict[str, _Numbers], pa.Array]:
    """The number for each of the pattern's letters, and the stated offsets. All are zero where it does not match."""
    found = pc.extract_regex(texts, pattern)
    nothing = pa.repeat("", len(texts))
    parts = dict.fromkeys("HmsSX", nothing) | dict(zip(found.type.names, found.flatten(), strict=True))
    parts["S"] = pc.ascii_rpad(parts["S"], 6, "0")
    return {letter: _numbers(parts[letter]) for letter in _LETTERS}, parts["X"]


def _aligned_fields(texts: pa.Array, pattern: str) -> tuple[dict[str, _Numbers], pa.Array] | None:
    """As `_fields`, if the texts differ only in the digits of their fields. They then have one offset."""
    count, lengths = len(texts), pc.min_max(pc.binary_length(texts))
    if not (length := lengths["min"].as_py()) or length != lengths["max"].as_py():
        return None
    start = np.frombuffer(texts.buffers()[1], np.int32)[texts.offset]
    table = np.frombuffer(texts.buffers()[2], np.uint8, count * length, start).reshape(count, length)
    if not (found := re.fullmatch(pattern.removesuffix(r"\z").encode(), table[0].tobytes())):
        return None
    places, groups = np.ascontiguousarray(table.T), found.groupdict(b"")
    numbers, is_digit = {}, np.zeros(length, np.bool_)
    for letter in _LETTERS:
        own = slice(*found.span(letter)) if groups.get(letter) else slice(0)
        is_digit[own], number = True, np.zeros(count, np.int32)
        for digits in places[own]:
            number = 10 * number + (digits - ord("0"))
        numbers[letter] = number.astype(np.int64) * (10 ** (6 - len(places[own])) if letter == "S" else 1)
    least, most = places.min(axis=1), places.max(axis=1)
    if not np.where(is_digit, (least >= ord("0")) & (most <= ord("9")), least == most).all():
        return None
    return numbers, pa.array([groups.get("X", b"").decode()])


def _offsets(local: _Numbers, year: _Numbers, written: pa.Array, times: Times) -> tuple[_Numbers, Flags]:
    """A time that a change of the clocks skips or repeats takes the offset before the change, as in Java."""
    instants, offsets = np.array(times.zone, np.int64).T
    switches = instants[1:] + np.maximum(offsets[:-1], offsets[1:])
    zoned = offsets[np.searchsorted(switches, local, "right")]
    known = (year >= _ZONED_YEARS[0]) & (year <= _ZONED_YEARS[1]) if offsets.any() else np.ones(len(local), np.bool_)
    stated = flags(pc.not_equal(written, ""))
    if stated.any():
        hours, minutes = (_numbers(pc.utf8_slice_codeunits(written, start, start + 2)) for start in (1, 4))
        sign = np.where(flags(pc.starts_with(written, "-")), -1, 1)
        zoned = np.where(stated, sign * (hours * 3600 + minutes * 60), zoned)
    return zoned, known | stated


def _parse(texts: pa.Array, type_: Type, times: Times) -> pa.Array:
    pattern = dict(times.patterns)[type_.kind]
    numbers, written = _aligned_fields(texts, pattern) or _fields(texts, pattern)
    year, month, day, hour, minute, second, fraction = (numbers[letter] for letter in _LETTERS)
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    first, following = (start.astype("datetime64[D]").astype(np.int64) for start in (months, months + 1))
    days = first + day - 1
    valid = (year > 0) & (month > 0) & (month <= 12) & (day > 0) & (days < following)
    if type_.kind == "date":
        return pa.array(days.astype(np.int32), mask=~valid).view(arrow_type(type_))
    valid &= (hour < 24) & (minute < 60) & (second < 60)
    seconds = days * _DAY_SECONDS + hour * 3600 + minute * 60 + second
    if type_.kind == "timestamp":
        offsets, known = _offsets(seconds, year, written, times)
        seconds, valid = seconds - offsets, valid & known
    micros = seconds * 1_000_000 + fraction
    return pa.array(micros, mask=~valid).view(arrow_type(type_))


def parse_times(texts: pa.Array, type_: Type, times: Times) -> pa.Array:
    if type_.kind == "date":
        distinct = texts.dictionary_encode()
        return _parse(distinct.dictionary, type_, times).take(distinct.indices)
    if not texts.null_count:
        return _parse(texts, type_, times)
    present = flags(texts.is_valid())
    return _parse(texts.drop_null(), type_, times).take(pa.array(np.cumsum(present) - 1, mask=~present))
