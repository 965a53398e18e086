"""Spark's operator for the clauses of a `MERGE`: each joined row follows the first instruction that it meets."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stoker.planner import counters
from stoker.planner.expressions import Scope
from stoker.planner.messages.plans import SparkExpression
from stoker.planner.translation import Translation
from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import COUNT_ROWS, FALSE, TRUE, Call, Column, Expr, Literal, predicate
from stoker.rewrite.ir.nodes import Unsupported
from stoker.rewrite.ir.types import BOOLEAN, INTEGER, Type

_NEWEST_SPARK = (4, 1)
_ROW_ID = "__row_id"
_ROWS_MADE = {"MergeRows$Discard": 0, "MergeRows$Keep": 1, "MergeRows$Split": 2}
_ACTIONS = {"MergeRows$Discard": "Delete", "MergeRows$Split": "Update"}
_METRICS = {"Copy": "Copied", "Insert": "Inserted", "Delete": "Deleted", "Update": "Updated"}


class _Way(NamedTuple):
    """One instruction: the rows that it makes, and the metrics that it adds to."""

    number: Literal
    condition: Expr
    rows: list[list[Expr]]
    metrics: list[str]


def _metrics(instruction: SparkExpression, has_source: bool) -> list[str]:
    """Before Spark 4.1 there are none."""
    action = _METRICS.get(_ACTIONS.get(instruction.kind) or instruction.field("context"))
    if not action:
        raise Unsupported("MergeRows with an unknown action")
    by_source = ["Matched" if has_source else "NotMatchedBySource"] * (action in ("Deleted", "Updated"))
    return [f"numTargetRows{part}{action}" for part in ("", *by_source)]


def _ways(step: Translation, scope: Scope, groups: Sequence[list[SparkExpression]]) -> Iterator[list[_Way]]:
    types, first = step.node.types, 0
    for group, has_source in zip(groups, (True, True, False), strict=True):
        ways = []
        for number, instruction in enumerate(group, first):
            if instruction.kind not in _ROWS_MADE:
                raise Unsupported("MergeRows with an unknown instruction")
            condition, *values = map(scope.translate, instruction.children)
            # For row lineage on Spark 3.5, Iceberg adds values that no column shows, and a NULL without a type.
            if _ROWS_MADE[instruction.kind] == 1 and not any(isinstance(own, Call) for own in values[len(types) :]):
                values = values[: len(types)]
            values = [
                Literal(None, type_) if isinstance(value, Literal) and value.value is None else value
                for value, type_ in zip(values, itertools.cycle(types))
            ]
            if tuple(value.type for value in values) != types * _ROWS_MADE[instruction.kind]:
                raise Unsupported("MergeRows with values of other types than its columns")
            rows = [values[start : start + len(types)] for start in range(0, len(values), len(types))]
            metrics = _metrics(instruction, has_source) if scope.session.spark >= (4, 1) else []
            ways.append(_Way(Literal(number, INTEGER), condition, rows, metrics))
        first += len(group)
        yield ways


def _case(branches: Sequence[tuple[Expr, Expr]], type_: Type) -> Expr:
    args = tuple(arg for branch in branches for arg in branch)
    return Call("CaseWhen", args, type_) if args else Literal(None, type_)


def _is_one_of(taken: Column, ways: Sequence[_Way]) -> Expr:
    tests = [predicate("EqualTo", taken, way.number) for way in ways]
    return predicate("Or", *tests) if tests[1:] else next(iter(tests), FALSE)


def _value(taken: Column, choices: Sequence[tuple[_Way, Expr]]) -> Expr:
    """Whatever it is for the rows of other ways, nothing is computed for those."""
    by_value: dict[Expr, list[_Way]] = {}
    for way, value in choices:
        by_value.setdefault(value, []).append(way)
    first = choices[0][1]
    if len(by_value) == 1 and isinstance(first, Column | Literal):
        return first
    return _case([(_is_one_of(taken, ways), value) for value, ways in by_value.items()], first.type)


def _matched_once(rows: p.Plan, row_id: Column, types: Sequence[Type]) -> p.Plan:
    """No rows, or a rerun, in which Spark raises its error. The id is NULL where there is no match."""
    matches = p.Aggregate(p.Filter(rows, predicate("IsNotNull", row_id)), (row_id,), (COUNT_ROWS,))
    twice = p.Filter(matches, Call("MatchedTwice", matches.columns[-1:], BOOLEAN))
    return p.Project(twice, tuple(Literal(None, type_) for type_ in types))


def merge_rows(step: Translation) -> p.Plan:
    fields, types = step.fields, step.node.types
    if step.context.session.spark > _NEWEST_SPARK:
        raise Unsupported("MergeRows on this release of Spark")
    assert fields.is_source_row_present
    assert fields.is_target_row_present
    tests = [fields.is_source_row_present, fields.is_target_row_present]
    groups = [fields.matched_instructions, fields.not_matched_instructions, fields.not_matched_by_source_instructions]
    source = step.with_subqueries(step.native_child(), [tests, groups])
    scope = step.scope(source)
    has_source, has_target = map(scope.translate, tests)
    is_matched = has_source if has_target == TRUE else predicate("And", has_source, has_target)

    by_group = list(_ways(step, scope, groups))
    firsts = [_case([(way.condition, way.number) for way in group], INTEGER) for group in by_group]
    number = _case(list(zip((is_matched, has_source, has_target), firsts, strict=True)), INTEGER)
    decided = p.Project(source.plan, (*source.plan.columns, number), (*step.node.children[0].names, "clause"))
    taken, ways = decided.columns[-1], [way for group in by_group for way in group]

    # For the first row that an instruction makes, and for the second: its values, and whether there is one.
    makers = [own for place in (0, 1) if (own := [(way, way.rows[place]) for way in ways if way.rows[place:]])]
    exprs: list[Expr] = []
    for own in makers:
        exprs += [_value(taken, [(way, row[column]) for way, row in own]) for column in range(len(types))]
        exprs.append(_is_one_of(taken, [way for way, _ in own]))
    if not makers:
        makers, exprs = [[]], [*(Literal(None, type_) for type_ in types), FALSE]
    names = [*step.node.names, "is made"] * len(makers)
    if fields.check_cardinality:
        ids = [column for column, name in zip(decided.columns, decided.names, strict=False) if name == _ROW_ID]
        if len(ids) != 1:
            raise Unsupported("MergeRows without one id for the target's rows")
        exprs.append(_case([(is_matched, ids[0])], ids[0].type))
        names.append(_ROW_ID)

    metrics = dict.fromkeys(name for way in ways for name in way.metrics)
    counts = [counters.Count(name, _is_one_of(taken, [way for way in ways if name in way.metrics])) for name in metrics]
    rows, counted = counters.prepared(decided, exprs, counts, names)
    rows = p.Shared(rows) if makers[1:] or fields.check_cardinality else rows
    parts = [_matched_once(rows, rows.columns[len(exprs) - 1], types)] if fields.check_cardinality else []
    for place in range(len(makers)):
        *values, is_made = rows.columns[place * (len(types) + 1) :][: len(types) + 1]
        own_rows = p.Tally(rows, counted) if counted and not place else rows
        parts.insert(place, p.Project(p.Filter(own_rows, is_made), tuple(values), step.node.names))
    return p.Union(tuple(parts)) if parts[1:] else parts[0]
