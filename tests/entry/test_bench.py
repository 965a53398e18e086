"""`stoker bench`."""

import json
import re

import pyarrow.parquet as pq
import pytest

from stoker.launch.errors import StokerError
from stoker.tpch.bench import command, jobs, queries
from stoker.tpch.peers import display
from stoker.tpch.peers.standings import Timing
from tests.entry.processes import STOKER, run


def bench(folder, suite, *options):
    """The timings by engine and name, of a run at a tiny size that offloads all it can."""
    small = ["--rows", "3000", "--memory", "4g", "--conf", "spark.stoker.minInputBytes=0", "--data", folder]
    run(*STOKER, "bench", suite, *small, *options, "--json", folder / "out.json", "--chart", folder / "out.svg")
    assert suite in (folder / "out.svg").read_text()
    return json.loads((folder / "out.json").read_text())["engines"]


def assert_all_equal(engines, names):
    for timings in engines.values():
        assert {name: (t["failure"], t["differs"]) for name, t in timings.items()} == dict.fromkeys(
            names, (None, False)
        )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["webs"], "invalid choice"),
        (["hard", "--only", "q1"], "hard has first_look, latest_of_hot_key, "),
        (["batch", "--against", "duckdb"], "duckdb runs only the suites of queries"),
        (["web", "--rows", "0"], "--rows"),
    ],
)
def test_bad_usage(cli, arguments, message):
    outcome = cli("bench", *arguments)
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err


def test_tables_are_repeatable_and_kept(tmp_path):
    first, second = (queries.ensure_tables("h2o", 2000, tmp_path / name) for name in "ab")
    assert [path.read_bytes() for path in first.values()] == [path.read_bytes() for path in second.values()]
    first["small"].write_text("kept")
    first["large"].unlink()
    assert queries.ensure_tables("h2o", 2000, tmp_path / "a")["small"].read_text() == "kept"
    assert pq.read_metadata(first["large"]).num_rows == 2000


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StokerError, match=r"can't be kept in .*file"):
        queries.ensure_tables("web", 10, tmp_path / "file" / "web")


def test_an_engine_that_failed_has_no_total(capsys):
    standings = {
        "spark": {"a": Timing([4.0]), "b": Timing([2.0])},
        "stoker": {"a": Timing([1.0]), "b": Timing([1.0])},
        "sail": {"a": Timing([0.5], differs=True), "b": Timing([600.0], "no RDDs")},
    }
    display.print_table("jobs", standings, ranked=False)
    text = re.sub(" +", " ", capsys.readouterr().out)
    for line in ("a 4.00 1.00 0.50 differs 4.0x", "b 2.00 1.00 failed 2.0x", "Total 6.00 2.00 3.0x", "b: no RDDs"):
        assert line in text


@pytest.mark.long
@pytest.mark.parametrize("suite", command.QUERY_SUITES)
def test_queries(tmp_path, suite):
    engines = bench(tmp_path, suite, "--against", "spark,duckdb")
    assert list(engines) == ["spark", "stoker", "duckdb"]
    assert_all_equal(engines, queries.statements(suite))


@pytest.mark.long
@pytest.mark.parametrize("suite", ["batch", "python", "hard"])
def test_jobs(tmp_path, suite):
    assert_all_equal(bench(tmp_path, suite), jobs.names(suite))
