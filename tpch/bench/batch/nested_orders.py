"""Flatten order documents with structs, arrays and maps into line items and rank the best-selling tags."""

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from stoker.tpch.bench.draws import draw, pick


def generate(spark: SparkSession, data_dir: str, rows: int) -> None:
    tags = F.array(*[F.lit(t) for t in ["bio", "soldes", "新品", "größe-xl", "gift🎁", "eco", None]])

    def item(position: Column) -> Column:
        def own(salt: str, modulus: int) -> Column:
            return F.pmod(F.xxhash64("id", position, F.lit(salt)), F.lit(modulus)).cast("int")

        sku = F.when(own("hit", 5) == 0, 1).otherwise(own("sku", 5000))
        return F.struct(
            F.format_string("%s-%05d", F.array(F.lit("TOY"), F.lit("CAFÉ"), F.lit("本"))[sku % 3], sku).alias("sku"),
            F.when(own("no_qty", 40) > 0, 1 + own("qty", 4)).alias("qty"),
            (own("cents", 20_000) / 100).cast("decimal(9,2)").alias("price"),
            F.when(own("no_tags", 8) > 0, F.slice(tags, 1 + own("from", 7), own("count", 3))).alias("tags"),
        )

    length = F.when(draw("bulk", 500) == 0, 120).otherwise(draw("length", 5)).cast("int")
    address = F.struct(
        pick("country", ["US", "US", "US", "FR", "JP", "MX", None]).alias("country"),
        pick("city", ["Springfield", "Orléans", "大阪", "Mérida"]).alias("city"),
    )
    spark.range(rows).select(
        F.col("id").alias("order_id"),
        F.struct(
            draw("customer", max(rows // 5, 1)).alias("id"),
            F.when(draw("no_address", 15) > 0, address).alias("address"),
        ).alias("customer"),
        F.when(draw("no_items", 50) > 0, F.transform(F.array_repeat(F.lit(0), length), lambda _, i: item(i))).alias(
            "items"
        ),
        F.when(
            draw("no_attributes", 6) > 0,
            F.create_map(
                F.lit("channel"),
                pick("channel", ["web", "web", "app", "téléphone"]),
                pick("extra", ["coupon", "note"]),
                pick("value", ["ÉTÉ10", "VIP", None]),
            ),
        ).alias("attributes"),
    ).write.mode("overwrite").parquet(f"{data_dir}/orders")


def run(spark: SparkSession, data_dir: str, out_dir: str) -> DataFrame:
    priced = F.filter("items", lambda item: item.qty.isNotNull())
    basket = F.aggregate(
        priced,
        F.lit(0).cast("decimal(18,2)"),
        lambda total, item: (total + item.qty * item.price).cast("decimal(18,2)"),
    )
    lines = (
        spark.read.parquet(f"{data_dir}/orders")
        .withColumn("basket", basket)
        .select(
            "order_id",
            "basket",
            F.col("customer.id").alias("customer_id"),
            F.col("customer.address.country").alias("country"),
            F.col("attributes")["channel"].alias("channel"),
            F.map_contains_key("attributes", "coupon").alias("has_coupon"),
            F.size("items").alias("basket_lines"),
            F.posexplode_outer("items").alias("position", "item"),
        )
        .select("*", F.explode_outer("item.tags").alias("tag"))
    )
    return (
        lines.groupBy("country", "tag", F.split("item.sku", "-")[0].alias("family"))
        .agg(
            F.sum(F.col("item.qty") * F.col("item.price")).alias("revenue"),
            F.countDistinct("order_id").alias("orders"),
            F.countDistinct("customer_id").alias("customers"),
            F.count_if("has_coupon").alias("coupon_lines"),
            F.count_if(F.col("position") == 0).alias("first_in_basket"),
            F.max("basket").alias("largest_basket"),
            F.avg("basket_lines").alias("mean_basket_lines"),
            F.sort_array(F.collect_set("channel")).alias("channels"),
        )
        .orderBy(F.desc_nulls_last("revenue"), "country", "tag", "family")
        .limit(100)
    )
