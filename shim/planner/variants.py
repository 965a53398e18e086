"""Which variants of a plan come from `parse_json`. The engine reads only those, since it reads their text."""

from stoker.planner.messages.plans import SparkExpression
from stoker.rewrite.ir.documents import PARSE_JSON, VARIANT_GET


class ParsedVariants:
    def __init__(self) -> None:
        self._columns: set[int | None] = set()

    def _holds(self, source: SparkExpression) -> bool:
        if source.kind == "AttributeReference":
            return source.id in self._columns
        if source.kind == VARIANT_GET:
            is_variant = isinstance(source.data_type, dict) and source.data_type.get("opaque") == "variant"
            return is_variant and self.is_read_by(source)
        return source.kind == "StaticInvoke" and source.title == PARSE_JSON

    def is_read_by(self, call: SparkExpression) -> bool:
        return self._holds(call.children[0])

    def note(self, alias: SparkExpression) -> None:
        if self.is_read_by(alias):
            self._columns.add(alias.id)
