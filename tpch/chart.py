"""The benchmarks as bar charts, each in the format that its path's suffix names."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stoker.tpch.results import Results

_COLOURS = {"stoker": "#d9480f", "spark": "#9aa5b1", "comet": "#52606d", "sail": "#4c8bc4", "duckdb": "#e6b422"}


def _axes(title: str, width: float, height: float) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, height), layout="constrained")
    axes = figure.subplots()
    axes.set_title(title)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


class Bar(NamedTuple):
    """Without `seconds`, the engine failed."""

    seconds: float | None
    mark: str = ""


def save_bars(title: str, names: Sequence[str], engines: Mapping[str, Sequence[Bar]], path: Path) -> None:
    """A group for each name, with a bar for each engine."""
    width = 0.8 / len(engines)
    figure, axes = _axes(title, max(7, 1 + 0.55 * len(names)), 4.5)
    for place, (engine, bars) in enumerate(engines.items()):
        heights = [bar.seconds or 0 for bar in bars]
        label = engine if any(bar.seconds is None for bar in bars) else f"{engine}, {sum(heights):.1f} s"
        middles = [x - 0.4 + width * (place + 0.5) for x in range(len(names))]
        drawn = axes.bar(middles, heights, width, color=_COLOURS[engine.lower()], label=label)
        axes.bar_label(drawn, [bar.mark for bar in bars], padding=3, rotation=90, fontsize=8)
    slanted = max(map(len, names)) > 4
    axes.set_xticks(range(len(names)), names, rotation=35 * slanted, ha="right" if slanted else "center")
    axes.set_ylabel("seconds")
    axes.margins(x=0.01, y=0.14)
    figure.legend(loc="outside lower center", ncols=len(engines), frameon=False)
    figure.savefig(path, dpi=150)


def save_chart(results: Results, path: Path) -> None:
    queries = results.queries
    engines = {
        "Spark": [Bar(query.spark_seconds) for query in queries],
        "Stoker": [Bar(q.stoker_seconds, f"{q.speedup:.1f}x" if q.equal else "differs") for q in queries],
    }
    save_bars(f"{results.title}: {results.speedup:.1f}x", [query.name for query in queries], engines, path)


def save_ranking(title: str, totals: Mapping[str, float], path: Path) -> None:
    """A bar for each engine, with the fastest on top."""
    engines = sorted(totals, key=lambda engine: -totals[engine])
    figure, axes = _axes(title, 7, 1.2 + 0.45 * len(engines))
    colours = [_COLOURS[engine if engine == "stoker" else "spark"] for engine in engines]
    axes.bar_label(axes.barh(engines, [totals[engine] for engine in engines], color=colours), fmt="%.1f s", padding=3)
    axes.set_xlabel("seconds for all queries")
    axes.margins(x=0.12)
    figure.savefig(path, dpi=150)
