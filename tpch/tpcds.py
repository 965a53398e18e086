"""Runs TPC-DS on Stoker and on other engines. The queries are read from the pysail package, which must be installed."""

import argparse
import importlib.util
import re
from pathlib import Path

from stoker.launch.cache import cache_folder
from stoker.launch.errors import StokerError
from stoker.tpch import options as shared
from stoker.tpch.data import generate
from stoker.tpch.peers import command as peers

_TABLES = """call_center catalog_page catalog_returns catalog_sales customer customer_address customer_demographics
    date_dim household_demographics income_band inventory item promotion reason ship_mode store store_returns
    store_sales time_dim warehouse web_page web_returns web_sales web_site"""


def queries() -> dict[str, str]:
    """`q1` to `q99`. The second query of a pair is `q14b`, and so on."""
    spec = importlib.util.find_spec("pysail")
    if not spec or not spec.origin:
        raise StokerError("the TPC-DS queries come with pysail: pip install pysail")
    found: dict[str, str] = {}
    for number in range(1, 100):
        text = (Path(spec.origin).parent / "data" / "tpcds" / "queries" / f"q{number}.sql").read_text("utf-8")
        statements = [part for part in re.sub("--.*", "", text).split(";") if part.strip()]
        found |= dict(zip((f"q{number}", f"q{number}b"), statements, strict=False))
    return found


def ensure_data(scale: float, folder: Path | None) -> dict[str, Path]:
    folder = (folder or cache_folder() / f"tpcds-{scale:g}").absolute()
    tables = {name: folder / f"{name}.parquet" for name in _TABLES.split()}
    if missing := [name for name, path in tables.items() if not path.exists()]:
        generate("tpcds", missing, scale, folder)
    return tables


def run(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="stoker tpcds", description=__doc__)
    shared.add_options(parser)
    peers.add_options(parser, default="spark")
    options = parser.parse_args(arguments)
    texts = queries()
    names = shared.chosen_queries(parser, options, list(texts))
    properties = shared.prepare(options)
    peers.check_installed(options.against)
    tables = ensure_data(options.scale, options.data)
    rig, chosen = peers.rig_for(options, tables, properties), {name: texts[name] for name in names}
    return peers.run_against(f"TPC-DS at scale {options.scale:g}", options, rig, chosen, ranked=True)
