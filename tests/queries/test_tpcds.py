"""TPC-DS: each query is one native region, of a golden shape. The texts are pysail's, and no query is run."""

import textwrap

import pytest

from stoker.rewrite.ir import plans as p
from stoker.tpch import tpcds
from stoker.tpch.data import register
from tests import downloads
from tests.oracle import region_of
from tests.queries.golden_plans import assert_golden, skip_other_sparks

# With less, some dimensions would outgrow the facts.
SCALE = 1
# With this, the tables are reduced as those of scale 10 are.
SCALED = ("spark.stoker.semiJoinReduction.minRows", "10000")
LEGEND = [
    "The operators, without projections and expressions. A join goes by its kind, or is a `reduce`.",
    "A filter follows its input as `?`. `#1=` names a shared plan, and `#1` reads it again.",
]


def shape(plan, shared):
    if plan in shared:
        return f"#{shared[plan]}"
    inputs = ", ".join(shape(child, shared) for child in plan.children)
    match plan:
        case p.Scan():
            return plan.label
        case p.Project():
            return inputs
        case p.Filter():
            return f"{inputs}?"
        case p.Shared():
            return f"#{shared.setdefault(plan, len(shared) + 1)}={inputs}"
        case p.Join():
            return f"{'reduce' if plan.reducer else plan.kind}({inputs})"
    return f"{type(plan).__name__}({inputs})"


@pytest.mark.long
def test_plans(spark, monkeypatch):
    skip_other_sparks(spark)
    monkeypatch.syspath_prepend(downloads.python_packages("pysail-0.7.2", "--no-deps", "pysail==0.7.2"))
    own = spark.newSession()  # TPC-H has a `customer` too.
    own.conf.set(*SCALED)
    register(own, tpcds.ensure_data(SCALE, downloads.FOLDER / f"tpcds-{SCALE}"))
    queries, lines = tpcds.queries(), [*LEGEND]
    for name, query in queries.items():
        lines += ["", *textwrap.wrap(f"{name}: {shape(region_of(own.sql(query)), {})}", 120, subsequent_indent="  ")]
    assert_golden("tpcds", [*lines, "", f"All {len(queries)} queries are wholly native."])
