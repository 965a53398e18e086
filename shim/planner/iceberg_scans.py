"""A scan that Iceberg has planned. Its columns are stored by field id, or are constants of each file."""

from dataclasses import replace

from stoker.planner import field_ids, scans
from stoker.planner.messages.plans import FieldFacts
from stoker.planner.translation import Translation
from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import Call, Expr
from stoker.rewrite.ir.nodes import Unsupported
from stoker.rewrite.ir.types import LONG, Type

# The ids that Iceberg's specification reserves.
_POSITION, _ROW_ID, _LAST_UPDATE = 2147483645, 2147483540, 2147483539
_ROW_INDEX = p.ScanColumn("_pos", LONG, is_row_index=True, field_id=p.FieldId(_POSITION, aliases=()))
_RULES = p.ReadRules(case_sensitive=True, as_stored=True)


def _column(name: str, type_: Type, facts: FieldFacts, constants: list[int]) -> p.ScanColumn:
    if facts.number == _POSITION:
        return _ROW_INDEX
    if facts.number in constants and facts.number not in (_ROW_ID, _LAST_UPDATE):
        return p.ScanColumn(name, type_, constants.index(facts.number))
    return p.ScanColumn(name, type_, field_id=field_ids.of(facts, type_))


def _with_lineage(scan: p.Scan, names: tuple[str, ...]) -> p.Plan:
    """A row that does not store its lineage inherits it from its file, whose two constants are the last columns."""
    first_id, last_update = scan.columns[-2:]
    position = scan.columns[scan.fields.index(_ROW_INDEX)]
    row_id = Call("Add", (first_id, position), LONG, (("evalMode", "LEGACY"),))
    inherited: dict[int | None, Expr] = {_ROW_ID: row_id, _LAST_UPDATE: last_update}

    def value(index: int) -> Expr:
        id_, stored = scan.fields[index].field_id, scan.columns[index]
        return Call("Coalesce", (stored, inherited[id_.number]), LONG) if id_ and id_.number in inherited else stored

    return p.projected(scan, map(value, range(len(names))), names)


def batch_scan(step: Translation) -> p.Plan:
    node, table = step.node, step.node.data.table
    if not table or not table.iceberg:
        raise Unsupported(step.fields.objection or f"the operator {node.name}")
    constants = table.iceberg.constants
    if table.largest:
        columns = [_column(*own, constants) for own in zip(node.names, node.types, table.field_ids, strict=True)]
    else:
        columns = list(map(p.ScanColumn, node.names, node.types))
    if has_lineage := _ROW_ID in constants:
        columns += [] if _ROW_INDEX in columns else [_ROW_INDEX]
        columns += [
            p.ScanColumn(name, LONG, constants.index(id_))
            for name, id_ in (("first row id", _ROW_ID), ("sequence number", _LAST_UPDATE))
        ]
    label, has_deletes = table.label or "files", table.iceberg.has_deletes
    scan = p.Scan(table.number, tuple(columns), _RULES, label, bytes=table.bytes, has_deletes=has_deletes)
    scan = replace(scans.with_estimates(scan, table, step.context.sources), rows=table.iceberg.rows)
    return _with_lineage(scan, node.names) if has_lineage else scan
