"""Spark's fields, against those that Stoker understands. A view or a vendor's build can set others."""

from collections.abc import Mapping
from typing import Any

from stoker.native.duckdb import functions  # noqa: F401  (importing `functions` fills the registry)
from stoker.native.duckdb.registry import ANY, ARITHMETIC, FIELDS, Accepted
from stoker.planner.messages.plans import SparkExpression
from stoker.planner.spark_plan import SparkNode, find, parse_value
from stoker.rewrite.ir.expressions import Options, Value
from stoker.rewrite.ir.nodes import Unsupported

_CALL_OF_A_METHOD: Mapping[str, Accepted] = {
    **dict.fromkeys(("staticObject", "functionName", "inputTypes", "methodInputTypes", "returnNullable"), ANY),
    "isDeterministic": True,
    "propagateNull": True,
}
# The classes that the planner takes apart itself. A function's fields are declared with its lowering.
_STRUCTURES: Mapping[str, Mapping[str, Accepted]] = {
    "AggregateExpression": {"mode": "Complete", "isDistinct": ANY},
    "Alias": dict.fromkeys(
        ("child", "name", "exprId", "qualifier", "explicitMetadata", "nonInheritableMetadataKeys"), ANY
    ),
    "Average": ARITHMETIC,
    "InSet": FIELDS["In"],
    "LambdaFunction": {"hidden": ANY},
    "PivotFirst": {"pivotColumnValues": ANY},
    "SortOrder": {
        "direction": frozenset({"Ascending", "Descending"}),
        "nullOrdering": frozenset({"NullsFirst", "NullsLast"}),
    },
    "SpecifiedWindowFrame": {"frameType": frozenset({"RowFrame", "RangeFrame"})},
}
_JOIN = "leftKeys rightKeys joinType buildSide condition left right isSkewJoin isNullAwareAntiJoin"
_AGGREGATE = (
    "requiredChildDistributionExpressions isStreaming numShufflePartitions groupingExpressions aggregateExpressions"
    " aggregateAttributes initialInputBufferOffset resultExpressions"
)
# By the end of an operator's class name: its fields besides `child`. Many only say how Spark would do the work.
_OPERATORS = {
    "FileSourceScanExec": (
        "relation output requiredSchema partitionFilters optionalBucketSet optionalNumCoalescedBuckets dataFilters"
        " tableIdentifier disableBucketedScan markedForSingleTaskExecution"
    ),
    "BatchScanExec": "output scan runtimeFilters ordering table spjParams keyGroupedPartitioning",
    "LocalTableScanExec": "output rows useSingleTask",
    "RangeExec": "range",
    "RDDScanExec": "output rdd name outputPartitioning outputOrdering stream",
    "FilterExec": "condition",
    "TakeOrderedAndProjectExec": "limit offset sortOrder projectList",
    "ProjectExec": "projectList",
    "ExpandExec": "projections output useSingleTask",
    "GenerateExec": "generator requiredChildOutput outer generatorOutput",
    "SortExec": "sortOrder global testSpillFrequency",
    "WindowGroupLimitExec": "partitionSpec orderSpec rankLikeFunction limit mode",
    "LimitExec": "limit offset",
    "MergeRowsExec": (
        "isSourceRowPresent isTargetRowPresent matchedInstructions notMatchedInstructions"
        " notMatchedBySourceInstructions checkCardinality output"
    ),
    "UnionExec": "children",
    "AggregateExec": _AGGREGATE,
    "JoinExec": _JOIN,
    "CartesianProductExec": _JOIN,
    "EvalPythonExec": "udfs resultAttrs evalType",
    "ShuffleExchangeExec": "outputPartitioning shuffleOrigin advisoryPartitionSize pipelined",
    "CoalesceExec": "numPartitions",
    "AttachDistributedSequenceExec": "sequenceAttr cache",
    "WindowExec": "windowExpression partitionSpec orderSpec",
}
_WRAPPERS = frozenset({"AggregateExpression", "SpecifiedWindowFrame", "WindowExpression", "WindowSpecDefinition"})
# Where Spark keeps an aggregate's state.
_BUFFER_PLACES = ("inputAggBufferOffset", "mutableAggBufferOffset")


def _set(fields: dict[str, Any] | None) -> dict[str, Any]:
    """A field that is None or empty is not set. Those of an evaluation context count as the call's own."""
    own = dict(fields or {})
    own |= own.pop("evalContext", {})
    return {name: value for name, value in own.items() if value not in (None, []) and name not in _BUFFER_PLACES}


def _plain(value: Any) -> Value:
    if isinstance(value, dict) and "opaque" not in value:
        return tuple((name, _plain(part)) for name, part in value.items())
    return tuple(map(_plain, value)) if isinstance(value, list) else parse_value(value)


def _check(owner: str, fields: dict[str, Any], understood: Mapping[str, Accepted]) -> None:
    for name, value in fields.items():
        if name not in understood:
            raise Unsupported(f"{owner} with the field {name}")
        accepted = understood[name]
        if accepted is not ANY and _plain(value) not in (accepted if isinstance(accepted, frozenset) else {accepted}):
            raise Unsupported(f"{owner} with this value of its field {name}")


def options(function: str, source: SparkExpression, holder: SparkExpression) -> Options:
    """The fields of `holder`, which is the expression itself, or the object whose method it calls."""
    if function not in FIELDS and function not in _STRUCTURES:
        return ()  # The engine refuses it by name.
    if holder is not source:
        _check(function, _set(source.fields), _CALL_OF_A_METHOD)
    given = _set(holder.fields)
    _check(function, given, FIELDS[function] if function in FIELDS else _STRUCTURES[function])
    return tuple((name, _plain(value)) for name, value in sorted(given.items()))


def check(source: SparkExpression) -> None:
    """For an expression that does not become a call."""
    _check(source.kind, _set(source.fields), _STRUCTURES.get(source.kind, {}))


def check_wrappers(source: SparkExpression) -> None:
    """For what Spark puts around an aggregate or a window function."""
    if source.kind in _WRAPPERS:
        check(source)
        for child in source.children:
            check_wrappers(child)


def check_operator(node: SparkNode) -> None:
    known = next((names for ending, names in _OPERATORS.items() if node.kind.endswith(ending)), "")
    _check(node.name, dict.fromkeys(node.data.set_fields, True), dict.fromkeys(("child", *known.split()), ANY))
    for generator in find(node.fields.generator, "Explode", "PosExplode", "Inline", "ReplicateRows", "Stack"):
        check(generator)
