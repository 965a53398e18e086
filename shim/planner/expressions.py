"""Spark's expressions in the IR. A function passes through by name if the engine has it. Spark's code runs the rest."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from stoker.native.duckdb.expressions import leaves_values_to_spark
from stoker.planner import fields
from stoker.planner.messages.plans import SparkExpression
from stoker.planner.spark_code import Orders, SharedParts, is_asked_needlessly
from stoker.planner.spark_plan import parse_type, parse_value
from stoker.rewrite.ir.documents import VARIANT_GET
from stoker.rewrite.ir.expressions import TRUE, Call, Expr, Lambda, Literal, Session, SortKey, Variable, predicate
from stoker.rewrite.ir.nodes import Unsupported
from stoker.rewrite.ir.types import STRING

_TRANSPARENT = frozenset(
    {"Alias", "KnownFloatingPointNormalized", "KnownNotContainsNull", "KnownNotNull", "KnownNullable"}
)


def _arguments(call: SparkExpression) -> list[SparkExpression]:
    """Without the object whose method is called."""
    return call.children[1:] if call.kind == "Invoke" and call.children[0].kind == "object" else call.children


@dataclass(frozen=True)
class Scope:
    """`columns` go by Spark's expression ids. `computed` has, by fingerprint, what an operator below has made."""

    session: Session
    orders: Orders
    columns: Mapping[int, Expr]
    subqueries: Mapping[int, Expr] = field(default_factory=dict)
    computed: Mapping[bytes, Expr] = field(default_factory=dict)
    shared: SharedParts = field(default_factory=SharedParts)
    variables: int = 0

    def _known(self, source: SparkExpression) -> Expr | None:
        # A group's key may be a literal, and many functions need the same literal to stay one.
        if self.computed and source.kind != "Literal" and (value := self.computed.get(source.fingerprint)):
            fields.check_wrappers(source)
            return value
        if source.kind in ("AttributeReference", "NamedLambdaVariable") and source.id is not None:
            return self.columns.get(source.id)
        return None if source.plan is None else self.subqueries.get(source.plan)

    def translate(self, source: SparkExpression) -> Expr:
        if known := self._known(source):
            return known
        match source.kind:
            case "AttributeReference" | "NamedLambdaVariable":
                raise Unsupported("an expression that is not spelt like its grouping key")
            case "LambdaFunction":
                fields.check(source)
                return self._lambda(source.children[0], source.children[1:])
            case "runtime filter":  # Spark's own only drop rows that a join would drop.
                return TRUE
            case name if name in _TRANSPARENT:
                fields.check(source)
                if name == "Alias":
                    self.orders.variants.note(source)
                return self.translate(source.children[0])
        try:
            value = self._by_engine(source)
        except Unsupported:
            return self._by_spark(source, refused=True)
        if isinstance(value, Call) and is_asked_needlessly(value):
            return self._by_spark(source, refused=False)
        return value

    def _by_spark(self, source: SparkExpression, refused: bool) -> Expr:
        def argument(part: SparkExpression) -> Expr | None:
            return self._known(part) or (None if part is source else self.shared.value(part, self.translate))

        return self.orders.whole(source, argument, refused)

    def _by_engine(self, source: SparkExpression) -> Expr:
        match source.kind:
            case "Literal":
                return Literal(parse_value(source.value), parse_type(source.data_type))
            case "Collate":  # Only the type changes.
                fields.check(source)
                return Call("Coalesce", (self.translate(source.children[0]),), parse_type(source.data_type))
            case "InSet":
                fields.check(source)
                value = self.translate(source.children[0])
                choices = sorted(map(parse_value, source.value), key=repr)
                args = (value, *(Literal(choice, value.type) for choice in choices))
                call = Call("In", args, parse_type(source.data_type), session=self.session)
            case "Empty2Null":
                fields.check(source)
                value = self.translate(source.children[0])
                is_empty = predicate("EqualTo", value, Literal("", value.type))
                return Call("If", (is_empty, Literal(None, value.type), value), value.type)
            case "Cast" if self.orders.variants.is_read_by(source):
                cast = self.function(source)
                call = replace(cast, name=VARIANT_GET, args=(*cast.args, Literal("$", STRING)))
            case "VariantGet" if not self.orders.variants.is_read_by(source):
                raise Unsupported("a variant that is not parsed from text")
            case _:
                call = self.function(source)
        return self.orders.for_odd_values(call, source, _arguments(source)) if leaves_values_to_spark(call) else call

    def function(self, source: SparkExpression) -> Call:
        """A call that the engine must run itself, such as an aggregate."""
        name, arguments, holder = source.kind, _arguments(source), source
        if name == "StaticInvoke":
            name, holder = source.title, SparkExpression("object")
        elif len(arguments) < len(source.children):
            holder = source.children[0]
            name = f"{holder.title}.{source.field('functionName')}"
        args = tuple(map(self.translate, arguments))
        if source.data_type is None:
            raise Unsupported(f"the function {name}")
        return Call(name, args, parse_type(source.data_type), fields.options(name, source, holder), self.session)

    def _lambda(self, body: SparkExpression, parameters: list[SparkExpression]) -> Lambda:
        variables = {
            parameter.id or 0: Variable(self.variables + position, parse_type(parameter.data_type))
            for position, parameter in enumerate(parameters)
        }
        inner = replace(self, columns={**self.columns, **variables}, variables=self.variables + len(variables))
        return Lambda(tuple(variables.values()), inner.translate(body))

    def key(self, source: SparkExpression) -> Expr:
        """What rows are matched, grouped or sorted by."""
        value = self.translate(source)
        return self.orders.collation_key(source, value) if value.type.is_collated else value

    def sort_key(self, source: SparkExpression) -> SortKey:
        fields.check(source)
        descending, nulls_first = (
            source.field("direction") == "Descending",
            source.field("nullOrdering") == "NullsFirst",
        )
        return SortKey(self.key(source.children[0]), descending, nulls_first)
