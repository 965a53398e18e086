"""Runs a suite on Stoker, on Spark and on other engines, and compares the answers and the times."""

import argparse
from pathlib import Path

from stoker.commands.arguments import positive
from stoker.launch.cache import cache_folder
from stoker.launch.installation import find_spark
from stoker.tpch import options as shared
from stoker.tpch.bench import jobs, queries
from stoker.tpch.peers import command as peers
from stoker.tpch.peers.engines import TIME_ZONE

# Each suite's rows, unless the user says otherwise.
QUERY_SUITES = {"web": 5_000_000, "h2o": 5_000_000}
JOB_SUITES = {"batch": 500_000, "python": 2_000_000, "lakehouse": 500_000, "hard": 1_000_000}


def run(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="stoker bench", description=__doc__)
    add = parser.add_argument
    add("suite", choices=[*QUERY_SUITES, *JOB_SUITES])
    add("--rows", type=positive, metavar="N", help="the size of the data (default: by suite)")
    add("--data", type=Path, metavar="DIR", help="where generated data is kept (default: in your cache)")
    add("--only", nargs="+", metavar="NAME", help="the queries or jobs to run (default: all)")
    shared.add_run_options(parser)
    peers.add_options(parser, default="spark")
    options = parser.parse_args(arguments)
    suite, rows = options.suite, options.rows or (QUERY_SUITES | JOB_SUITES)[options.suite]
    texts = queries.statements(suite) if suite in QUERY_SUITES else {}
    known = list(texts) or jobs.names(suite)
    if unknown := set(chosen := options.only or known) - set(known):
        parser.error(f"{suite} has {', '.join(known)}, and not {min(unknown)!r}")
    if suite in JOB_SUITES and "duckdb" in options.against:
        parser.error(f"duckdb runs only the suites of queries: {' and '.join(QUERY_SUITES)}")
    defaults = {TIME_ZONE: "UTC"}
    if suite == "lakehouse":
        defaults |= jobs.lakehouse_properties(find_spark())
    properties = defaults | shared.prepare(options)
    peers.check_installed(options.against)
    folder = (options.data or cache_folder()).absolute() / f"{suite}-{rows}"
    rig = peers.rig_for(options, queries.ensure_tables(suite, rows, folder) if texts else {}, properties)
    work = {name: texts[name] for name in chosen} if texts else jobs.ensure_jobs(suite, chosen, rows, folder, rig)
    return peers.run_against(f"{suite}, {rows:,} rows", options, rig, work, ranked=False)
