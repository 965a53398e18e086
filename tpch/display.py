"""The benchmark on a terminal: progress on standard error, and the table on standard output."""

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

from stoker.tpch.results import QueryResult, Results


def progress() -> Progress:
    columns = (TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    return Progress(*columns, console=Console(stderr=True, highlight=False), transient=True, refresh_per_second=2)


def line(query: QueryResult) -> str:
    times = f"Spark {query.spark_seconds:6.2f} s   Stoker {query.stoker_seconds:6.2f} s   {query.speedup:5.1f}x"
    return (
        f"{query.name:<4} {times}   {query.where}, {'equal' if query.equal else 'DIFFERENT'}{_against_parquet(query)}"
    )


def _against_parquet(timed: QueryResult | Results) -> str:
    seconds = timed.parquet_seconds
    return f", {timed.stoker_seconds / seconds:.2f} times its {seconds:.2f} s on plain Parquet" if seconds else ""


def print_table(results: Results) -> None:
    count = len(results.queries)
    native = sum(query.where == "native" for query in results.queries)
    equal = sum(query.equal for query in results.queries)
    table = Table(title=results.title, box=box.SIMPLE, show_footer=True)
    table.add_column("Query", "Total")
    for header, total in zip(("Spark s", "Stoker s", "Speed-up"), _figures(results), strict=True):
        table.add_column(header, total, justify="right")
    table.add_column("Ran", f"{native} of {count} native")
    table.add_column("Answer", f"{equal} of {count} equal")
    for query in results.queries:
        table.add_row(query.name, *_figures(query), query.where, "[green]equal" if query.equal else "[red]DIFFERENT")
    Console().print(table)
    if results.parquet_seconds:
        print(f"Stoker took {results.stoker_seconds:.2f} s{_against_parquet(results)}.")
    for query in results.queries:
        for reason in query.reruns:
            print(f"{query.name} was rerun on Spark: {reason}")
        if not query.equal:
            print(f"{query.name} differs: {query.difference}")


def _figures(timed: QueryResult | Results) -> tuple[str, str, str]:
    return f"{timed.spark_seconds:.2f}", f"{timed.stoker_seconds:.2f}", f"{timed.speedup:.1f}x"
