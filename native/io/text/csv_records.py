"""CSV whose quoted fields may span lines. A record ends at a line end outside quotes, and stands for a line.

One stray quote can move the ends of all later records. Such a file is odd, from that chunk on.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from stoker.native.failures import OddFile
from stoker.native.io.text import csv_lines
from stoker.native.io.text.bitmaps import Marks, Positions
from stoker.native.io.text.lines import BYTE_ORDER_MARK, MOST_LINE_BYTES, Chunk, Lines, whole_pieces
from stoker.rewrite.ir.formats import Csv
from stoker.rewrite.ir.fragments import Split

# Spark tells a file's kind of line end from the first bytes that it gets, if those are more than a few.
_LEAST_BYTES, _FIRST_BYTES = 16, 4000


def _first_line_end(data: bytes) -> bytes:
    """Nothing, if it is not sure which Spark would take."""
    feed = data.find(b"\n")
    if (back := data.find(b"\r", 0, len(data) if feed < 0 else feed)) < 0:
        return b"\n" if len(data) >= _LEAST_BYTES else b""
    return b"\r\n" if back + 1 == feed < _FIRST_BYTES and len(data) >= _LEAST_BYTES else b""


def _last_record_end(data: bytes, csv: Csv) -> int:
    quote, escaped = csv.quote.encode(), (csv.escape + csv.quote).encode()

    def quotes(start: int, end: int) -> int:
        return data.count(quote, start, end) - (data.count(escaped, start, end) if csv.escape != csv.quote else 0)

    end = data.rfind(b"\n") + 1
    before = quotes(0, end)
    while before % 2:
        earlier = data.rfind(b"\n", 0, data.rfind(quote, 0, end)) + 1
        before, end = before - quotes(earlier, end), earlier
    return end


def chunks(file: pa.NativeFile, split: Split, size: int, csv: Csv) -> Iterator[Chunk]:
    """All of the file's records, if the split is its first."""
    rest, begins, line_end = b"", True, b""
    for first, piece in whole_pieces(file, split, size):
        data = piece.removeprefix(BYTE_ORDER_MARK) if first else rest + piece
        line_end = _first_line_end(data) if first else line_end
        end = _last_record_end(data, csv)
        if not line_end or len(rest := data[end:]) > MOST_LINE_BYTES:
            yield Chunk(b"", begins, b"")
            return
        if end:
            yield Chunk(data[:end], begins, line_end)
            begins = False
    if rest:
        yield Chunk(rest + line_end, begins, line_end)


def _ends(marks: Marks, csv: Csv, line_end: bytes) -> Positions:
    """The line feeds that end records."""
    codes, quotes = np.frombuffer(marks.data, np.uint8), marks.positions(csv.quote.encode())
    if csv.escape != csv.quote:
        quotes = quotes[codes[quotes - 1] != ord(csv.escape)]
    feeds, backs = (found[np.searchsorted(quotes, found) % 2 == 0] for found in map(marks.positions, (b"\n", b"\r")))
    if len(quotes) % 2 or not np.array_equal(backs + 1, feeds if line_end == b"\r\n" else feeds[:0]):
        raise OddFile("a quote is not closed, or the line ends differ")
    ends: Positions = feeds
    return ends


def records(chunk: Chunk, csv: Csv) -> Lines:
    """Those that are not empty. As on Spark, the file's line end is a line feed within a field."""
    if not chunk.line_end:
        raise OddFile("a record has no usual end")
    expected = f"\r\n{csv.separator}{csv.quote}".encode()
    marks = Marks(chunk.data, expected)
    ends = _ends(marks, csv, chunk.line_end)
    if chunk.line_end != b"\n":
        marks = Marks(chunk.data.replace(chunk.line_end, b"\n"), expected)
        ends = _ends(marks, csv, b"\n")
    starts = np.concatenate([[0], ends[:-1] + 1])
    lines = Lines(marks, starts, ends).where(ends > starts)
    if chunk.begins_file and csv.header and len(lines):
        csv_lines.quotes_of(lines.where(slice(1)), csv, np.zeros(1, np.bool_))
    return lines
