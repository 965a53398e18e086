"""Runs a suite on Stoker and on other engines, and compares the answers and the times."""

import argparse
from pathlib import Path

from stoker.commands.arguments import positive
from stoker.launch.cache import cache_folder
from stoker.tpch import options as shared
from stoker.tpch.bench import queries
from stoker.tpch.peers import command as peers


def run(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="stoker bench", description=__doc__)
    add = parser.add_argument
    add("suite", choices=["web", "h2o"])
    add("--rows", type=positive, default=5_000_000, metavar="N", help="the size of the data (default: 5000000)")
    add("--data", type=Path, metavar="DIR", help="where generated data is kept (default: in your cache)")
    add("--only", nargs="+", metavar="NAME", help="the queries to run (default: all)")
    shared.add_run_options(parser)
    peers.add_options(parser, default="spark")
    options = parser.parse_args(arguments)
    texts = queries.statements(options.suite)
    if unknown := set(options.only or []) - texts.keys():
        parser.error(f"{options.suite} has {', '.join(texts)}, and not {min(unknown)!r}")
    properties = shared.prepare(options)
    peers.check_installed(options.against)
    folder = (options.data or cache_folder()).absolute() / f"{options.suite}-{options.rows}"
    tables = queries.ensure_tables(options.suite, options.rows, folder)
    chosen = {name: texts[name] for name in options.only or texts}
    return peers.run_against(f"{options.suite}, {options.rows:,} rows", options, tables, chosen, properties)
