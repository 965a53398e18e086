"""`--against`."""

import json
import re

import pytest

from stoker.answers.rows import same_across_engines
from stoker.launch.errors import StokerError
from stoker.tpch.peers.engines import Rig
from stoker.tpch.peers.standings import contest
from tests.entry.processes import STOKER, run

RIG = Rig({}, 1, 512, {})


def test_failures_and_time_limits_cost_only_their_own_query():
    queries = {
        "a": "SELECT 1",
        "endless": "SELECT sum(sin(i)) FROM range(1e15::BIGINT) t(i)",
        "bad": "SELECT x",
        "b": "SELECT 2",
    }
    timings = contest(["duckdb"], RIG, queries, rounds=2, limit=3)["duckdb"]
    assert [len(timing.runs) for timing in timings.values()] == [2, 1, 1, 2]
    assert (timings["endless"].failure, timings["endless"].median) == ("it took over 3 s", 3)
    assert "Binder Error" in timings["bad"].failure


def test_engine_that_cannot_start_is_named():
    with pytest.raises(StokerError, match=r"duckdb did not start: .*absent"):
        contest(["duckdb"], Rig({"t": "/absent.parquet"}, 1, 512, {}), {"a": "SELECT 1"}, 1, 10)


def test_answers_agree_in_any_order_and_to_a_few_digits():
    assert same_across_engines([["a", 1, 0.333333], ["b", None, 2.0]], [["b", None, 2], ["a", 1.0, 1 / 3]])
    assert not same_across_engines([["a", 1]], [["a", 1.01]])
    assert not same_across_engines([["a", 1]], [["a", 1], ["a", 1]])


def test_comet_needs_its_own_spark(machine, cli):
    assert "Comet needs Spark 4.1" in cli("tpch", "--against", "comet").refused()


@pytest.mark.long
def test_against_spark_and_duckdb(tmp_path):
    options = ["--scale", "0.01", "--queries", "1,3", "--rounds", "2", "--memory", "4g", "--data", tmp_path]
    run(
        *STOKER,
        "tpch",
        "--against",
        "duckdb,spark",
        *options,
        "--json",
        tmp_path / "out.json",
        "--chart",
        tmp_path / "out.svg",
    )
    engines = json.loads((tmp_path / "out.json").read_text())["engines"]
    assert list(engines) == ["spark", "stoker", "duckdb"]
    assert all((len(t["runs"]), t["differs"]) == (2, False) for timings in engines.values() for t in timings.values())


@pytest.mark.parametrize(("warm", "warm_ups"), [(False, ["a"]), (True, ["a", "b"])])
def test_warm_ups_are_not_timed(capsys, warm, warm_ups):
    timings = contest(["duckdb"], RIG, {"a": "SELECT 1", "b": "SELECT 2"}, 1, 60, warm)["duckdb"]
    assert [len(timing.runs) for timing in timings.values()] == [1, 1]
    assert re.findall(r"(\w+), to warm up", capsys.readouterr().err) == warm_ups
