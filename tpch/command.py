"""Runs TPC-H on Spark and on Stoker, and compares the answers and the times. Exits with 1 if an answer differs."""

import argparse
from collections.abc import Mapping
from pathlib import Path

from stoker import __version__
from stoker.launch.installation import find_spark, use_own_pyspark
from stoker.tpch import options as shared
from stoker.tpch.data import ensure_data
from stoker.tpch.formats import FORMATS, Lakehouse
from stoker.tpch.peers import command as peers
from stoker.tpch.results import Results
from stoker.tpch.workload import NAMES, queries


def run(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="stoker tpch", description=__doc__)
    shared.add_options(parser)
    parser.add_argument("--master", metavar="URL", help="Spark's master (default: local[*])")
    parser.add_argument(
        "--format", choices=["parquet", *FORMATS], default="parquet", help="the kind of tables (default: parquet)"
    )
    peers.add_options(parser, default=None)
    options = parser.parse_args(arguments)
    if options.against and options.master:
        parser.error("--against runs every engine on this machine, so it takes no --master")
    format_ = FORMATS.get(options.format)
    if options.against and format_:
        parser.error("--against runs every engine on Parquet files, so it takes no other --format")
    names = shared.chosen_queries(parser, options, NAMES)
    package = format_.package_for(find_spark()) if format_ else ""
    properties = shared.prepare(options)
    peers.check_installed(options.against or [])
    tables = ensure_data(options.scale, options.data)
    known = queries(options.scale)
    texts = {name: known[name] for name in names}
    if options.against:
        rig = peers.rig_for(options, tables, properties)
        return peers.run_against(f"TPC-H at scale {options.scale:g}", options, rig, texts, ranked=True)
    use_own_pyspark(find_spark())
    lakehouse = Lakehouse(format_, package, tables) if format_ else None
    defaults = {"spark.master": options.master or "local[*]"} | (lakehouse.properties if lakehouse else {})
    results = _benchmark(options, defaults | properties, tables, texts, lakehouse)
    _publish(results, options.json, options.chart)
    return 0 if results.equal else 1


def _benchmark(
    options: argparse.Namespace,
    properties: Mapping[str, str],
    tables: Mapping[str, Path],
    texts: Mapping[str, str],
    lakehouse: Lakehouse | None,
) -> Results:
    from stoker.tpch import benchmark, display

    names, measured = list(texts), []
    with benchmark.session(properties, tables, lakehouse) as spark, display.progress() as progress:
        parquet = benchmark.beside(spark, tables) if lakehouse else None
        task = progress.add_task("warm-up", total=len(names))
        benchmark.measure(spark, names[0], texts[names[0]], 1, parquet)
        for turn, name in enumerate(names):
            progress.update(task, description=name)
            measured.append(benchmark.measure(spark, name, texts[name], options.rounds, parquet, turn))
            progress.console.print(display.line(measured[-1]))
            progress.advance(task)
        master, cores = properties["spark.master"], spark.sparkContext.defaultParallelism
        return Results(
            options.scale, options.rounds, master, cores, spark.version, __version__, measured, options.format
        )


def _publish(results: Results, json: Path | None, chart: Path | None) -> None:
    from stoker.tpch.display import print_table

    print_table(results)
    with shared.writing_results():
        if json:
            json.write_text(results.to_json(), "utf-8")
        if chart:
            from stoker.tpch.chart import save_chart

            save_chart(results, chart)
