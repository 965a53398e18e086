"""The benchmarks as bar charts, each in the format that its path's suffix names."""

from collections.abc import Mapping, Sequence
from pathlib import Path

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


def save_bars(
    title: str, names: Sequence[str], seconds: Mapping[str, Sequence[float | None]], notes: Sequence[str], path: Path
) -> None:
    """A bar for each engine in each name's group, with a note above. None stands for a failure."""
    width = 0.8 / len(seconds)
    figure, axes = _axes(title, max(7, 1 + 0.55 * len(names)), 4.5)
    for place, (engine, times) in enumerate(seconds.items()):
        heights = [time or 0 for time in times]
        label = engine if None in times else f"{engine}, {sum(heights):.1f} s"
        middles = [x - 0.4 + width * (place + 0.5) for x in range(len(names))]
        bars = axes.bar(middles, heights, width, color=_COLOURS[engine.lower()], label=label)
        axes.bar_label(bars, ["failed" * (time is None) for time in times], padding=2, rotation=90, fontsize=7)
    for x, note in enumerate(notes):
        top = max(times[x] or 0 for times in seconds.values())
        axes.annotate(note, (x, top), xytext=(0, 3), textcoords="offset points", ha="center", fontsize=8)
    slanted = max(map(len, names)) > 4
    axes.set_xticks(range(len(names)), names, rotation=35 * slanted, ha="right" if slanted else "center")
    axes.set_ylabel("seconds")
    axes.margins(x=0.01, y=0.08)
    figure.legend(loc="outside lower center", ncols=len(seconds), frameon=False)
    figure.savefig(path, dpi=150)


def save_chart(results: Results, path: Path) -> None:
    queries = results.queries
    seconds = {"Spark": [q.spark_seconds for q in queries], "Stoker": [q.stoker_seconds for q in queries]}
    notes = [f"{query.speedup:.1f}x" if query.equal else "differs" for query in queries]
    save_bars(f"{results.title}: {results.speedup:.1f}x", [query.name for query in queries], seconds, notes, path)


def save_ranking(title: str, totals: Mapping[str, float], path: Path) -> None:
    """A bar for each engine, with the fastest on top."""
    engines = sorted(totals, key=lambda engine: -totals[engine])
    figure, axes = _axes(title, 7, 1.2 + 0.45 * len(engines))
    colours = [_COLOURS[engine if engine == "stoker" else "spark"] for engine in engines]
    axes.bar_label(axes.barh(engines, [totals[engine] for engine in engines], color=colours), fmt="%.1f s", padding=3)
    axes.set_xlabel("seconds for all queries")
    axes.margins(x=0.12)
    figure.savefig(path, dpi=150)
