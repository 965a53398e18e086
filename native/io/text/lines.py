"""A file as chunks of whole lines. A line ends at a carriage return or a line feed, and an empty one is no line."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, TypeAlias

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from stoker.native.failures import BadFile
from stoker.native.io.sources import Sources
from stoker.native.io.text.bitmaps import Marks, Positions
from stoker.rewrite.ir.fragments import Split

Flags: TypeAlias = npt.NDArray[np.bool_]

# By a file's suffix, as in Hadoop.
CODECS = {".gz": "gzip", ".bz2": "bz2"}
OTHER_CODECS = (".deflate", ".gzip", ".lz4", ".snappy", ".zst", ".zstd", ".lzo", ".lzo_deflate")
_SAMPLE_BYTES = 64 << 10
MOST_LINE_BYTES = 16 << 20
# A file is not cut before this, so that its header is in its first split.
FIRST_CUT = 4 << 10
_BREAKS = b"\r\n"
_BREAK = re.compile(b"[%s]" % _BREAKS)
_GZIP_MAGIC = b"\x1f\x8b"
BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_TWO_MARKS = "a text file begins with two byte-order marks"


class Chunk(NamedTuple):
    """Whole lines or records. Only records go by the file's one `line_end`, which is empty if that is unclear."""

    data: bytes
    begins_file: bool
    line_end: bytes = b"\n"


def _line_start(file: pa.NativeFile, size: int, offset: int) -> int:
    """The start of the first line from the offset on."""
    if offset >= size or offset < FIRST_CUT:
        return size if offset >= size else 0
    file.seek(offset - 1)
    while data := file.read(16 << 10):
        if found := _BREAK.search(data):
            return int(file.tell()) - len(data) + found.end()
    return size


def first_number(split: Split) -> int:
    """For a numbered scan. A split has fewer rows than bytes, so its numbers stay below those of the next."""
    return split.first_number(max(0, split.start - 1)) + (0 if split.start < FIRST_CUT else split.start)


def _codec(split: Split) -> str | None:
    return next((codec for suffix, codec in CODECS.items() if split.path.endswith(suffix)), None)


def mean_length(split: Split, sources: Sources) -> float:
    """Of the file's first lines. Whatever is wrong with the file is left for its scan to find."""
    try:
        with sources.open(split) as file:
            data = (pa.CompressedInputStream(file, codec) if (codec := _codec(split)) else file).read(_SAMPLE_BYTES)
    except (OSError, pa.ArrowException):
        return 0
    return len(data) / max(1, *map(int, map(data.count, _BREAKS)))


def whole_pieces(file: pa.NativeFile, split: Split, size: int) -> Iterator[tuple[bool, bytes]]:
    """For a file that can't be cut, whose first split takes all of it: its bytes, and whether they begin it."""
    if split.path.endswith(OTHER_CODECS):
        raise BadFile("a text file has a compression that only Spark reads")
    codec = _codec(split)
    if codec == "gzip" and file.read(len(_GZIP_MAGIC)) != _GZIP_MAGIC:  # Arrow would take zlib's format too.
        raise BadFile("a file is not in the gzip format")
    file.seek(0)
    stream, first = pa.CompressedInputStream(file, codec) if codec else file, True
    while not split.start and (data := stream.read(size)):
        if first and data.startswith(2 * BYTE_ORDER_MARK):
            raise BadFile(_TWO_MARKS)
        yield first, data
        first = False


def _pieces(file: pa.NativeFile, split: Split, size: int) -> Iterator[tuple[bool, bytes]]:
    """The split's bytes, and whether they begin the file."""
    if split.path.endswith((*CODECS, *OTHER_CODECS)):
        yield from whole_pieces(file, split, size)
        return
    start, end = (_line_start(file, split.size, offset) for offset in (split.start, split.end))
    offset = start
    while offset < end:  # A local piece ends with a line, which saves joining it to the last one's rest.
        stop = _line_start(file, end, offset + size) if split.is_local else offset + size
        stop = min(stop, end, offset + MOST_LINE_BYTES)
        file.seek(offset)
        yield not offset, file.read(stop - offset)
        offset = stop


def chunks(file: pa.NativeFile, split: Split, size: int) -> Iterator[Chunk]:
    """The lines that start in the split. Each chunk ends in a line break."""
    rest, begins = b"", False
    for first, data in _pieces(file, split, size):
        begins |= first
        data = data.removeprefix(BYTE_ORDER_MARK) if first else data
        if first and data.startswith(BYTE_ORDER_MARK):
            raise BadFile(_TWO_MARKS)
        if cut := data.rfind(b"\n") + 1 or data.rfind(b"\r") + 1:
            yield Chunk(b"".join((rest, memoryview(data)[:cut])) if rest or cut < len(data) else data, begins)
            rest, begins = b"", False
        rest += data[cut:]
        if len(rest) > MOST_LINE_BYTES:
            raise BadFile(f"a text file has a line of over {MOST_LINE_BYTES >> 20} MiB")
    if rest:
        yield Chunk(rest + b"\n", begins)


def flags(mask: pa.Array) -> Flags:
    """NULL counts as false."""
    result: Flags = mask.fill_null(False).to_numpy(zero_copy_only=False)
    return result


@dataclass(frozen=True)
class Lines:
    """Some of a chunk's lines, each from its start up to its line break."""

    marks: Marks
    starts: Positions
    ends: Positions

    @classmethod
    def of(cls, data: bytes, expected: bytes = b"") -> Self:
        """`expected` are the bytes that will be looked for."""
        marks = Marks(data, _BREAKS + expected)
        ends = marks.positions(_BREAKS)
        starts = np.concatenate([[0], ends[:-1] + 1])
        return cls(marks, starts, ends).where(ends > starts)

    @property
    def data(self) -> bytes:
        return self.marks.data

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def codes(self) -> npt.NDArray[np.uint8]:
        return np.frombuffer(self.data, np.uint8)

    def where(self, chosen: Flags | Positions | slice) -> Self:
        return replace(self, starts=self.starts[chosen], ends=self.ends[chosen])

    def parts(self, most: int) -> Iterator[Self]:
        """Runs of at most this many lines, each with only its own bytes."""
        if 0 < len(self) <= most:
            yield self
            return
        for first in range(0, len(self), most):
            starts, ends = self.starts[first : first + most], self.ends[first : first + most]
            yield type(self)(Marks(self.data[starts[0] : ends[-1] + 1]), starts - starts[0], ends - starts[0])

    def find(self, character: str) -> tuple[Positions, Positions]:
        """Where the character stands in these lines, and in which line."""
        return self.holding(self.marks.positions(character.encode()))

    def holding(self, found: Positions) -> tuple[Positions, Positions]:
        """Those of the positions that are in these lines, and the line of each."""
        line = np.searchsorted(self.starts, found, "right") - 1
        inside = (line >= 0) & (found < self.ends[line])
        return found[inside], line[inside]

    def spans(self, starts: Positions, ends: Positions, nulls: Flags | None = None) -> pa.Array:
        """These parts of the chunk, as strings that are not checked for UTF-8."""
        offsets = np.zeros(2 * len(starts) + 1, np.int32)
        offsets[:-1:2], offsets[1::2] = starts, ends
        offsets[-1] = max(offsets[0], offsets[-2:][0])  # Arrow refuses a last offset before the first.
        both = pa.Array.from_buffers(pa.string(), 2 * len(starts), [None, *map(pa.py_buffer, (offsets, self.data))])
        evens = pa.array(np.arange(0, len(both), 2, dtype=np.int32), mask=nulls)
        return pc.take(both, evens, boundscheck=False)

    def texts(self) -> pa.Array:
        return self.spans(self.starts, self.ends)

    def in_place(self) -> pa.Array:
        """The bytes from each line's start to the next one's, with no copy."""
        offsets = np.append(self.starts, self.ends[-1:]).astype(np.int32)
        return pa.Array.from_buffers(pa.binary(), len(self), [None, *map(pa.py_buffer, (offsets, self.data))])

    def match(self, pattern: str) -> Flags:
        """The pattern is for bytes."""
        return flags(pc.match_substring_regex(self.texts().view(pa.binary()), pattern))

    def joined(self, end: str = "\n") -> pa.Buffer:
        """Each line with that character after it."""
        texts = self.spans(self.starts, self.ends + 1)
        _, offsets, data = texts.buffers()
        ends = np.frombuffer(offsets, np.int32, len(self) + 1)
        codes = np.frombuffer(data, np.uint8, ends[-1]).copy()
        codes[ends[1:] - 1] = ord(end)
        return pa.py_buffer(codes)

    def badly_encoded(self) -> Flags:
        """The lines with a NUL byte, and if the chunk is not UTF-8, all that are not ASCII."""
        odd = np.zeros(len(self), np.bool_)
        if self.marks.is_plain:
            return odd
        if b"\0" in self.data:
            odd[self.find("\0")[1]] = True
        try:
            bounds = pa.py_buffer(np.array([0, len(self.data)], np.int32))
            pa.Array.from_buffers(pa.string(), 1, [None, bounds, pa.py_buffer(self.data)]).validate(full=True)
        except pa.ArrowInvalid:
            odd |= self.match(r"[\x80-\xff]")
        return odd
