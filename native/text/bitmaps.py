"""A bit for each byte of a chunk, from the lowest bit up, padded to whole 64-bit words."""

from typing import TypeAlias

import numpy as np
import numpy.typing as npt

Bitmap: TypeAlias = npt.NDArray[np.uint8]
Positions: TypeAlias = npt.NDArray[np.signedinteger]
# A block and its mask stay in a core's cache between the two passes.
_BLOCK_BYTES = 256 << 10


def _empty(size: int) -> Bitmap:
    return np.zeros(-(-size // 64) * 8, np.uint8)


def of_bytes(data: bytes, wanted: bytes) -> Bitmap:
    codes, bitmap = np.frombuffer(data, np.uint8), _empty(len(data))
    for value in (value for value in wanted if value in data):
        for start in range(0, len(data), _BLOCK_BYTES):
            bits = np.packbits(codes[start : start + _BLOCK_BYTES] == value, bitorder="little")
            bitmap[start // 8 :][: len(bits)] |= bits
    return bitmap


def of_positions(positions: Positions, size: int) -> Bitmap:
    mask = np.zeros(8 * len(_empty(size)), np.bool_)
    mask[positions] = True
    return np.packbits(mask, bitorder="little")


def positions_in(bitmap: Bitmap) -> Positions:
    """Empty words are passed over, if they are most."""
    words = bitmap.view(np.uint64)
    filled = np.flatnonzero(words != 0)
    if 2 * len(filled) > len(words):
        return np.flatnonzero(np.unpackbits(bitmap, bitorder="little").view(np.bool_))
    places = np.flatnonzero(np.unpackbits(words[filled].view(np.uint8), bitorder="little").view(np.bool_))
    found: Positions = 64 * filled[places >> 6] + (places & 63)
    return found
