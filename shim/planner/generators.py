"""Spark's generators in the IR. Each becomes an array that is exploded."""

from stoker.planner.expressions import Scope
from stoker.planner.messages.plans import SparkExpression
from stoker.planner.translation import Translation
from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import Call, Column, Expr, Literal, entries_of, field_of, predicate
from stoker.rewrite.ir.nodes import Unsupported
from stoker.rewrite.ir.types import LONG, STRING, Type
from stoker.rewrite.rules.ask_spark_once import asked_beneath

_COPIES_IN_AN_ARRAY = 256
_ONE = Literal(1, LONG)


def _array_of(element: Type) -> Type:
    return Type("array", children=(element,))


def _replicated(rows: p.Plan, count: Expr) -> p.Plan:
    """Each row `count` times, for `INTERSECT ALL` and `EXCEPT ALL`. Two explodes keep each array short."""
    rows = p.Filter(rows, predicate("GreaterThanOrEqual", count, _ONE))
    remaining = Call("Sequence", (count, _ONE, Literal(-_COPIES_IN_AN_ARRAY, LONG)), _array_of(LONG))
    runs = p.Explode(rows, remaining, outer=False)
    length = Call("Least", (runs.columns[-1], Literal(_COPIES_IN_AN_ARRAY, LONG)), LONG)
    return p.Explode(runs, Call("Sequence", (_ONE, length, _ONE), _array_of(LONG)), outer=False)


def _stacked(values: list[Expr]) -> Expr:
    """The rows of `stack`, of which the last are filled up with NULLs."""
    count, *cells = values
    if not isinstance(count, Literal) or not isinstance(count.value, int) or count.value < 1:
        raise Unsupported("stack with a computed number of rows")
    width = -(-len(cells) // count.value)
    types = tuple(cell.type for cell in cells[:width])
    row = Type("struct", children=types, names=tuple(f"col{index}" for index in range(width)))
    cells += [Literal(None, types[index % width]) for index in range(len(cells), width * count.value)]
    named = [part for index, cell in enumerate(cells) for part in (Literal(row.names[index % width], STRING), cell)]
    starts = range(0, len(named), 2 * width)
    structs = (Call("CreateNamedStruct", tuple(named[start : start + 2 * width]), row) for start in starts)
    return Call("CreateArray", tuple(structs), _array_of(row))


def _items(generator: SparkExpression, scope: Scope) -> tuple[Expr, bool]:
    """The array, and whether each field of its elements is a column."""
    match generator.kind:
        case "Stack":
            return _stacked(list(map(scope.translate, generator.children))), True
        case "JsonTuple":  # Spark's code gives its rows as an array.
            return scope.translate(generator), True
        case "Explode" | "PosExplode" | "Inline":
            items = scope.translate(generator.children[0])
            if items.type.kind != "map":
                return items, generator.kind == "Inline"
            return entries_of(items), True
    raise Unsupported(f"the generator {generator.kind}")


def _fields(struct: Column) -> list[Expr]:
    return [field_of(struct, index) for index in range(len(struct.type.children))]


def generate(step: Translation) -> p.Plan:
    generator = step.fields.generator
    assert generator
    source = step.with_subqueries(step.child(), generator)
    scope = step.scope(source)
    kept = list(map(scope.translate, step.fields.required_child_output))
    if generator.kind == "ReplicateRows" and not step.fields.outer:
        count, *values = map(scope.translate, generator.children)
        return p.projected(_replicated(source.plan, count), (*kept, *values), step.node.names)
    items, spread = _items(generator, scope)
    rows, (items,) = asked_beneath(source.plan, [items])
    plan = p.Explode(rows, items, step.fields.outer)
    position, element = plan.columns[-2:]
    made = _fields(element) if spread else [element]
    return p.projected(plan, (*kept, *[position] * (generator.kind == "PosExplode"), *made), step.node.names)
