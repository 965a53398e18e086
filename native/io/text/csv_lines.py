"""CSV. Separators are found for a whole chunk at once, and only the wanted columns are cut out and converted."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stoker.native.failures import OddFile
from stoker.native.io.text.bitmaps import Positions
from stoker.native.io.text.lines import Flags, Lines
from stoker.native.io.text.separators import Separators
from stoker.native.io.text.values import null_unless, parse_values
from stoker.rewrite.ir.formats import Csv
from stoker.rewrite.ir.plans import ScanColumn
from stoker.rewrite.ir.types import Type

_BLANKS = "".join(map(chr, range(1, 33)))
# Spark refuses a line with more fields than its `maxColumns`.
_MOST_FIELDS = 20_000


def records(data: bytes, csv: Csv) -> Lines:
    """The chunk's lines that are neither blank nor comments."""
    lines = Lines.of(data, (csv.separator + csv.quote).encode())
    first = lines.codes[lines.starts]
    kept = np.ones(len(lines), np.bool_) if csv.comment is None else first != ord(csv.comment)
    if len(doubtful := np.flatnonzero(first <= ord(" "))):
        kept[doubtful] &= lines.where(doubtful).match(r"[^\x00-\x20]")
    return lines.where(kept)


def _quoted_spans(lines: Lines, csv: Csv, odd: Flags) -> tuple[Positions, bool]:
    """The opening and closing quotes, and whether any quote is escaped. A line is odd unless its quotes
    enclose whole fields, and its escapes stand before quotes within them."""
    codes, quote, escape = lines.codes, ord(csv.quote), ord(csv.escape)
    quotes, line = lines.find(csv.quote)
    escaped, escaped_line = quotes[:0], line[:0]
    if escape != quote and len(quotes):
        escapes, escape_line = lines.find(csv.escape)
        has_quotes = np.bincount(line, minlength=len(lines)) > 0
        odd[escape_line[has_quotes[escape_line] & (codes[escapes + 1] != quote)]] = True
        is_escaped = codes[quotes - 1] == escape
        escaped, escaped_line, quotes, line = (
            part[mask] for mask in (is_escaped, ~is_escaped) for part in (quotes, line)
        )
    odd |= np.bincount(line, minlength=len(lines)) % 2 == 1
    quotes, line = quotes[~odd[line]], line[~odd[line]]
    odd[escaped_line[np.searchsorted(quotes, escaped) % 2 == 0]] = True

    opens, closes = quotes[::2], quotes[1::2]
    borders = np.zeros(256, np.bool_)
    borders[[ord(csv.separator), *b"\r\n"]] = True
    borders[quote] = escape == quote  # A doubled quote closes one span and opens the next.
    before = codes[opens - 1]  # Before the chunk's first byte comes its last, a line break.
    odd[line[::2][~(borders[before] & borders[codes[closes + 1]])]] = True
    # Skipping an empty quoted field, Spark runs on to a quote that stands before a separator. Records have no skips.
    if escape == quote and not csv.multi_line:
        odd[line[::2][(before != quote) & (codes[opens + 1] == ord(csv.separator))]] = True
    return quotes, bool(len(escaped) or (before == quote).any())


def quotes_of(lines: Lines, csv: Csv, odd: Flags) -> tuple[Positions, bool]:
    """As `_quoted_spans`, and sets `odd` for all unusual syntax. Among records, that makes the whole file odd."""
    if csv.trims_left or csv.trims_right:  # What Spark makes of a field of blanks depends on the line before.
        separator = rf"\x{ord(csv.separator):02x}"
        blanks = rf"^\x21-\xff{separator}"
        has_blank = lines.match(rf"(?:\A|{separator})[{blanks}]+(?:{separator}|\z)")
        odd |= has_blank | np.roll(has_blank, -1)
    spans = _quoted_spans(lines, csv, odd)
    if csv.multi_line and (odd.any() or (not lines.marks.is_plain and b"\0" in lines.data)):
        raise OddFile("a record has stray quotes, escapes or blanks")
    return spans


def _bounds(lines: Lines, csv: Csv, quotes: Positions, wanted: Positions, odd: Flags) -> tuple[Positions, Positions]:
    """The starts and ends of the wanted fields, with a row for each column. A field that a line lacks is empty."""
    separators = Separators(lines.marks.bitmap(csv.separator.encode()), quotes, len(wanted) * len(lines))
    first = separators.before(lines.starts)
    counts = separators.before(lines.ends) - first + 1
    if csv.multi_line and counts.max() > _MOST_FIELDS:
        raise OddFile("a record has too many fields")
    odd |= counts > _MOST_FIELDS if csv.width is None else counts != csv.width
    starts, ends = (places.T.astype(np.int32, order="C") for places in separators.around(first[:, None] + wanted))
    starts += 1
    starts[wanted == 0] = lines.starts
    for row in np.flatnonzero(wanted + 1 >= counts.min()):
        starts[row] = np.where(wanted[row] < counts, starts[row], lines.ends)
        ends[row] = np.where(wanted[row] + 1 < counts, ends[row], lines.ends)
    return starts, ends


def _texts(lines: Lines, csv: Csv, starts: Positions, ends: Positions, quoted: Flags, unescape: bool) -> pa.Array:
    if quoted.any():
        quoted = quoted & (ends - starts > 1)
        starts, ends = starts + quoted, ends - quoted
    empty = starts == ends
    texts = lines.spans(starts, ends, empty & ~quoted if csv.null_value else empty)
    if unescape:
        texts = pc.replace_substring(texts, csv.escape + csv.quote, csv.quote)
    if csv.trims_left or csv.trims_right:
        trimmed = pc.ascii_ltrim(texts, _BLANKS) if csv.trims_left else texts
        texts = pc.if_else(quoted, texts, pc.ascii_rtrim(trimmed, _BLANKS) if csv.trims_right else trimmed)
    return null_unless(pc.not_equal(texts, csv.null_value), texts) if csv.null_value else texts


def parse(lines: Lines, csv: Csv, columns: Sequence[ScanColumn]) -> tuple[list[pa.Array], Positions, Flags]:
    """The columns, the line of each of their rows, and the lines whose rows are not to be trusted."""
    every = np.arange(len(lines))
    odd = np.zeros(len(lines), np.bool_)
    if not columns and not csv.multi_line:
        return [], every, odd
    quotes, has_escapes = quotes_of(lines, csv, odd)
    odd |= lines.badly_encoded()
    read = [index for index, position in enumerate(csv.positions) if position is not None]
    starts, ends = _bounds(lines, csv, quotes, np.array([csv.positions[index] for index in read] or [0]), odd)
    quoted = lines.codes.take(starts) == ord(csv.quote) if len(quotes) else np.zeros(starts.shape, np.bool_)

    alike: dict[tuple[Type, bool], list[int]] = {}  # Columns of one type are converted as one array.
    for row, (index, is_quoted) in enumerate(zip(read, map(np.any, quoted), strict=False)):
        alike.setdefault((columns[index].type, has_escapes and bool(is_quoted)), []).append(row)
    arrays: dict[int, pa.Array] = {}
    for (type_, unescape), rows in alike.items():
        texts = _texts(lines, csv, starts[rows].ravel(), ends[rows].ravel(), quoted[rows].ravel(), unescape)
        failed = np.zeros(len(texts), np.bool_)
        values = parse_values(texts, type_, csv.times, failed)
        odd |= failed.reshape(len(rows), -1).any(axis=0)
        arrays |= {read[row]: values.slice(place * len(lines), len(lines)) for place, row in enumerate(rows)}
    if csv.multi_line and None in csv.positions and odd.any():  # The text that Spark keeps depends on what follows.
        raise OddFile("a record may be corrupt")
    nothing = pa.nulls(len(lines), pa.string())
    return [arrays.get(index, nothing) for index in range(len(columns))], every, odd
