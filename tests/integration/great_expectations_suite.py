"""Great Expectations, which caches the frame that it checks. `test_launch.py` runs this."""

import pytest

from tests.integration.client_runs import ORDERS, install, on_both, write_shop

install("great-expectations", "great-expectations==1.25.*")


def test_validation(tmp_path, monkeypatch):
    monkeypatch.setenv("GX_ANALYTICS_ENABLED", "false")
    import great_expectations as gx
    from great_expectations import expectations as e

    def work(spark):
        context = gx.get_context(mode="ephemeral")
        orders = context.data_sources.add_spark("shop").add_dataframe_asset("orders")
        frame = spark.read.parquet(f"{tmp_path}/orders.parquet")
        batch = orders.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": frame})
        checks = [
            e.ExpectTableRowCountToEqual(value=ORDERS),
            e.ExpectColumnValuesToNotBeNull(column="customer_id"),
            e.ExpectColumnValuesToBeUnique(column="order_id"),
            e.ExpectColumnValuesToBeBetween(column="cents", min_value=101, max_value=50_000),
            e.ExpectColumnValuesToBeInSet(column="status", value_set=["paid", "open"]),
            e.ExpectColumnValuesToMatchRegex(column="status", regex="^[a-z]+$"),
            e.ExpectColumnMeanToBeBetween(column="cents", min_value=20_000, max_value=30_000),
            e.ExpectColumnUniqueValueCountToBeBetween(column="product", min_value=1, max_value=3000),
            e.ExpectColumnDistinctValuesToContainSet(column="status", value_set=["refunded"]),
            e.ExpectCompoundColumnsToBeUnique(column_list=["order_id", "product"]),
        ]
        results = batch.validate(gx.ExpectationSuite("orders", checks)).results
        assert frame.is_cached
        assert all(result.result for result in results)
        return {result.expectation_config.type: (result.success, result.result) for result in results}

    write_shop(tmp_path)
    wanted, got, share = on_both(work, tmp_path)
    mean = "expect_column_mean_to_be_between"
    assert got.pop(mean)[1] == pytest.approx(wanted.pop(mean)[1], rel=1e-12)
    assert got == wanted
    assert {success for success, _ in got.values()} == {True, False}
    assert share >= 0.6
