"""Values from their plainest spellings. Any other text gives NULL here, and its line then goes to Spark."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stoker.native.arrow_types import arrow_type
from stoker.native.io.text.lines import Flags, flags
from stoker.native.io.text.times import parse_times
from stoker.rewrite.ir.formats import Times
from stoker.rewrite.ir.types import INTEGRAL_BITS, Type


def null_unless(keep: pa.Array | Flags, values: pa.Array) -> pa.Array:
    return pc.if_else(keep, values, pa.scalar(None, values.type))


def _matching(texts: pa.Array, pattern: str) -> pa.Array:
    return null_unless(pc.match_substring_regex(texts, rf"\A(?:{pattern})\z"), texts)


def _integers(texts: pa.Array, type_: Type) -> pa.Array:
    digits = np.frombuffer(texts.buffers()[2] or b"", np.uint8)
    if digits.max(initial=0) <= ord("9"):  # Arrow would read hexadecimal too.
        try:
            return texts.cast(arrow_type(type_))
        except pa.ArrowInvalid:
            pass
    wide = _matching(texts, "-?[0-9]{1,18}").cast(pa.int64())
    largest = (1 << INTEGRAL_BITS[type_.kind] - 1) - 1
    return null_unless(pc.less_equal(pc.abs(wide), largest), wide).cast(arrow_type(type_))


def _floats(texts: pa.Array, type_: Type) -> pa.Array:
    try:
        numbers = texts.cast(arrow_type(type_))
    except pa.ArrowInvalid:
        numbers = _matching(texts, r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?").cast(arrow_type(type_))
    return null_unless(pc.is_finite(numbers), numbers)


def _decimals(texts: pa.Array, type_: Type) -> pa.Array:
    whole = f"[0-9]{{1,{type_.precision - type_.scale}}}" if type_.precision > type_.scale else "0"
    fraction = rf"(?:\.[0-9]{{1,{type_.scale}}})?" if type_.scale else ""
    return _matching(texts, f"-?{whole}{fraction}").cast(arrow_type(type_))


def parse_values(texts: pa.Array, type_: Type, times: Times, odd: Flags) -> pa.Array:
    """Sets `odd` for each text that is not plain. Numbers may have been read already."""
    if type_.kind == "string" or pa.types.is_integer(texts.type):
        return texts
    if type_.is_integral:
        values = _integers(texts, type_)
    elif type_.is_floating:
        values = _floats(texts, type_)
    elif type_.is_decimal:
        values = _decimals(texts, type_)
    elif type_.kind == "boolean":
        values = pc.index_in(pc.ascii_lower(texts), pa.array(["false", "true"])).cast(pa.bool_())
    else:
        values = parse_times(texts, type_, times)
    if values.null_count > texts.null_count:
        odd |= flags(pc.and_(values.is_null(), texts.is_valid()))
    return values
