"""Hands expressions to Spark's own code, which a task's JVM runs over columns that the worker sends it."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from stoker.planner.messages.calls import CallOrder, Hole
from stoker.planner.messages.plans import SparkExpression
from stoker.planner.spark_plan import parse_type
from stoker.planner.variants import ParsedVariants
from stoker.rewrite.ir.expressions import BY_SPARK, Call, Expr, Lambda, Literal, SparkCode
from stoker.rewrite.ir.functions import properties
from stoker.rewrite.ir.nodes import Unsupported
from stoker.rewrite.ir.types import BINARY

_CONSTANTS = ("Literal", "object", "LambdaFunction")
# What the bridge exports in place of an expression.
_STAND_INS = {"too deep": "an expression nested more than 200 deep", "runtime filter": "a run-time filter"}


def is_asked_needlessly(call: Call) -> bool:
    """Whether the engine might ask Spark's code for an argument in a row where Spark would skip it.

    Most functions stop at the first argument that is NULL, and some at the first element that decides.
    """
    if call.properties.same_rows:
        return False
    varying = [arg for arg in call.args if not isinstance(arg, Literal)]
    later = varying[:-1] if call.properties.divisor_first else varying[1:]
    return any(arg.uses_spark for arg in (*later, *(arg for arg in varying if isinstance(arg, Lambda))))


def _key_of(digest: bytes) -> int:
    return int.from_bytes(digest[:8]) >> 1


class SharedParts:
    """What occurs twice among an operator's expressions. Spark computes it first, and fails if that does.

    Such a part becomes an argument of a call, so that it is computed for every row here too.
    """

    def __init__(self, expressions: Sequence[SparkExpression] = ()) -> None:
        self._expressions = expressions
        self._values: dict[SparkExpression, Expr | None] = {}

    @cached_property
    def _parts(self) -> set[SparkExpression]:
        found: dict[bytes, list[SparkExpression]] = {}
        pending = list(self._expressions)
        while pending:
            part = pending.pop()
            if not part.children or part.kind in ("LambdaFunction", "TryEval"):
                continue
            found.setdefault(part.fingerprint, []).append(part)
            is_filtered = part.kind == "AggregateExpression" and len(part.children) > 1
            if len(found[part.fingerprint]) == 1 and not is_filtered:
                pending.extend(part.children[:1] if properties(part.kind).lazy == "branches" else part.children)
        twice = (part for uses in found.values() if len(uses) > 1 for part in uses)
        return {part for part in twice if any(leaf.kind == "AttributeReference" for leaf in part.walk())}

    def value(self, part: SparkExpression, translate: Callable[[SparkExpression], Expr]) -> Expr | None:
        if part in self._parts and part not in self._values:
            self._values[part] = None
            with suppress(Unsupported):
                self._values[part] = translate(part)
        return self._values.get(part)


class Orders:
    """What the bridge must prepare, for all that the regions of one plan may ask."""

    def __init__(self) -> None:
        self.by_key: dict[int, CallOrder] = {}
        self.variants = ParsedVariants()
        self._refused: set[SparkExpression] = set()

    def _order(self, root: SparkExpression, place_of: Callable[[SparkExpression], int | None]) -> int:
        """The key, which is the same for equal expressions of any columns."""
        holes: list[Hole] = []
        digest = hashlib.sha256()
        pending = [root]
        while pending:
            part = pending.pop()
            if (place := place_of(part)) is not None:
                holes.append(Hole(part.number, place))
                digest.update(repr((place, part.signature)).encode())
                continue
            if part.kind in _STAND_INS:
                raise Unsupported(_STAND_INS[part.kind])
            if part.objection:
                raise Unsupported(f"the function {part.title}, which {part.objection}")
            if part.kind in ("AttributeReference", "ScalarSubquery"):
                raise Unsupported("an expression that is not spelt like its grouping key")
            id_ = part.id if part.kind == "NamedLambdaVariable" else None
            own = (part.kind, part.shape, part.signature, part.fields, part.value, id_, len(part.children))
            digest.update(repr(own).encode())
            pending.extend(part.children)
        key = _key_of(digest.digest())
        self.by_key.setdefault(key, CallOrder(key, root.number, holes))
        return key

    def whole(self, root: SparkExpression, known: Callable[[SparkExpression], Expr | None], refused: bool) -> Call:
        """Spark's code computes all of it but the parts that are `known`, and so decides which of them it needs.

        Reports name the parts that the engine has `refused`.
        """
        if root.data_type is None or root.kind == "LambdaFunction":
            raise Unsupported(_STAND_INS.get(root.kind, f"the function {root.title or root.kind}"))
        type_ = parse_type(root.data_type)
        places: dict[Expr, int] = {}

        def place_of(part: SparkExpression) -> int | None:
            value = known(part)
            return None if value is None else places.setdefault(value, len(places))

        key = self._order(root, place_of)
        self._refused.update([root] * refused)
        titles = dict.fromkeys(part.title for part in root.walk() if part in self._refused)
        return Call(BY_SPARK, tuple(places), type_, spark=SparkCode(key, tuple(titles), tuple(range(len(places)))))

    def collation_key(self, source: SparkExpression, text: Expr) -> Call:
        """Bytes that have the equality and the order which its collation gives `text`, the value of `source`."""
        key = _key_of(hashlib.sha256(text.type.opaque.encode()).digest())
        self.by_key.setdefault(key, CallOrder(key, source.number, [Hole(source.number, 0)], collated=True))
        return Call(BY_SPARK, (text,), BINARY, spark=SparkCode(key, ("collation key",), (0,)))

    def for_odd_values(self, call: Call, source: SparkExpression, arguments: Sequence[SparkExpression]) -> Call:
        """The call, with Spark's code for the values that the engine leaves to it. It gets the arguments' values."""
        holes = tuple(index for index, argument in enumerate(arguments) if argument.kind not in _CONSTANTS)
        places = {arguments[index]: place for place, index in enumerate(holes)}
        return replace(call, spark=SparkCode(self._order(source, places.get), (source.title,), holes))
