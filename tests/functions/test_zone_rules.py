import pytest

from stoker.native.duckdb.zone_rules import FIRST, agreed_since
from tests.oracle import compare

YEAR_2010 = 1_262_304_000


def test_rules_that_agree_are_trusted_throughout():
    assert agreed_since("Etc/GMT-3", ((FIRST, 10_800),)) == FIRST


def test_rules_are_trusted_only_after_their_last_difference():
    changes = ((FIRST, 10_800), (YEAR_2010, 14_400), (YEAR_2010 + 60, 10_800))
    assert YEAR_2010 + 60 <= agreed_since("Etc/GMT-3", changes) < YEAR_2010 + 30 * 86_400


def test_unknown_region_is_not_trusted():
    assert agreed_since("Nowhere/At_All", ((FIRST, 0),)) is None


@pytest.mark.long
@pytest.mark.parametrize("zone", ["Europe/Madrid", "Australia/Lord_Howe", "Pacific/Apia", "Asia/Kolkata"])
def test_each_side_of_every_half_hour_in_and_around_the_listed_years(spark, zone):
    instant = f"timestamp_micros(({YEAR_2010} - 86400 + id DIV 2 * 1800) * 1000000 - id % 2)"
    offset = f"unix_micros(from_utc_timestamp({instant}, '{zone}')) - unix_micros({instant})"
    compare(spark, f"SELECT {offset}, count(*), sum(id) FROM range({2 * 48 * 9140}) GROUP BY 1")
