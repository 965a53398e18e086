"""One bad file costs its own task, and the answer is still Spark's."""

import gzip
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import stoker
from tests.oracle import STOCK, answer, compare, configured, place
from tests.queries.test_spark_readers import LEGACY, saved

FILES, ROWS = 8, 12_000
SEVERAL_TASKS = {"spark.stoker.singleTask.maxBytes": "0", "spark.stoker.task.bytes": "96k"}
FORGIVING = SEVERAL_TASKS | {"spark.sql.files.ignoreCorruptFiles": "true"}


def numbered(number, rows=ROWS):
    ids = range(number * rows, (number + 1) * rows)
    return pa.table({"id": ids, "s": [f"text {n}" for n in ids]})


def parquet_files(folder):
    for number in range(FILES):
        (part := folder / f"p={number % 2}").mkdir(exist_ok=True)
        pq.write_table(numbered(number), part / f"{number}.parquet", row_group_size=ROWS // 6, use_dictionary=False)
    return folder / "p=1" / "3.parquet"


def reader(spark, folder, kind="parquet", schema="id long, s string", **options):
    return lambda: spark.read.load(str(folder), kind, schema, **options)


def check_few_retried(report, words):
    (note,) = (note for note in report.decisions if words in note)
    redone, _, tasks = note.partition(words)[2].split()[:3]
    assert 0 < int(redone) == report.metrics["retriedTasks"] < int(tasks)


def with_bad_text(path, rows):
    texts = pa.array([*(b"text %d" % n for n in range(rows - 1)), b"caf\xe9"]).view(pa.string())
    pq.write_table(pa.table({"id": range(-rows, 0), "s": texts}), path)


def test_text_that_is_not_utf8(spark, tmp_path):
    with_bad_text(parquet_files(tmp_path), ROWS)
    table = reader(spark, tmp_path)

    def query():
        return table().where("id % 50 IN (-1, 1)").selectExpr("p", "id", "binary(s)", "length(s)")

    check_few_retried(compare(spark, query, settings=SEVERAL_TASKS), "reader and code redid")


@pytest.mark.long
def test_redone_task_gives_arrow_like_the_others(spark, tmp_path):
    with_bad_text(parquet_files(tmp_path), ROWS)
    plain = "id", "length(s)", "string(id) text", "timestamp_seconds(id)", "decimal(id) exact"
    frame = reader(spark, tmp_path)().where("id % 50 IN (-1, 1)")
    arrow = SEVERAL_TASKS | {"spark.sql.execution.arrow.pyspark.enabled": "true"}
    for chosen in (plain, (*plain, "array(id, NULL)", "struct(p)")):
        with configured(spark, arrow | STOCK):
            wanted = frame.selectExpr(*chosen).toPandas()
        with configured(spark, arrow):
            got = (native := frame.selectExpr(*chosen)).toPandas()
        assert got.sort_values("id").to_csv(index=False) == wanted.sort_values("id").to_csv(index=False)
        check_few_retried(stoker.report(native), "reader and code redid")


@pytest.mark.long
def test_blocks_that_a_failed_task_has_sent_are_dropped(spark, tmp_path):
    """The bad text is in the file's last row."""
    rows = 1_200_000
    for number in range(2):
        pq.write_table(numbered(number, rows), tmp_path / f"{number}.parquet")
    with_bad_text(tmp_path / "2.parquet", rows)
    settings = {"spark.stoker.task.bytes": "8m", "spark.sql.execution.arrow.pyspark.enabled": "true"}
    frame = reader(spark, tmp_path)().selectExpr("id", "length(s)")
    with configured(spark, SEVERAL_TASKS | settings):
        assert sorted(frame.toPandas()["id"]) == list(range(-rows, 2 * rows))
    assert place(stoker.report(frame)) == "native"
    check_few_retried(stoker.report(frame), "reader and code redid")


def damage(path, group):
    chunk = pq.read_metadata(path).row_group(group).column(0)
    with path.open("r+b") as file:
        file.seek(chunk.data_page_offset)
        file.write(b"\xff" * 64)


@pytest.mark.long
@pytest.mark.parametrize("piece", ["128m", "40k"], ids=["whole files", "Spark cuts them"])
def test_damaged_page_is_ignored_as_on_spark(spark, tmp_path, piece):
    damage(parquet_files(tmp_path), 2)
    table, settings = reader(spark, tmp_path), FORGIVING | {"spark.sql.files.maxPartitionBytes": piece}
    check_few_retried(compare(spark, lambda: table().where("id % 9 = 0"), settings=settings), "code redid")
    totals = compare(spark, lambda: table().groupBy("p").agg({"id": "sum", "s": "max"}), settings=settings)
    check_few_retried(totals, "reader fed")
    assert answer(spark, lambda: table().selectExpr("count(id)"), settings | STOCK).rows[0][0] < FILES * ROWS


@pytest.mark.long
def test_damaged_page_in_a_file_that_ranges_of_a_key_share(spark, tmp_path):
    for name in "ab":
        pq.write_table(pa.table({"id": range(800_000)}), tmp_path / name, 10_000, use_dictionary=False)
    settings = FORGIVING | {"spark.stoker.task.bytes": "1m", "spark.sql.autoBroadcastJoinThreshold": "-1"}
    query = f"SELECT count(*), sum(id) FROM parquet.`{tmp_path}/a` JOIN parquet.`{tmp_path}/b` USING (id)"
    assert any("ranges of id" in note for note in compare(spark, query, settings=settings).decisions)
    damage(tmp_path / "a", 65)
    assert any("reader fed" in note for note in compare(spark, query, settings=settings).decisions)


@pytest.mark.long
def test_damaged_page_gives_sparks_error(spark, tmp_path):
    damage(parquet_files(tmp_path), 2)
    table = reader(spark, tmp_path)
    for query in (lambda: table().where("id % 9 = 0"), lambda: table().groupBy("p").sum("id")):
        compare(spark, query, "rerun", settings=SEVERAL_TASKS, raises=answer(spark, query, STOCK).error or "an error")


@pytest.mark.long
def test_error_in_one_file_is_sparks(spark, tmp_path):
    parquet_files(tmp_path)
    table = reader(spark, tmp_path)
    compare(spark, lambda: table().selectExpr("1 / (id - 5)"), "rerun", settings=SEVERAL_TASKS, raises="DIVIDE_BY_ZERO")


@pytest.mark.long
def test_write_past_a_damaged_page(spark, tmp_path):
    (source := tmp_path / "in").mkdir()
    damage(parquet_files(source), 2)
    frame, wanted = reader(spark, source)(), answer(spark, reader(spark, source), FORGIVING | STOCK).rows
    with configured(spark, FORGIVING):
        frame.write.parquet(str(tmp_path / "out"))
    assert sorted(pq.read_table(tmp_path / "out")["id"].to_pylist()) == sorted(row.id for row in wanted)
    assert place(stoker.report(frame)) == "native"
    check_few_retried(stoker.report(frame), "reader fed")


@pytest.mark.long
def test_old_calendar_costs_only_the_tasks_that_meet_it(spark, tmp_path):
    rows = "SELECT xxhash64(id) id, date_add(DATE '{}-01-01', int(id % 99)) d FROM range(0, {}, 1, {})"
    saved(spark, rows.format(2000, FILES * ROWS, FILES), tmp_path)
    saved(spark, rows.format(1200, 100, 1), tmp_path, settings=LEGACY)
    report = compare(spark, f"SELECT year(d), max(id) FROM parquet.`{tmp_path}` GROUP BY 1", settings=SEVERAL_TASKS)
    assert report.metrics["retriedTasks"] == 1


@pytest.mark.long
@pytest.mark.parametrize("kind", ["csv", "json"])
def test_truncated_text_among_files_that_are_cut(spark, tmp_path, kind):
    line, noise = "{},x{}\n" if kind == "csv" else '{{"id": {}, "s": "x{}"}}\n', random.Random(0)
    texts = ["".join(line.format(n, noise.random()) for n in range(part, 30_000, 6)).encode() for part in range(6)]
    for number, text in enumerate(texts[1:]):
        (tmp_path / f"{number}.{kind}").write_bytes(text)
    (tmp_path / f"cut.{kind}.gz").write_bytes(gzip.compress(texts[0])[:-9000])
    table = reader(spark, tmp_path, kind)
    check_few_retried(compare(spark, lambda: table().where("id % 7 = 0"), settings=FORGIVING), "code redid")
    check_few_retried(compare(spark, lambda: table().groupBy().sum("id"), settings=FORGIVING), "reader fed")
