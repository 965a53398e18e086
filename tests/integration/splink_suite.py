"""Splink, which joins a small table to itself and scores the pairs by Scala UDFs. `test_launch.py` runs this."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tests.integration.client_runs import install, on_both
from tests.oracle import assert_same_rows

install("splink", "splink==5.0.*")
PEOPLE = 20_000


def write_people(path):
    """One in five is there twice, with a slip in the first name."""
    draw = np.random.default_rng(1)

    def words(count):
        return draw.choice(["".join(draw.choice(list("aeioubdklmnrst"), 7)) for _ in range(count)], PEOPLE)

    people = pa.table({"first": words(2000), "last": words(1000), "city": words(600), "born": words(5000)})
    again = people[: PEOPLE // 5]
    again = again.set_column(0, "first", pa.array(name[:-1] + "x" for name in again["first"].to_pylist()))
    both = pa.concat_tables([people, again])
    pq.write_table(both.append_column("unique_id", pa.array(range(len(both)))), path)


def test_deduplication(tmp_path, monkeypatch):
    from splink import Linker, SettingsCreator, block_on
    from splink import comparison_library as compare
    from splink.backends.spark import SparkAPI, similarity_jar_location

    def work(spark):
        spark.sparkContext.setCheckpointDir(str(tmp_path / "checkpoints"))
        settings = SettingsCreator(
            link_type="dedupe_only",
            comparisons=[
                compare.JaroWinklerAtThresholds("first", 0.9),
                compare.LevenshteinAtThresholds("last", 1),
                compare.ExactMatch("city").configure(term_frequency_adjustments=True),
                compare.ExactMatch("born"),
            ],
            blocking_rules_to_generate_predictions=[block_on("last"), block_on("city")],
            max_iterations=2,
        )
        people = SparkAPI(spark_session=spark).register(spark.read.parquet(f"{tmp_path}/people.parquet"))
        linker = Linker(people, settings)
        linker.training.estimate_probability_two_random_records_match([block_on("last", "born")], recall=0.9)
        linker.training.estimate_parameters_using_expectation_maximisation(block_on("city"), fix_u_probabilities=False)
        pairs = linker.inference.predict(threshold_match_probability=0.5).as_spark_dataframe()
        return pairs.select("unique_id_l", "unique_id_r", "match_weight").collect()

    write_people(tmp_path / "people.parquet")
    monkeypatch.setenv("PYSPARK_SUBMIT_ARGS", f"--jars {similarity_jar_location()} pyspark-shell")
    wanted, got, share = on_both(work, tmp_path)
    assert len(got) > PEOPLE // 10
    assert_same_rows(wanted, got)
    assert share >= 0.15  # The self-joins. The other queries are small, or spend their time in UDFs and `pow`.
