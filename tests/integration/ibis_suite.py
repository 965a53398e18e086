"""Ibis's SQL, and its results as pandas frames. `test_launch.py` runs this."""

import pandas as pd

from tests.integration.client_runs import install, on_both, write_shop

install("ibis", "ibis-framework==12.*", "pyarrow-hotfix>=0.4,<1", "rich>=13,<16")


def test_analysis(tmp_path):
    import ibis
    from ibis import _

    def work(spark):
        connection = ibis.pyspark.connect(spark)
        orders, customers = (connection.read_parquet(f"{tmp_path}/{name}.parquet") for name in ("orders", "customers"))
        paid = orders.filter(_.status == "paid")
        sales = paid.join(customers, "customer_id")
        spent = sales.group_by("region", "customer_id").agg(total=_.cents.sum())
        place = ibis.row_number().over(group_by="region", order_by=[_.total.desc(), _.customer_id])
        questions = [
            sales.group_by("region", month=_.day.truncate("M")).agg(
                mean=_.cents.mean(), buyers=_.customer_id.nunique()
            ),
            spent.mutate(place=place).filter(_.place < 5),
            orders.status.value_counts(),
            orders.group_by(size=ibis.cases((_.cents < 1000, "small"), else_="large")).agg(
                refunded=_.cents.sum(where=_.status == "refunded"), spread=_.cents.std()
            ),
            customers.anti_join(paid.filter(_.cents > 45_000), "customer_id").group_by("region").agg(age=_.age.mean()),
            orders.filter(_.cents > orders.cents.max() - 3),
        ]
        return [question.order_by(*question.columns[:2]).to_pandas() for question in questions]

    write_shop(tmp_path)
    wanted, got, share = on_both(work, tmp_path)
    for sparks, own in zip(wanted, got, strict=True):
        assert len(own)
        pd.testing.assert_frame_equal(own, sparks, rtol=1e-9)
    assert share >= 0.9
