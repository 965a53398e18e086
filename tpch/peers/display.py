"""The standings as a table and as a chart.

Where the engines are `ranked`, as on TPC, a failure counts as the time limit. Elsewhere an engine may lack what a job
needs, so one that failed has no total.
"""

from collections.abc import Mapping
from pathlib import Path

from stoker.tpch.peers.standings import Standings, Timing


def _total(timings: Mapping[str, Timing]) -> float:
    return sum(timing.median for timing in timings.values())


def _cell(timing: Timing) -> str:
    if timing.failure:
        return "failed"
    spread = f" ±{(max(timing.runs) - min(timing.runs)) / 2:.2f}" if len(timing.runs) > 1 else ""
    return f"{timing.median:.2f}{spread}{' differs' * timing.differs}"


def _speedup(standings: Standings, *names: str) -> str:
    """Spark's time for these over Stoker's, if both have one."""
    if "spark" not in standings:
        return ""
    spark, stoker = ({name: standings[engine][name] for name in names} for engine in ("spark", "stoker"))
    if any(timing.failure for timing in (*spark.values(), *stoker.values())):
        return ""
    return "differs" if any(t.differs for t in stoker.values()) else f"{_total(spark) / _total(stoker):.1f}x"


def print_table(title: str, standings: Standings, ranked: bool) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    names = list(standings["stoker"])
    table = Table(title=f"{title}: median seconds", box=box.SIMPLE, show_footer=True)
    table.add_column("Query" if ranked else "Name", "Total")
    for engine, timings in standings.items():
        whole = ranked or not any(timing.failure for timing in timings.values())
        table.add_column(engine, f"{_total(timings):.2f}" * whole, justify="right")
    if gains := "spark" in standings:
        table.add_column("Stoker's speed-up", _speedup(standings, *names), justify="right")
    for name in names:
        cells = [_cell(timings[name]) for timings in standings.values()]
        table.add_row(name, *cells, *[_speedup(standings, name)] * gains)
    Console(width=120).print(table)
    for engine, timings in standings.items():
        for name, timing in timings.items():
            if timing.failure:
                print(f"{engine} failed {name}{', which counts as the time limit' * ranked}: {timing.failure}")


def save_chart(title: str, standings: Standings, ranked: bool, path: Path) -> None:
    from stoker.tpch import chart

    def bar(engine: str, name: str) -> chart.Bar:
        if (timing := standings[engine][name]).failure:
            return chart.Bar(None, "failed")
        return chart.Bar(timing.median, "differs" * timing.differs or _speedup(standings, name) * (engine == "stoker"))

    if ranked:
        chart.save_ranking(title, {engine: _total(timings) for engine, timings in standings.items()}, path)
    else:
        names = list(standings["stoker"])
        chart.save_bars(title, names, {engine: [bar(engine, name) for name in names] for engine in standings}, path)
