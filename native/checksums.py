"""The `.crc` files that Hadoop keeps beside local files. Spark refuses bytes that do not match them."""

import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from stoker.native.failures import Rerun
from stoker.rewrite.fragments import Split

_MAGIC = b"crc\0"
_HEADER_BYTES = 8
_PIECES = 1024
_MOST_PIECE_BYTES = 1 << 16


def side_file(file: Split) -> Path | None:
    path = Path(file.path)
    side = path.with_name(f".{path.name}.crc")
    return side if file.is_local and len(side.name.encode()) < 256 and side.exists() else None


def _matches(data: memoryview, sums: np.ndarray, step: int) -> bool:
    """A CRC is affine, so the XOR of many pieces' CRCs follows from the CRC of the pieces' XOR."""
    whole, rest = divmod(len(data), step)
    if rest and zlib.crc32(data[whole * step :]) != sums[whole]:
        return False
    # Wide rows first, since NumPy's loop over short ones is slow.
    words = np.frombuffer(data, np.uint64, whole * step // 8)
    cut = len(words) // (8 * step) * 8 * step
    wide = np.bitwise_xor.reduce(words[:cut].reshape(-1, 8 * step))
    folded = np.bitwise_xor.reduce(np.concatenate([wide, words[cut:]]).reshape(-1, step // 8))
    expected = int(np.bitwise_xor.reduce(sums[:whole])) ^ (0 if whole % 2 else zlib.crc32(bytes(step)))
    return zlib.crc32(folded.tobytes()) == expected


def check(file: Split, side: Path, ranges: Iterable[tuple[int, int]]) -> None:
    """Raises `Rerun` unless the file's bytes from each start to its end match."""
    try:
        with side.open("rb") as sums, Path(file.path).open("rb") as source:
            header = sums.read(_HEADER_BYTES)
            step = int.from_bytes(header[len(_MAGIC) :], "big")
            if not header.startswith(_MAGIC) or not 0 < step <= _MOST_PIECE_BYTES or step % 8:
                raise Rerun("a file has a checksum file of an unusual form")
            buffer = memoryview(bytearray(_PIECES * step))
            for start, end in ranges:
                for first in range(start // step, -(-end // step), _PIECES):
                    wanted = min(_PIECES, -(-end // step) - first)
                    source.seek(first * step)
                    sums.seek(_HEADER_BYTES + 4 * first)
                    data, stored = buffer[: source.readinto(buffer[: wanted * step])], sums.read(4 * wanted)
                    if len(stored) < 4 * wanted or not _matches(data, np.frombuffer(stored, ">u4"), step):
                        raise Rerun("a file does not match its checksums")
    except OSError as error:
        raise Rerun(f"a file's checksums can't be read ({type(error).__name__})") from error
