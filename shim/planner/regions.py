"""Finds the largest subtrees that can run natively, and decides which of them should."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from stoker import causes, settings
from stoker.native.duckdb import query
from stoker.planner import (
    costs,
    fields,
    file_names,
    fills,
    float_sums,
    folds,
    python_operators,
    row_ids,
    row_order,
    seeded,
    verification,
    work,
    writes,
)
from stoker.planner.context import Context
from stoker.planner.messages.calls import Choice, Grouping, PythonInput, Reason, RegionDescription, ResultLayout
from stoker.planner.messages.plans import TableFacts
from stoker.planner.operators import TRANSLATORS
from stoker.planner.set_order import SetOrder
from stoker.planner.spark_order import SEQUENCE
from stoker.planner.spark_plan import SparkNode
from stoker.planner.translation import Native, Translation
from stoker.rewrite import positions
from stoker.rewrite.ir import codec, printer
from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import BY_SPARK, SortKey
from stoker.rewrite.ir.formats import Write
from stoker.rewrite.ir.nodes import Unsupported
from stoker.rewrite.policy import Policy
from stoker.rewrite.rules import rewrite

_ROW_BY_ROW = (p.Filter, p.Project, p.Explode, p.Expand, p.Limit, p.Union)
_READS_EVERYTHING = ("Aggregate", "Sort", "Window", "TakeOrderedAndProject", "SortMergeJoin", "ShuffledHashJoin")
# Scala's `rdd` ends in the last of these.
_STOP_EARLY = row_order.LIMITS | {"DeserializeToObject"}
_AT_THE_END = "CollectLimit"
_BEFORE_A_WRITE = ("WriteFiles", "Sort", "Project")


def _translate(node: SparkNode, done: Mapping[int, Native], context: Context, checked: dict[p.Plan, str]) -> Native:
    """`checked` has the parts of plans that the engine can run, each with the name of Spark's operator for it."""
    if node.kind not in TRANSLATORS:
        raise Unsupported("it has already run" if node.kind == "stage" else f"the operator {node.name}")
    if node.data.chance and node not in context.numbering.ids and not file_names.is_all_that_varies(node):
        raise Unsupported(f"the function {node.data.chance[0]}, which depends on Spark's partitions or on chance")
    fields.check_operator(node)
    step = Translation(node, done, context)
    plan = row_ids.translate(step, TRANSLATORS[node.kind])
    if len(node.types) != len(plan.types):
        raise Unsupported(f"{node.name} with columns that it does not declare")
    fresh, pending = set(), [plan]
    while pending:
        if (current := pending.pop()) not in checked and current not in fresh:
            query.check(current)
            fresh.add(current)
            pending.extend(current.children)
    checked |= dict.fromkeys(fresh, node.name)
    nodes = dict.fromkeys((*step.absorbed, *(below for part in step.parts for below in part.nodes)))
    return Native(plan, tuple(nodes), tuple(source for part in step.parts for source in part.inputs))


def _streamed_leaves(plan: p.Plan) -> list[p.Plan]:
    """The leaves whose rows reach the top one by one, through no join, sort, window or aggregate."""
    if isinstance(plan, _ROW_BY_ROW):
        return [leaf for child in plan.children for leaf in _streamed_leaves(child)]
    return [] if plan.children else [plan]


def _keeps_sparks_ordering(root: SparkNode, plan: p.Plan) -> bool:
    """Spark also claims an ordering after its sort-merge joins and the like, which native code does not give."""
    while root.name in ("Filter", "Project", *row_order.LIMITS):
        (root,) = root.children
    while isinstance(plan, p.Filter | p.Project | p.Limit):
        plan = plan.child
    return root.name in (*row_order.SORTS, "Range") and isinstance(plan, p.Sort | p.Range)


@dataclass(frozen=True)
class _Region:
    root: SparkNode
    native: Native
    write: Write | None = None
    in_order: bool = False
    spreads: bool = True
    keeps_ordering: bool = False
    fills: bool = False
    groups: Grouping | None = None
    layout: ResultLayout | None = None


@dataclass(frozen=True)
class _Above:
    """What Spark's operators do with the rows: `stops` reading early, `picks` among ties, or only `writes` files.

    A pick may be `reused` by other actions, unless it is only the limit of `show` or `take`. Python UDFs may
    take the rows `in_blocks`, and may be of a kind that `sees_batches`.
    """

    stops: bool = False
    picks: bool = False
    reused: bool = False
    writes: bool = False
    in_blocks: bool = False
    sees_batches: bool = False

    def and_then(self, node: SparkNode) -> "_Above":
        return _Above(
            node.name in _STOP_EARLY or (self.stops and not node.name.endswith(_READS_EVERYTHING)),
            self.picks or row_order.picks(node) or python_operators.is_grouped(node),
            self.reused or (node.name != _AT_THE_END and row_order.picks(node)),
            node.kind == writes.COMMAND or (self.writes and node.name in _BEFORE_A_WRITE),
            in_blocks=self.in_blocks and python_operators.passes_arrow(node),
            sees_batches=python_operators.sees_batches(node) or (self.sees_batches and python_operators.hands_on(node)),
        )


def _numbered(plan: p.Plan, kind: type[p.Scan | p.Input]) -> set[int]:
    return {node.source for node in p.walk(plan) if isinstance(node, kind) and node.numbered}


def _tables(native: Native) -> dict[int, tuple[int, TableFacts]]:
    """By each table's number, a node that scans it, and its facts."""
    return {table.number: (node.number, table) for node in native.nodes if (table := node.data.table)}


class _Chooser:
    def __init__(self, nodes: Sequence[SparkNode], context: Context) -> None:
        self.context, self.top = context, nodes[-1]
        self.least_bytes = context.settings[settings.MIN_INPUT_BYTES]
        self.done: dict[int, Native] = {}
        self.reasons: dict[int, str] = {}
        self.regions: list[_Region] = []
        self.set_order = SetOrder()
        self.verifies = verification.is_chosen(context)
        self._operators: dict[p.Plan, str] = {}
        self._translate = partial(_translate, checked=self._operators)
        for node in nodes:
            try:
                self.done[node.number] = self._translate(node, self.done, context)
            except Unsupported as reason:
                label = node.data.table and node.data.table.label
                self.reasons[node.number] = f"{reason}, in the table {label}" if label else str(reason)
            if not node.starts_group and node.kind.endswith("AggregateExec"):
                del self.reasons[node.number]  # The aggregate's first operator has the reason.

    def visit(self, node: SparkNode, above: _Above) -> None:
        region = self._write(node) if node.kind == writes.COMMAND else self._region(node, above)
        if regions := [region] if region else self._groups(node):
            for own in regions:
                self.regions.append(own)
                numbered = _numbered(own.native.plan, p.Input)
                for child in own.native.inputs:
                    picks = child.number in numbered
                    in_blocks = not picks and python_operators.is_scalar(child)
                    self.visit(child, _Above(picks=picks, reused=picks, in_blocks=in_blocks))
        elif (ids := self.context.numbering.ids.get(node)) and not ids.checked:  # They need only the rows' order.
            self.visit(node.children[0], replace(above.and_then(node), picks=True, reused=True))
        elif node.data.chance or node.name in ("Sample", SEQUENCE):
            self._hold(node)
        else:
            for child in node.children:
                self.visit(child, above.and_then(node))

    def _hold(self, node: SparkNode) -> None:
        """Keeps on Spark all that decides which rows the operator finds in each partition, and in what order."""
        reason = f"{next(iter(node.data.chance), node.name)} {causes.BENEATH_CHANCE}"
        for below, freedom in seeded.beneath(node, self.context):
            if freedom == "held":
                self.reasons[below.number] = reason
            else:
                self.visit(below, _Above(picks=freedom == "in order"))

    def _region(self, node: SparkNode, above: _Above) -> _Region | None:
        if not (native := self.done.get(node.number)):
            return None
        if self.context.caching and node is self.top and not self.verifies and fills.is_native(native, self.context):
            return _Region(node, native, fills=True)
        in_order = above.picks or (self.context.caching and row_order.streams(node)) or self._is_indexed(node, native)
        region = _Region(node, native, None, in_order, not above.writes, _keeps_sparks_ordering(node, native.plan))
        objection = self._objection(region, above)
        if not objection and (layout := self.context.layouts.shown.get(node)):
            try:
                region = replace(region, layout=layout.of_result(node, above.picks))
            except Unsupported as refusal:
                objection = str(refusal)
        if objection:
            self.reasons[node.number] = objection
            return None
        return replace(region, native=replace(native, plan=positions.in_order(native.plan))) if in_order else region

    def _groups(self, node: SparkNode) -> list[_Region]:
        """For a Python function of groups: a region for each child, which sorts its rows as Spark would have them."""
        if not python_operators.is_grouped(node) or any(child.number not in self.done for child in node.children):
            return []
        try:
            keys = python_operators.group_keys(node)
        except Unsupported as reason:
            self.reasons[node.number] = str(reason)
            return []
        partitions = node.input_bytes // self.context.policy().task_bytes if node.children[1:] else None
        regions = []
        for child, places in zip(node.children, keys, strict=True):
            native = self.done[child.number]
            plan = p.Sort(native.plan, tuple(SortKey(native.plan.columns[place]) for place in places))
            self._operators[plan] = "Sort"
            regions.append(_Region(child, replace(native, plan=plan), groups=Grouping(places, partitions)))
        # One side may pay for the other.
        objections = {self._objection(region, _Above()) for region in regions}
        if None not in objections or not objections <= {None, causes.TOO_SMALL, causes.DOES_NOT_PAY}:
            return []
        return [replace(r, native=replace(r.native, plan=positions.in_order(r.native.plan))) for r in regions]

    def _is_indexed(self, root: SparkNode, native: Native) -> bool:
        """Users of the pandas API count on the order of a frame's rows, though they have not sorted them."""
        numbering = self.context.numbering
        has_ids = any(node in native.nodes for node in numbering.ids)
        return has_ids and not p.is_ordered(native.plan) and numbering.order.sorts_untied(root) is not None

    def _write(self, command: SparkNode) -> _Region | None:
        try:
            region = _Region(*writes.translate(command, self.done, self.context, self._translate))
            if self._is_indexed(region.root, region.native):
                region = replace(region, native=replace(region.native, plan=positions.in_order(region.native.plan)))
            objection = self._objection(region, _Above())
        except Unsupported as refusal:
            objection = str(refusal)
        if objection or self.verifies:
            reason = objection or "its rows are verified first"
            self.reasons |= {
                node.number: reason for node in (command, *command.children) if node.number not in self.done
            }
            return None
        return region

    def _objection(self, region: _Region, above: _Above) -> str | None:
        native = region.native
        streamed = _streamed_leaves(native.plan)
        encoded = {node.number for node in native.inputs if region.write and python_operators.is_unsorted(node)}
        if any(isinstance(leaf, p.Input) and leaf.source not in encoded for leaf in streamed):
            return "its input comes from Spark"
        if above.sees_batches and python_operators.has_fixed_batches(region.root):
            return causes.BATCHES_SHOW
        if folds.needs_sparks_partitions(region.root):
            return causes.BENEATH_FOLD
        if region.root in self.context.layouts.unfinished:
            is_layout = region.root.fields.num_partitions
            return f"the operator {region.root.name}" if is_layout else "its input comes from Spark"
        if self.context.numbering.lets_out_stand_in(region.root, native.nodes):
            return causes.IDS_LEAVE
        if self.set_order.shows_in(native.plan):
            return "a collected set that is not sorted or counted, since its order is Spark's own"
        buckets = {number for number, (_, table) in _tables(native).items() if table.bucketed}
        if buckets and buckets & _numbered(positions.in_order(native.plan) if region.in_order else native.plan, p.Scan):
            return "a pick among the rows of a bucketed table, whose order Spark settles later"
        if streamed and self.context.caching:
            return "a cache keeps the partitions of the files, which seeded samples of it depend on"
        if not self.least_bytes:
            return None
        leaves = {*native.inputs, *(node for node in native.nodes if not node.children)}
        if work.is_less_than(self.least_bytes, leaves, native.plan, self.context.sources):
            return causes.TOO_SMALL
        if above.stops and row_order.streams(region.root):
            return row_order.STOPS_EARLY
        feeds_pick = above.reused and row_order.is_shuffled(region.root)
        if feeds_pick or any(node.name != _AT_THE_END and row_order.picks_after_shuffle(node) for node in native.nodes):
            return None  # Another action must not get other rows just because its columns cost more.
        # Spark's rows would have to be shuffled for groups, and made into blocks for UDFs.
        to_python = region.groups or (above.in_blocks and not python_operators.has_fixed_batches(region.root))
        offer = costs.Offer(native.plan, self._operators, bool(region.write or to_python), region.in_order)
        return None if offer.pays(feeds_spark=self.top not in native.nodes) else causes.DOES_NOT_PAY


def _is_one_file(table: TableFacts) -> bool:
    """Spark reads such a table from start to end, so there is no need to ask how it would cut it."""
    return table.largest is not None and table.largest.size == table.bytes


def _describe(region: _Region, context: Context, policy: Policy, verifies: bool) -> tuple[p.Plan, RegionDescription]:
    """Numbers the region's tables and inputs from 0, so that equal regions have equal plans."""
    native, write = region.native, region.write
    inputs = {node.number: position for position, node in enumerate(native.inputs)}
    by_table = _tables(native)
    scans, tables = list(by_table.values()), {table: position for position, table in enumerate(by_table)}

    def renumbered(plan: p.Plan) -> p.Plan:
        if isinstance(plan, p.Scan | p.Input):
            return replace(plan, source=(tables if isinstance(plan, p.Scan) else inputs)[plan.source])
        return plan

    plan = rewrite(p.transform(native.plan, renumbered), policy)
    lines = printer.lines(plan)
    several_files = {table for table in _numbered(plan, p.Scan) if not _is_one_file(scans[table][1])}
    asked = [(call.name, call.spark) for call in p.calls_in(plan) if call.spark]
    return plan, RegionDescription(
        root=region.root.number,
        inputs=list(inputs),
        tables=[node for node, _ in scans],
        numbered=sorted(several_files | p.tables_by_partition(plan)),
        numbered_inputs=sorted(_numbered(plan, p.Input)),
        named=file_names.named_tables(plan),
        direct_inputs=[place for place, node in enumerate(native.inputs) if node.data.rereadable],
        python_inputs=[
            PythonInput(place, python_operators.needed_columns(node))
            for place, node in enumerate(native.inputs)
            if python_operators.is_python(node)
        ],
        groups=region.groups,
        spreads=region.spreads and not write,
        streams=not write and bool(context.settings[settings.MIN_INPUT_BYTES]) and row_order.streams(region.root),
        ordered=not write and region.keeps_ordering,
        fills=region.fills,
        layout=region.layout,
        plan=codec.dumps(plan),
        write=codec.dumps(write) if write else None,
        schema=write.schema if write else None,
        verify=verification.subject(plan, context) if verifies else None,
        calls=[context.orders.by_key[key] for key in dict.fromkeys(code.key for _, code in asked)],
        lines=["Write Parquet", *(f"  {line}" for line in lines)] if write else lines,
        operators=[node.name for node in native.nodes],
        spark_expressions=sorted({title for name, code in asked if name == BY_SPARK for title in code.functions}),
    )


def _nothing(nodes: Sequence[SparkNode], reason: str) -> Choice:
    return Choice([], [Reason(node.number, reason) for node in nodes])


def choose(nodes: Sequence[SparkNode], context: Context) -> Choice:
    """The regions, and a reason for each operator that stays on Spark."""
    if objection := context.objection():
        return _nothing(nodes, objection)
    if (write := nodes[-1].data.write) and write.deletes_input:
        return _nothing(nodes, "the query overwrites its own input")
    if work.is_surely_less_than(context.settings[settings.MIN_INPUT_BYTES], nodes, context.sources):
        return _nothing(nodes, causes.TOO_SMALL)
    chooser = _Chooser(nodes, context)
    chooser.visit(nodes[-1], _Above())
    compares_sums = float_sums.compares_sums(nodes)
    policy = replace(context.policy(), splits_aggregates=not compares_sums)
    regions = [_describe(region, context, policy, chooser.verifies) for region in chooser.regions]
    if compares_sums:
        covered = [set(region.native.nodes) for region in chooser.regions]
        summing = {node for node in nodes if node.fields.results is not None}
        if not any(
            summing <= own and float_sums.sums_once(plan) for own, (plan, _) in zip(covered, regions, strict=True)
        ):
            reason = "it compares floating-point sums that native code would add up in different orders"
            return replace(_nothing(nodes, reason), kept_subqueries=[node.number for node in nodes])
    return Choice([description for _, description in regions], [Reason(*pair) for pair in chooser.reasons.items()])
