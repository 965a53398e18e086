"""Finds a chunk's separators by their numbers. They are kept as bits, since listing them all is slow."""

from functools import cached_property

import numpy as np
import numpy.typing as npt

from stoker.native.text.lines import Flags, Positions

_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_COUNTS = _BITS.sum(axis=1).astype(np.int32)
# For each byte, the places of its first set bit, its second, and so on.
_PLACES = np.argsort(1 - _BITS, axis=1, kind="stable").ravel()
# Finding one separator costs about as much as listing this many.
_FINDING = 12


def _packed(mask: Flags) -> npt.NDArray[np.uint8]:
    """Padded to whole words."""
    bits = np.packbits(mask, bitorder="little")
    return np.concatenate([bits, np.zeros(-len(bits) % 8, np.uint8)])


def _between(quotes: Positions, size: int) -> npt.NDArray[np.uint8]:
    """The bits from each opening quote up to its closing one."""
    mask = np.zeros(size, np.bool_)
    mask[quotes] = True
    words = _packed(mask).view("<u8")
    for shift in (1, 2, 4, 8, 16, 32):
        words ^= words << np.uint64(shift)
    open_after = np.bitwise_xor.accumulate(words >> np.uint64(63))
    words[1:] ^= -open_after[:-1]
    return words.view(np.uint8)


class Separators:
    """Those outside the pairs of `quotes`, numbered from 0. About `wanted` of them will be asked for."""

    def __init__(self, mask: Flags, quotes: Positions, wanted: int) -> None:
        self._bits = _packed(mask)
        if len(quotes):
            self._bits &= ~_between(quotes, len(mask))
        self._before = np.zeros(len(self._bits) + 1, np.int32)
        np.cumsum(_COUNTS.take(self._bits), out=self._before[1:])
        self._lists = wanted * _FINDING > self._before[-1]

    def before(self, positions: Positions) -> Positions:
        """How many stand before each position."""
        byte = positions >> 3
        counts: Positions = self._before[byte] + _COUNTS[self._bits[byte] & ((1 << (positions & 7)) - 1)]
        return counts

    @cached_property
    def _all(self) -> Positions:
        return np.flatnonzero(np.unpackbits(self._bits, bitorder="little").view(np.bool_)).astype(np.int32)

    def positions(self, numbers: Positions) -> Positions:
        """A number that no separator has gives any position."""
        if not self._before[-1]:
            return np.zeros_like(numbers)
        if self._lists:
            return self._all.take(numbers, mode="clip")
        numbers = np.clip(numbers, 0, self._before[-1] - 1).astype(np.int32)
        byte = np.searchsorted(self._before, numbers, "right") - 1
        found: Positions = 8 * byte + _PLACES[8 * self._bits[byte].astype(np.intp) + numbers - self._before[byte]]
        return found
