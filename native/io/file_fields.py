"""Finds a scan's fields among those of a Parquet file, by name or by id."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

import pyarrow as pa

from stoker.native.failures import OddFile
from stoker.rewrite.ir.plans import FieldId, ReadRules

# A field, and the number of its first leaf column.
Place: TypeAlias = tuple[pa.Field, int]


def storage(type_: pa.DataType) -> pa.DataType:
    """Spark knows nothing of Arrow's extension types."""
    return type_.storage_type if isinstance(type_, pa.BaseExtensionType) else type_


def _children(type_: pa.DataType) -> list[pa.Field]:
    type_ = storage(type_)
    return [type_.field(index) for index in range(type_.num_fields)]


def leaf_count(type_: pa.DataType) -> int:
    return sum(leaf_count(child.type) for child in _children(type_)) or 1


def _id(field: pa.Field) -> int | None:
    number = (field.metadata or {}).get(b"PARQUET:field_id")
    return int(number) if number else None


def any_ids(fields: Iterable[pa.Field]) -> bool:
    return any(_id(field) is not None or any_ids(_children(field.type)) for field in fields)


def check_part(field: pa.Field, part: str, wanted: FieldId | None, has_ids: bool) -> None:
    """For the "element" of an array, or the "key" or "value" of a map."""
    if wanted and wanted.number is not None:
        is_same = _id(field) == wanted.number if has_ids else part in (wanted.aliases or ())
        if not is_same:
            raise OddFile(f"a file's {part}s have another field id")


class Fields:
    """Siblings, in a file that `has_ids` if any field of it has one."""

    def __init__(self, fields: Sequence[pa.Field], first_leaf: int, has_ids: bool) -> None:
        self.has_ids = has_ids
        self.by_lowercase: dict[str, list[Place]] = {}
        self._by_id: dict[int | None, list[Place]] = {}
        for field in fields:
            self.by_lowercase.setdefault(field.name.lower(), []).append((field, first_leaf))
            self._by_id.setdefault(_id(field), []).append((field, first_leaf))
            first_leaf += leaf_count(field.type)

    def find(self, name: str, wanted: FieldId | None, rules: ReadRules) -> Place | None:
        if wanted is None:
            return self._named(name, rules.case_sensitive)
        if wanted.name is not None:
            return self._named(wanted.name, rules.case_sensitive)
        if self.has_ids:
            found = [self._named(field.name, True) for field, _ in self._by_id.get(wanted.number, ())]
        elif wanted.aliases is None:
            raise OddFile("a file has no field ids")
        else:
            found = [place for alias in wanted.aliases if (place := self._named(alias, True))]
        if len(found) > 1:
            raise OddFile("a file has two columns for one field id")
        return found[0] if found else None

    def _named(self, name: str, case_sensitive: bool) -> Place | None:
        found = self.by_lowercase.get(name.lower(), [])
        if len(found) > 1:
            raise OddFile("a file has columns whose names differ only in case")
        return found[0] if found and (found[0][0].name == name or not case_sensitive) else None
