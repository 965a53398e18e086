"""The `.crc` files that Hadoop keeps beside local files. Spark refuses bytes that do not match them."""

import functools
import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import numpy.typing as npt

from stoker.native.failures import BadFile
from stoker.rewrite.ir.fragments import Split

_MAGIC = b"crc\0"
_HEADER_BYTES = 8
_PIECES = 1024
_MOST_PIECE_BYTES = 1 << 16


def side_file(file: Split) -> Path | None:
    path = Path(file.path)
    side = path.with_name(f".{path.name}.crc")
    return side if file.is_local and len(side.name.encode()) < 256 and side.exists() else None


@functools.lru_cache(maxsize=4)
def _effects(step: int) -> npt.NDArray[np.uint32]:
    """What each bit of a piece's CRC adds to the CRC of a run of pieces. The last row is for the last piece."""
    zeros = bytes(step)
    of_zeros = zlib.crc32(zeros)
    rows = [[1 << bit for bit in reversed(range(32))]]
    while len(rows) < _PIECES:
        rows.append([zlib.crc32(zeros, effect) ^ of_zeros for effect in rows[-1]])
    return np.array(rows[::-1], np.uint32)


def _matches(data: memoryview, sums: bytes, step: int) -> bool:
    """The CRC of a run of pieces follows from theirs and their places. One call for all is three times as quick."""
    whole, rest = divmod(len(data), step)
    if rest and zlib.crc32(data[whole * step :]).to_bytes(4, "big") != sums[4 * whole :]:
        return False
    bits = np.unpackbits(np.frombuffer(sums, np.uint8, 4 * whole))
    expected = np.bitwise_xor.reduce(_effects(step)[_PIECES - whole :].ravel() * bits)
    return zlib.crc32(data[: whole * step]) == int(expected)


def check(file: Split, side: Path, ranges: Iterable[tuple[int, int]]) -> None:
    """Raises `BadFile` unless the file's bytes from each start to its end match."""
    try:
        with side.open("rb") as sums, Path(file.path).open("rb") as source:
            header = sums.read(_HEADER_BYTES)
            step = int.from_bytes(header[len(_MAGIC) :], "big")
            if not header.startswith(_MAGIC) or not 0 < step <= _MOST_PIECE_BYTES:
                raise BadFile("a file has a checksum file of an unusual form")
            buffer = memoryview(bytearray(_PIECES * step))
            for start, end in ranges:
                for first in range(start // step, -(-end // step), _PIECES):
                    wanted = min(_PIECES, -(-end // step) - first)
                    source.seek(first * step)
                    sums.seek(_HEADER_BYTES + 4 * first)
                    data, stored = buffer[: source.readinto(buffer[: wanted * step])], sums.read(4 * wanted)
                    if len(stored) < 4 * wanted or not _matches(data, stored, step):
                        raise BadFile("a file does not match its checksums")
    except OSError as error:
        raise BadFile(f"a file's checksums can't be read ({type(error).__name__})") from error
