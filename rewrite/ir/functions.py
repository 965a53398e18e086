"""What rules, planners and engines may assume of each function, by the name of its call."""

from dataclasses import dataclass, replace
from typing import Literal as OneOf


@dataclass(frozen=True)
class Properties:
    """The defaults hold for a function that is not listed: it may fail, it may make a value of NULL, no partial
    results of it are merged, and on floats it may round otherwise when its rows come in another order.
    """

    # Spark has a value for all inputs.
    total: bool = False
    # The result is NULL if any argument is, or if the first is.
    null_if: OneOf["any", "first"] | None = None
    # One of =, <, <=, > and >=, by which an engine can join.
    compares: bool = False
    # What it does with values whose type it need not know. They are "moved" (or tested for NULL, or not used),
    # "compared", "keyed" (moved, but the keys of maps are compared) or "picked" (moved, by comparing the second
    # argument). With "intervals" it computes on day-time and year-month ones, with "calendars" on calendar ones too.
    values: OneOf["moved", "compared", "keyed", "picked", "intervals", "calendars"] | None = None

    # Spark computes the arguments after the first only as far as it needs them. What several expressions share it
    # computes ahead for all rows, if that is among such "operands", but not if it is in such "branches".
    lazy: OneOf["operands", "branches"] | None = None
    # The engine computes each argument for just the rows for which Spark does.
    same_rows: bool = False
    # Spark computes the last argument first.
    divisor_first: bool = False
    # Spark computes this aggregate's first argument only for the rows that it may pick.
    spares_rows: bool = False

    # The result depends on the order in which the rows of a group or a frame arrive.
    follows_row_order: bool = False
    # The result is the first argument's value in one of the rows.
    picks_a_row: bool = False
    # What a window function counts, whatever its frame: single rows, or groups of rows that tie.
    counts: OneOf["rows", "peers"] | None = None
    # The result never falls along a partition, and later rows have no effect on it.
    is_rank: bool = False
    # The order of the elements of the first argument has no effect.
    ignores_element_order: bool = False
    # On floats, the result is not rounded in a way that depends on the order of the rows.
    exact_on_floats: bool = False

    # How partial results are merged: by the function itself, by adding up counts, from moments, as a union of
    # sketches, or by the function itself beside the `extreme` of its key.
    merge: OneOf["itself", "count", "moments", "sketch", "extreme"] | None = None
    extreme: str | None = None

    # The result is as wide as the widest argument, as all of them together, as the first one repeated as often as the
    # second says, as wide as the second says, or as the data decides.
    width: OneOf["widest", "joined", "repeated", "padded", "unbounded"] = "widest"
    # The share of rows that a predicate is guessed to keep.
    keeps: float = 0.6
    # Nanoseconds for a row that the engine is faster than Spark. docs/performance.md says where they come from.
    saves: int = 5


_DEFAULT = Properties()
_TOTAL = Properties(total=True)
_STRICT = Properties(null_if="any")
_TOTAL_AND_STRICT = Properties(total=True, null_if="any")
_COMPARISON = replace(_TOTAL_AND_STRICT, compares=True, values="compared")
_MOVE = Properties(values="moved")
_PICK = replace(_MOVE, follows_row_order=True, picks_a_row=True, exact_on_floats=True)

_ROWS: dict[str, Properties] = {
    # Comparisons and logic
    "EqualTo": replace(_COMPARISON, keeps=0.05),
    "LessThan LessThanOrEqual GreaterThan GreaterThanOrEqual": replace(_COMPARISON, keeps=0.4),
    "EqualNullSafe": Properties(total=True, values="compared", keeps=0.05),
    "In": Properties(total=True, null_if="first", values="compared", lazy="operands"),
    "Not": _TOTAL_AND_STRICT,
    "IsNull": replace(_MOVE, total=True, keeps=0.1),
    "IsNotNull": replace(_MOVE, total=True, keeps=1.0),
    "IsNaN IsNaNOrNegativeZero AtLeastNNonNulls": _TOTAL,
    "Unsorted": Properties(keeps=1.0),
    "MatchedTwice": Properties(keeps=0.0),
    "Greatest Least": Properties(total=True, values="compared"),
    "Place": Properties(values="compared"),
    "AssertNotNull SingleRow Let": _MOVE,
    # Conditionals
    "And Or": Properties(total=True, lazy="operands", same_rows=True),
    "If CaseWhen Coalesce": replace(_MOVE, total=True, lazy="branches", same_rows=True),
    "NaNvl": Properties(total=True, lazy="branches"),
    "Elt": Properties(lazy="operands"),
    # Numbers. Whether arithmetic or a cast can fail depends on its types and its mode.
    "Add Subtract Multiply": _STRICT,
    "Cast": replace(_STRICT, values="intervals"),
    "UnaryMinus UnaryPositive Abs": Properties(values="intervals"),
    "Divide": replace(_STRICT, divisor_first=True),
    "IntegralDivide Remainder Pmod": Properties(divisor_first=True),
    "UnscaledValue": _TOTAL_AND_STRICT,
    "NormalizeNaNAndZero BitwiseNot": _TOTAL,
    "BitwiseAnd BitwiseOr BitwiseXor": _TOTAL_AND_STRICT,
    "ShiftLeft ShiftRight ShiftRightUnsigned": _STRICT,
    # Text
    "Like StartsWith EndsWith Contains": replace(_TOTAL_AND_STRICT, keeps=0.1),
    "RLike": Properties(total=True, keeps=0.1),
    "LikeAll LikeAny NotLikeAll NotLikeAny Length StringTrim StringTrimLeft StringTrimRight": _TOTAL,
    "Substring": _TOTAL_AND_STRICT,
    "Concat ConcatWs": Properties(total=True, width="joined"),
    "FormatString": Properties(width="joined"),
    "StringRepeat": Properties(width="repeated"),
    "StringLPad StringRPad": Properties(width="padded"),
    "CharVarcharCodegenUtils.readSidePadding": Properties(width="padded"),
    "StringSpace": Properties(width="unbounded"),
    # Hashes and documents
    "Murmur3Hash XxHash64": Properties(saves=-30),
    "Crc32": Properties(saves=-150),
    "JsonToStructs": Properties(saves=1000),
    "GetJsonObject JsonTuple": Properties(saves=300),
    "StructsToJson StructsToJsonEvaluator.evaluate": Properties(saves=200, width="joined"),
    "CsvLine JsonLine": Properties(saves=1000, width="joined"),
    "VariantExpressionEvalUtils.parseJson VariantFields": _MOVE,
    "VariantGet": replace(_MOVE, saves=200),
    # Dates
    "Year Quarter Month DayOfMonth DayOfWeek": _TOTAL,
    "DateAdd DateSub DateDiff AddMonths": _STRICT,
    "DateAddYMInterval TimestampAddYMInterval SubtractDates SubtractTimestamps": Properties(values="intervals"),
    "MakeDTInterval MakeYMInterval MultiplyDTInterval MultiplyYMInterval": Properties(values="intervals"),
    "ExtractANSIIntervalDays ExtractANSIIntervalHours ExtractANSIIntervalMinutes": Properties(values="intervals"),
    "TimestampAddInterval TimeAdd DateAddInterval": Properties(values="calendars"),
    # Arrays, maps and structs
    "CreateArray CreateNamedStruct": replace(_MOVE, total=True, same_rows=True, width="joined"),
    "CreateMap": Properties(values="keyed", width="joined"),
    "MapFromArrays": Properties(values="keyed"),
    "MapConcat": Properties(width="joined"),
    "GetArrayItem": replace(_STRICT, values="moved"),
    "ElementAt GetMapValue": replace(_STRICT, values="keyed"),
    "GetStructField GetArrayStructFields": replace(_MOVE, total=True),
    "MapEntries MapKeys MapValues Slice Flatten ArrayTransform ArrayFilter": _MOVE,
    "Size": replace(_MOVE, total=True, ignores_element_order=True),
    "SortArray ArraySort ArrayContains ArrayMin ArrayMax": Properties(ignores_element_order=True),
    "ArrayRepeat": Properties(width="repeated"),
    "Sequence": Properties(values="calendars", width="unbounded"),
    # Code that is not the engine's
    "BySpark": _MOVE,
    "UserFunction": Properties(same_rows=True),
    # Aggregates
    "Count": replace(_MOVE, total=True, merge="count"),
    "Sum BitAndAgg BitOrAgg BitXorAgg": Properties(merge="itself"),
    "Min Max": Properties(total=True, values="compared", exact_on_floats=True, merge="itself"),
    "First": replace(_PICK, total=True, spares_rows=True, merge="itself"),
    "Last": replace(_PICK, total=True, merge="itself"),
    "MinBy": replace(_PICK, values="picked", spares_rows=True, merge="extreme", extreme="Min"),
    "MaxBy": replace(_PICK, values="picked", spares_rows=True, merge="extreme", extreme="Max"),
    "VariancePop VarianceSamp StddevPop StddevSamp": Properties(merge="moments"),
    "HyperLogLogPlusPlus SketchUnion": Properties(merge="sketch"),
    "Percentile": Properties(exact_on_floats=True),
    "CollectList": replace(_MOVE, follows_row_order=True, exact_on_floats=True, width="unbounded"),
    "CollectRows": replace(_MOVE, total=True, exact_on_floats=True, width="unbounded"),
    "CollectSet": Properties(exact_on_floats=True, width="unbounded"),
    "ListAgg": Properties(follows_row_order=True, width="unbounded"),
    # Window functions
    "RowNumber": Properties(total=True, counts="rows", is_rank=True),
    "Rank DenseRank": replace(_MOVE, total=True, counts="peers", is_rank=True),
    "PercentRank": replace(_MOVE, counts="peers"),
    "CumeDist": Properties(counts="peers"),
    "Lag Lead": replace(_MOVE, total=True, counts="rows"),
    "NTile": Properties(counts="rows"),
    "NthValue": replace(_MOVE, follows_row_order=True, counts="rows"),
}
LISTED = [(name, own) for names, own in _ROWS.items() for name in names.split()]
_BY_NAME = dict(LISTED)


def properties(name: str) -> Properties:
    return _BY_NAME.get(name, _DEFAULT)
