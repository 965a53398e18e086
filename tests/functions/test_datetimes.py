import pytest

from tests import oracle
from tests.functions import values
from tests.functions.harness import Group, check, each_group, guarded

DATE_FIELDS = ["year", "quarter", "month", "weekofyear", "dayofyear", "day", "dayofweek", "weekday", "last_day"]
DATES = [
    *(f"{field}(dt1)" for field in [*DATE_FIELDS, "unix_date"]),
    *(f"trunc(dt1, '{unit}')" for unit in ("year", "MM", "quarter", "week", "day")),
    *("extract(YEAROFWEEK FROM dt1)", "date_from_unix_date(k1)", "datediff(dt1, dt2)", "next_day(dt1, 'tu')"),
    *(
        "date_add(dt1, k1)",
        "date_sub(dt1, k1)",
        "add_months(dt1, k1)",
        "dt1 - INTERVAL 1 YEAR",
        "dt1 + INTERVAL 3 DAYS",
    ),
    *("dt1 + make_interval(0, 1, 0, 2)", "dt1 - dt2 > INTERVAL 30 DAYS", "extract(DAY FROM dt1 - dt2)"),
    *("next_day(dt1, 'Sunday')", "dt1 + k1 * INTERVAL 1 MONTH"),
]
COUNTS = [
    *("CAST(dt1 - dt2 AS INT)", "CAST(ts1 - ts2 AS BIGINT)", "dt1 + make_ym_interval(k1, k2)"),
    "ts1 + make_dt_interval(k1, k2, 3, k1 / 8)",
    *(f"unix_{unit}(ts1)" for unit in ("seconds", "millis", "micros")),
    *(f"timestamp_{unit}(k1)" for unit in ("seconds", "millis", "micros")),
    *("timestamp_seconds(k1 / 7)", "timestamp_seconds(k1 * 1.25)", "unix_timestamp(ts1)", "to_unix_timestamp(nt1)"),
    *("hour(nt1)", "nt1 + INTERVAL 36 HOURS", "timestampdiff(MONTH, nt1, nt2)", "extract(HOUR FROM nt1 - nt2)"),
    "extract(MINUTE FROM nt1 - nt2)",
]
ZONED = [
    *("to_date(ts1, 'yyyy')", "to_timestamp(nt1, 'yyyy')", "to_timestamp_ntz(dt1, 'yyyy')"),
    *("hour(ts1)", "minute(ts1)", "second(ts1)", "extract(SECOND FROM ts1)", "unix_timestamp(dt1)"),
    *("CAST(ts1 AS DATE)", "CAST(nt1 AS TIMESTAMP)", "CAST(ts1 AS STRING)", "ts1 - ts2 > INTERVAL 1 DAY"),
    *(f"date_trunc('{unit}', ts1)" for unit in ("year", "week", "day", "hour", "minute", "millisecond", "x")),
    *(f"ts1 + INTERVAL {size}" for size in ("1 DAY", "-25 HOURS", "90 MINUTES", "1 MONTH")),
    *("ts1 - k1 * INTERVAL 6 HOURS", "ts1 + make_interval(0, 1, 0, 1, 1)"),
    *(f"timestampadd({unit}, k1, ts1)" for unit in ("DAY", "QUARTER")),
    *(f"timestampdiff({unit}, ts1, ts2)" for unit in ("SECOND", "WEEK", "MONTH", "YEAR")),
    *("months_between(ts1, ts2)", "months_between(ts1, dt2, false)"),
]
SHIFTED = [
    *(
        f"{way}_utc_timestamp(ts1, '{zone}')"
        for way in ("from", "to")
        for zone in ("Australia/Lord_Howe", "GMT-3", "PST")
    ),
    "convert_timezone('America/Sao_Paulo', '+0545', nt1)",
]
MADE = [guarded("make_date(year(dt1), k1, k2)", 0.9), "make_date(year(dt1), month(dt1), day(dt1))"]
EARLY = [guarded(text, 0.9) for text in (*ZONED, *SHIFTED) if " - ts2" not in text and "k1 * " not in text]


def in_zone(zone):
    return {"spark.sql.session.timeZone": zone}


def few_times():
    return values.times()[:36]


ONCE = {"modes": (True,)}
GROUPS = [
    Group("dates", values.times, DATES + COUNTS, **ONCE),
    Group(
        "fixed offset",
        values.times,
        [guarded(text, 0.4) if "STRING" in text else text for text in ZONED],
        in_zone("-03:30"),
        **ONCE,
    ),
    Group("New York", values.recent_times, ZONED + SHIFTED, in_zone("America/New_York"), **ONCE),
    Group("Sao Paulo", values.recent_times, ZONED, in_zone("America/Sao_Paulo"), **ONCE),
    Group("early years", few_times, EARLY, in_zone("Europe/Oslo"), **ONCE),
    Group("made", values.recent_times, MADE, modes=(False,)),
    Group("made strictly", few_times, MADE, **ONCE),
    Group(
        "new",
        values.recent_times,
        ["dayname(dt1)", "monthname(dt1)", "timestampadd(HOUR, k1, ts1)"],
        in_zone("America/New_York"),
        since=(4, 1),
        **ONCE,
    ),
]


@each_group(GROUPS)
def test_agrees_with_spark(spark, group, ansi):
    check(spark, group, ansi)


@pytest.fixture
def events(spark, tmp_path):
    path = str(tmp_path / "events")
    columns = ["timestamp_seconds(id * 1000 - 5000) AS ts", "'UTC' AS zone", "'yyyy' AS pattern"]
    with oracle.configured(spark, oracle.STOCK):
        spark.range(0, 20, 1, 1).selectExpr(*columns).write.parquet(path)
    return f"parquet.`{path}`"


@pytest.mark.runs("PreciseTimestampConversion")
def test_time_windows(spark, events):
    oracle.compare(spark, f"SELECT window.start, window.end, count(*) FROM {events} GROUP BY window(ts, '1 hour')")


@pytest.mark.parametrize(
    "expression", ["from_utc_timestamp(ts, zone)", "from_utc_timestamp(ts, 'CET')", "date_format(ts, 'G z')"]
)
def test_other_forms_go_to_sparks_code(spark, events, expression):
    assert oracle.compare(spark, f"SELECT {expression} FROM {events} WHERE hour(ts) < 3").spark_expressions
