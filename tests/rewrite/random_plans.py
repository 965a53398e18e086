"""Seeded random join graphs, over small tables full of NULL and duplicate keys."""

import random
from dataclasses import replace

import pyarrow as pa

from stoker.rewrite.ir import plans as p
from stoker.rewrite.ir.expressions import RANK, AggregateCall, Call, Frame, Literal, SortKey, WindowCall, predicate
from stoker.rewrite.ir.types import LONG
from tests.rewrite.local_cluster import write

SIZES = (0, 4, 12, 12, 60, 150)
JOINS = ("inner",) * 5 + ("left", "right", "full", "semi", "anti", "existence", "null_aware_anti")


def make_tables(folder):
    """Three columns of longs, in two files of several row groups. The first column is sorted."""
    generator, tables = random.Random(0), {}
    for source, size in enumerate(SIZES):
        values = [[generator.choice([None, *range(12 + size // 5)]) for _ in range(size)] for _ in range(3)]
        table = pa.table([pa.array(column, pa.int64()) for column in values], ["a", "b", "c"]).sort_by("a")
        halves = enumerate((table[: size // 2], table[size // 2 :]))
        tables[source] = [write(half, folder / f"{source}-{i}.parquet", row_group_size=20) for i, half in halves]
    return tables


def number(value):
    return Literal(value, LONG)


def call(name, value, distinct=False):
    return AggregateCall(Call(name, (value,), LONG), distinct)


class RandomPlans:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.made = []

    def column(self, plan):
        return self.random.choice([column for column in plan.columns if column.type == LONG])

    def key(self, plan):
        column = self.column(plan)
        return column if self.random.random() < 0.85 else Call("Add", (column, number(1)), LONG)

    def condition(self, plan):
        name = self.random.choice(["IsNotNull", "IsNotNull", "IsNull", "EqualTo", "LessThan", "In", "GreaterThan"])
        count = {"IsNotNull": 0, "IsNull": 0, "In": 4}.get(name, 1)
        return predicate(name, self.column(plan), *(number(self.random.randrange(12)) for _ in range(count)))

    def scan(self, source=None):
        source = source or self.random.choices(range(len(SIZES)), (1, 4, 6, 6, 8, 8))[0]
        fields = tuple(p.ScanColumn(name, LONG) for name in self.random.sample("abc", self.random.choice([2, 3, 3])))
        # The spans are far too small, so that rules apply. No answer may depend on them.
        scan = p.Scan(source, fields, label=f"t{source}", rows=SIZES[source], spans=(2,) * len(fields))
        return p.filtered(scan, [self.condition(scan) for _ in range(self.random.choice([0, 0, 1, 1, 2]))])

    def plan(self, depth):
        if self.made and self.random.random() < 0.1:
            return self.random.choice(self.made)
        if depth == 0:
            return self.scan()
        makers = [self.join] * 6 + [self.aggregate, self.aggregate, self.filter, self.union, self.top]
        plan = self.random.choice([*makers, self.window, self.rollup, self.star, self.twice])(
            self.plan(depth - 1), depth - 1
        )
        self.made.append(plan)
        return plan

    def narrowed(self, plan):
        return p.Project(plan, tuple(self.column(plan) for _ in range(3)))

    def join(self, left, depth):
        right, kind = self.plan(self.random.randint(0, depth)), self.random.choice(JOINS)
        if self.random.random() < 0.3:
            left, right = right, left
        count = 1 if kind == "null_aware_anti" else self.random.choices((0, 1, 2), (1, 12, 2))[0]
        keys = [tuple(self.key(side) for _ in range(count)) for side in (left, right)]
        condition = None
        if kind != "null_aware_anti" and (count == 0 or self.random.random() < 0.2):
            other = p.Join(left, right, "inner").columns[len(left.types) + self.column(right).index]
            name = self.random.choice(["LessThan", "GreaterThanOrEqual", "EqualTo"] if count else ["EqualTo"])
            condition = predicate(name, *self.random.sample([self.column(left), other], 2))
            condition = predicate("Not", condition) if count and self.random.random() < 0.4 else condition
        join = p.Join(
            left, right, kind, *keys, condition, self.random.choice([None] * 9 + ["left", "right", "shuffle"])
        )
        if kind == "existence":
            return self.narrowed(p.Filter(join, predicate("Or", join.columns[-1], self.condition(left))))
        return self.narrowed(join)

    def aggregate(self, child, _depth):
        keys = tuple(dict.fromkeys(self.key(child) for _ in range(self.random.choices((0, 1, 2), (1, 4, 2))[0])))
        names = self.random.sample(["Sum", "Count", "Count", "Min", "Max"], 2)
        return p.Aggregate(child, keys, tuple(call(n, self.column(child), self.random.random() < 0.25) for n in names))

    def star(self, child, depth):
        """Facts and dimensions, under an aggregate."""
        for _ in range(self.random.randint(1, 3)):
            sides = self.random.sample([child, self.scan()], 2)
            kind = self.random.choice(["inner", "inner", "inner", "left", "right"])
            child = p.Join(*sides, kind, *((self.key(side),) for side in sides))
            child = p.Project(child, tuple(self.key(child) for _ in range(4))) if self.random.random() < 0.5 else child
        counted = AggregateCall(Call("Count", (number(1),), LONG))
        plan = self.aggregate(child, depth)
        return replace(plan, calls=(*plan.calls[: self.random.randint(0, 2)], counted))

    def twice(self, child, _depth):
        """Two scans of one table, each joined with one shared dimension."""
        never = predicate("EqualTo", self.column(child), number(-1))  # It only makes the estimate small.
        dimension = p.Shared(p.Filter(child, predicate("IsNull", Call("If", (never, number(1), number(None)), LONG))))
        source, key, parts = self.random.choice([4, 5]), self.column(dimension), []
        for _ in range(2):
            scan = self.scan(source)
            own = self.random.choice([scan.columns[0], scan.columns[0], self.column(scan)])
            kind = self.random.choice(["inner", "inner", "semi", "right", "left", "anti"])
            parts.append(self.narrowed(p.Join(scan, dimension, kind, (own,), (key,))))
        return p.Union(tuple(parts))

    def rollup(self, child, _depth):
        first, second, value = (self.column(child) for _ in range(3))
        nothing = number(None)
        ways = ((first, second, number(0)), (first, nothing, number(1)), (nothing, nothing, number(3)))
        expand = p.Expand(child, tuple((*way, value) for way in ways))
        return p.Aggregate(
            expand, expand.columns[:3], (call("Sum", expand.columns[3]), call("Count", expand.columns[3]))
        )

    def levels(self, child):
        """Grouping sets of three keys, among which is the finest."""
        child = p.Project(child, tuple(self.column(child) for _ in range(4)))
        *keys, value = child.columns
        hidden = [0, *self.random.choices(range(8), k=self.random.randint(1, 6))]
        ways = (
            (*(number(None) if bits >> place & 1 else key for place, key in enumerate(keys)), number(way), value)
            for way, bits in enumerate(hidden)
        )
        expand = p.Expand(child, tuple(ways))
        calls = (call(name, expand.columns[4]) for name in self.random.choices(["Sum", "Count", "Min"], k=3))
        return p.Aggregate(expand, expand.columns[:4], tuple(calls))

    def alike(self, depth):
        """Aggregates whose inputs differ in one filter."""
        scan, seed, parts = self.scan(), self.random.random(), []
        column, exclusive = self.column(scan), self.random.random() < 0.5
        for place in range(3):
            own = [self.condition(scan) for _ in range(self.random.randint(not exclusive, 2))]
            plan = p.filtered(scan, [predicate("EqualTo", column, number(place))] * exclusive + own)
            same = RandomPlans(seed)
            for _ in range(depth):
                plan = same.join(plan, 0)
            plan = same.aggregate(plan, 0)
            parts.append(replace(plan, calls=(*plan.calls, call("Max", self.column(plan.child)))))
        return p.Union(tuple(parts))

    def first_ranks(self, child):
        child = p.Union((self.narrowed(p.Shared(child)), self.narrowed(self.scan())))
        partition = tuple(self.column(child) for _ in range(self.random.randint(0, 2)))
        ranked = p.Window(child, partition, self.sorted(child).keys[: self.random.randint(1, 2)], (RANK,))
        name, bound = self.random.choice(["LessThan", "LessThanOrEqual", "EqualTo"]), self.random.randint(0, 5)
        return p.Filter(ranked, predicate(name, ranked.columns[-1], number(bound)))

    def window(self, child, _depth):
        total = WindowCall(call("Sum", self.column(child)), Frame(rows=True, lower=None, upper=None))
        return p.Window(child, (self.key(child),) * (self.random.random() < 0.8), (), (total,))

    def filter(self, child, _depth):
        return p.filtered(child, [self.condition(child), self.condition(child)])

    def union(self, child, depth):
        return p.Union((self.narrowed(child), self.narrowed(self.plan(depth))))

    def sorted(self, child):
        """By every column, so that the order is total."""
        columns = self.random.sample(child.columns, len(child.columns))
        return p.Sort(child, tuple(SortKey(c, self.random.random() < 0.5, self.random.random() < 0.5) for c in columns))

    def top(self, child, _depth):
        ordered = self.sorted(child)
        ordered = self.narrowed(ordered) if self.random.random() < 0.4 else ordered
        return p.Limit(ordered, self.random.choice([None, 5, 40]), self.random.choice([0, 0, 3]))
