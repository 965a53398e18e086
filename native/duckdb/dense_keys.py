"""Has DuckDB aggregate in arrays, with no hash table, where many rows share the integers of a modest range.

By itself it does so for ranges of up to 12 bits. The bound holds for a whole query, and each thread fills its own
array, which can't spill.
"""

from stoker.native.engine import Bindings
from stoker.rewrite.analysis.estimates import distinct_values, estimate
from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import AggregateCall

_USUAL_BITS, _MOST_BITS = 12, 22
_MOST_AGGREGATES = 3
_LEAST_ROWS_PER_PLACE = 2
_MEMORY_PER_ARRAY_BYTE = 4
_STATE_BYTES = {"Count": 8, "Sum": 24, "Min": 24, "Max": 24}


def _is_small(call: AggregateCall) -> bool:
    return call.function.name in _STATE_BYTES and call.type.is_numeric and not call.distinct


def _reads_whole_files(plan: p.Plan, bindings: Bindings) -> bool:
    """DuckDB knows a key's bounds only in a table of one file. And the estimates are for whole tables."""
    leaves = (node for node in p.walk(plan) if not node.children)
    files = (bindings.files[leaf.source] if isinstance(leaf, p.Scan) else () for leaf in leaves)
    return all(len(own) == 1 and own[0].is_whole for own in files)


def _wanted_bits(plan: p.Aggregate, threads: int) -> int:
    """Each key takes a power of two of places, one of them for NULL."""
    counts = [distinct_values(plan.child, key) for key in plan.keys]
    bits = sum(int(min(count + 1, 1 << _MOST_BITS)).bit_length() for count in counts)
    pays = bits <= _MOST_BITS and estimate(plan.child).rows >= _LEAST_ROWS_PER_PLACE * threads << bits
    return bits if pays else 0


def array_bits(plan: p.Plan, bindings: Bindings, threads: int, memory: int) -> int:
    """The value for `perfect_ht_threshold`, in a query that has this share of the engine's memory."""
    grouped = [node for node in p.walk(plan) if isinstance(node, p.Aggregate) and node.keys]
    calls = [call for node in grouped for call in node.calls]
    if len(grouped) > _MOST_AGGREGATES or not all(map(_is_small, calls)):
        return _USUAL_BITS
    bits = max((_wanted_bits(node, threads) for node in grouped), default=0)
    size = (len(grouped) + sum(_STATE_BYTES[call.function.name] for call in calls)) * (threads + 1) << bits
    fits = size * _MEMORY_PER_ARRAY_BYTE <= memory
    return bits if bits > _USUAL_BITS and fits and _reads_whole_files(plan, bindings) else _USUAL_BITS
