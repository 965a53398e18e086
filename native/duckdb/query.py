"""A plan as one DuckDB query: a nested SELECT for each operator, with columns named c0, c1, ..."""

from collections.abc import Callable, Iterable, Sequence

from stoker.native.duckdb import sql
from stoker.native.duckdb.expressions import lower, lower_aggregate, lower_order, lower_window_function
from stoker.native.duckdb.frames import frame_sql
from stoker.rewrite import plans as p
from stoker.rewrite.expressions import AggregateCall, Expr, Literal, SortKey
from stoker.rewrite.nodes import Unsupported
from stoker.rewrite.types import LONG

_JOINS = {"inner": "", "left": "LEFT", "right": "RIGHT", "full": "FULL", "semi": "SEMI", "anti": "ANTI"}


def select_list(exprs: Iterable[str]) -> str:
    """SQL has no row without columns, so such a row carries a filler."""
    return ", ".join(f"{expr} AS c{index}" for index, expr in enumerate(exprs)) or "true AS filler"


def _names(plan: p.Plan, prefix: str = "t.") -> list[str]:
    return [f"{prefix}c{index}" for index in range(len(plan.types))]


def to_sql(plan: p.Plan, leaf: Callable[[p.Scan | p.Input], str]) -> str:
    """`leaf` gives the SELECT for each scan and input."""
    shared: dict[p.Plan, tuple[str, str]] = {}

    def visit(node: p.Plan) -> str:
        if isinstance(node, p.Scan | p.Input):
            return leaf(node)
        if not isinstance(node, p.Shared):
            return operator(node, [visit(child) for child in node.children])
        if node not in shared:
            query = visit(node.child)
            shared[node] = (f"shared{len(shared)}", query)
        return f"SELECT * FROM {shared[node][0]}"

    body = visit(plan)
    definitions = ", ".join(f"{name} AS MATERIALIZED ({query})" for name, query in shared.values())
    return f"WITH {definitions} SELECT * FROM ({body})" if shared else body


def operator(plan: p.Plan, children: Sequence[str]) -> str:
    """One operator over the queries of its children. Raises `Unsupported` where DuckDB would differ from Spark."""
    source = f"({children[0]}) t" if children else ""
    names = _names(plan.children[0]) if children else []
    match plan:
        case p.Values():
            return _values(plan)
        case p.Range():
            bounds = (sql.literal(bound, LONG) for bound in (plan.start, plan.end, plan.step))
            return f"SELECT range AS c0 FROM range({', '.join(bounds)})"
        case p.Filter():
            return f"SELECT * FROM {source} WHERE {lower(plan.condition, names)}"
        case p.Project():
            return f"SELECT {select_list(lower(expr, names) for expr in plan.exprs)} FROM {source}"
        case p.Expand():
            return _expand(plan, source, names)
        case p.Explode():
            return _explode(plan, source, names)
        case p.Aggregate():
            return _aggregate(plan, source, names)
        case p.Window():
            return _window(plan, source, names)
        case p.Sort():
            keys = _varying(plan.keys)
            return f"SELECT * FROM {source}" + (f" ORDER BY {lower_order(keys, names)}" if keys else "")
        case p.Limit():
            count = "" if plan.count is None else f" LIMIT {plan.count}"
            return f"SELECT * FROM {source}{count} OFFSET {plan.offset}"
        case p.Union():
            return " UNION ALL ".join(f"({child})" for child in children)
        case p.Join():
            return _join(plan, *children)
    raise Unsupported(f"the operator {type(plan).__name__}")


def _varying(keys: Sequence[SortKey]) -> list[SortKey]:
    return [key for key in keys if not isinstance(key.value, Literal)]


def _keys(keys: Sequence[Expr], names: Sequence[str]) -> list[str]:
    for key in keys:
        if key.type.holds("map") or (key.type.is_nested and key.type.holds("float", "double")):
            raise Unsupported(f"a key of type {key.type}")
    return [lower(key, names) for key in keys]


def _values(plan: p.Values) -> str:
    if not plan.rows:
        return f"SELECT {select_list(sql.literal(None, type_) for type_ in plan.types)} WHERE false"
    rows = ", ".join("(" + (", ".join(lower(value, ()) for value in row) or "true") + ")" for row in plan.rows)
    return f"SELECT * FROM (VALUES {rows}) t({', '.join(_names(plan, '')) or 'filler'})"


def _is_one_of(ways: list[int]) -> str:
    """DuckDB makes a join of a long `IN`."""
    in_a_row = ways[-1] - ways[0] + 1 == len(ways)
    return f"way BETWEEN {ways[0]} AND {ways[-1]}" if in_a_row else " OR ".join(f"way = {way}" for way in ways)


def _expand(plan: p.Expand, source: str, names: list[str]) -> str:
    def column(choices: tuple[Expr, ...]) -> str:
        ways: dict[Expr, list[int]] = {}
        for way, expr in enumerate(choices):
            ways.setdefault(expr, []).append(way)
        if len(ways) == 1:
            return lower(choices[0], names)
        cases = (f"WHEN {_is_one_of(numbers)} THEN {lower(expr, names)}" for expr, numbers in ways.items())
        return f"CASE {' '.join(cases)} END"

    columns = select_list(map(column, zip(*plan.projections, strict=True)))
    # DuckDB stores the side that it takes for smaller. It takes a stream for one row, and this list too.
    return f"SELECT {columns} FROM {source}, (SELECT unnest({list(range(len(plan.projections)))}) AS way) ways"


def _explode(plan: p.Explode, source: str, names: list[str]) -> str:
    positions = "CAST(range(len(items)) AS INTEGER[])"
    if plan.outer:  # `unnest` pads the shorter list with NULLs.
        positions = f"CASE WHEN len(items) > 0 THEN {positions} ELSE [NULL] END"
    columns = select_list([*names, f"unnest({positions})", "unnest(items)"])
    return f"SELECT {columns} FROM (SELECT *, {lower(plan.array, names)} AS items FROM {source}) t"


def _aggregate(plan: p.Aggregate, source: str, names: list[str]) -> str:
    columns = [*_keys(plan.keys, names), *(lower_aggregate(call, names) for call in plan.calls)]
    groups = ", ".join(str(position + 1) for position in range(len(plan.keys)))
    return f"SELECT {select_list(columns)} FROM {source} GROUP BY {groups or '()'}"


def _window(plan: p.Window, source: str, names: list[str]) -> str:
    order = _varying(plan.order)
    partition = "PARTITION BY " + ", ".join(_keys(plan.partition, names)) if plan.partition else ""
    ordering = "ORDER BY " + lower_order(order, names) if order else ""
    columns = list(names)
    for call in plan.calls:
        window = f" OVER ({partition} {ordering} {frame_sql(call.frame, order)})"
        if isinstance(call.function, AggregateCall):
            columns.append(lower_aggregate(call.function, names, window))
        else:
            columns.append(lower_window_function(call.function, names, window))
    return f"SELECT {select_list(columns)} FROM {source}"


def _join(plan: p.Join, left: str, right: str) -> str:
    left_names, right_names = _names(plan.left, "l."), _names(plan.right, "r.")
    left_keys, right_keys = _keys(plan.left_keys, left_names), _keys(plan.right_keys, right_names)
    if any(key.type.is_nested for key in plan.left_keys) and plan.kind == "null_aware_anti":
        raise Unsupported(f"NOT IN on {plan.left_keys[0].type}")
    if plan.kind == "null_aware_anti":
        return f"SELECT * FROM ({left}) l WHERE {left_keys[0]} NOT IN (SELECT {right_keys[0]} FROM ({right}) r)"
    terms = [f"{a} = {b}" for a, b in zip(left_keys, right_keys, strict=True)]
    if plan.condition:
        terms.append(lower(plan.condition, left_names + right_names))
    on = " AND ".join(terms) or "true"
    if plan.kind == "existence":
        exists = f"EXISTS (SELECT 1 FROM ({right}) r WHERE {on})"
        return f"SELECT {select_list([*left_names, exists])} FROM ({left}) l"
    columns = select_list(left_names + right_names if plan.keeps_right_columns else left_names)
    return f"SELECT {columns} FROM ({left}) l {_JOINS[plan.kind]} JOIN ({right}) r ON {on}"


def check(plan: p.Plan) -> None:
    """Raises `Unsupported` unless this one operator can run, whatever its children are."""
    for type_ in plan.types:
        sql.type_name(type_)
    if not isinstance(plan, p.Scan | p.Input):
        operator(plan, [""] * len(plan.children))
