"""The standings as a table and as a chart."""

from collections.abc import Mapping
from pathlib import Path

from stoker.tpch.peers.standings import Timing

_Standings = dict[str, dict[str, Timing]]


def _total(timings: Mapping[str, Timing]) -> float:
    return sum(timing.median for timing in timings.values())


def _cell(timing: Timing) -> str:
    if timing.failure:
        return "failed"
    spread = f" ±{(max(timing.runs) - min(timing.runs)) / 2:.2f}" if len(timing.runs) > 1 else ""
    return f"{timing.median:.2f}{spread}{' differs' * timing.differs}"


def print_table(title: str, standings: _Standings) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(title=f"{title}: median seconds", box=box.SIMPLE, show_footer=True)
    table.add_column("Query", "Total")
    for engine, timings in standings.items():
        table.add_column(engine, f"{_total(timings):.2f}", justify="right")
    for name in standings["stoker"]:
        table.add_row(name, *(_cell(timings[name]) for timings in standings.values()))
    Console(width=120).print(table)
    for engine, timings in standings.items():
        for name, timing in timings.items():
            if timing.failure:
                print(f"{engine} failed {name}, which counts as the time limit: {timing.failure}")


def save_chart(title: str, standings: _Standings, path: Path) -> None:
    from matplotlib.figure import Figure

    totals = dict(
        sorted(((engine, _total(timings)) for engine, timings in standings.items()), key=lambda pair: -pair[1])
    )
    figure = Figure(figsize=(7, 1.2 + 0.45 * len(totals)), layout="constrained")
    axes = figure.subplots()
    colours = ["#d9480f" if engine == "stoker" else "#9aa5b1" for engine in totals]
    axes.bar_label(axes.barh(list(totals), list(totals.values()), color=colours), fmt="%.1f s", padding=3)
    axes.set(title=title, xlabel="seconds for all queries")
    axes.margins(x=0.12)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=150)
