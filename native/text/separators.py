"""Finds a chunk's separators by their numbers. They are kept as bits, since listing them all is slow."""

import numpy as np
import numpy.typing as npt

from stoker.native.text import bitmaps
from stoker.native.text.bitmaps import Bitmap, Positions

_U = np.uint64
_ONES = _U(0x0101010101010101)
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_COUNTS = _BITS.sum(axis=1).astype(np.int32)
# For each byte, the places of its first set bit, its second, and so on.
_PLACES = np.argsort(1 - _BITS, axis=1, kind="stable").ravel()
# Finding one separator costs about as much as listing this many.
_FINDING = 12


def _between(quotes: Positions, size: int) -> Bitmap:
    """The bits from each opening quote up to its closing one."""
    words = bitmaps.of_positions(quotes, size).view("<u8")
    for shift in (1, 2, 4, 8, 16, 32):
        words ^= words << _U(shift)
    open_after = np.bitwise_xor.accumulate(words >> _U(63))
    words[1:] ^= -open_after[:-1]
    return words.view(np.uint8)


def _running_counts(words: npt.NDArray[np.uint64]) -> npt.NDArray[np.uint64]:
    """Each byte gets the number of set bits in it and in the lower bytes of its word."""
    pairs = words - (words >> _U(1) & _U(0x55) * _ONES)
    nibbles = (pairs & _U(0x33) * _ONES) + (pairs >> _U(2) & _U(0x33) * _ONES)
    counts: npt.NDArray[np.uint64] = (nibbles + (nibbles >> _U(4)) & _U(0x0F) * _ONES) * _ONES
    return counts


class Separators:
    """Those outside the pairs of `quotes`, numbered from 0. About `wanted` of them will be asked for."""

    def __init__(self, bitmap: Bitmap, quotes: Positions, wanted: int) -> None:
        self._bits = bitmap
        if len(quotes):
            self._bits &= ~_between(quotes, 8 * len(bitmap))
        self._running = _running_counts(self._bits.view("<u8"))
        self._before_byte = (self._running << _U(8)).astype("<u8", copy=False).view(np.uint8)
        self._before_word = np.zeros(len(self._running) + 1, np.int64)
        np.cumsum((self._running >> _U(56)).view(np.int64), out=self._before_word[1:])
        self._count = int(self._before_word[-1])
        self._lists = wanted * _FINDING > self._count

    def before(self, positions: Positions) -> Positions:
        """How many stand before each position."""
        byte = positions >> 3
        in_byte = _COUNTS[self._bits[byte] & (1 << (positions & 7)) - 1]
        counts: Positions = self._before_word[byte >> 3] + self._before_byte[byte] + in_byte
        return counts

    def positions(self, numbers: Positions) -> Positions:
        """A number that no separator has gives any position."""
        if not self._count:
            return np.zeros_like(numbers)
        if self._lists:
            return bitmaps.positions_in(self._bits).take(numbers, mode="clip")
        numbers = np.clip(numbers, 0, self._count - 1)
        word = np.searchsorted(self._before_word, numbers, "right") - 1
        rest = numbers - self._before_word[word]
        # A byte keeps its top bit if its running count is at most `rest`. Those bytes are passed.
        passed = ((rest.astype(np.uint64) + _U(0x80)) * _ONES - self._running[word]) >> _U(7) & _ONES
        byte = 8 * word + (passed * _ONES >> _U(56)).view(np.int64)
        found: Positions = 8 * byte + _PLACES[8 * self._bits[byte].astype(np.intp) + rest - self._before_byte[byte]]
        return found
