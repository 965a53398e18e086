package org.apache.spark.sql.execution.stoker

import org.apache.spark.SparkContext
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.Attribute
import org.apache.spark.sql.columnar.{CachedBatch, SimpleMetricsCachedBatchSerializer}
import org.apache.spark.sql.execution.columnar.DefaultCachedBatchSerializer
import org.apache.spark.sql.internal.{SQLConf, StaticSQLConf}
import org.apache.spark.sql.types.StructType
import org.apache.spark.sql.vectorized.ColumnarBatch
import org.apache.spark.storage.StorageLevel

/**
 * Spark stores, evicts and recomputes the batches, and skips them by their bounds. It has one serializer for all
 * caches, so this one hands those that are made with Stoker off to Spark's own, and gives its plans the same shape.
 */
class CacheSerializer extends SimpleMetricsCachedBatchSerializer {
  private val sparks = new DefaultCachedBatchSerializer

  override def supportsColumnarInput(schema: Seq[Attribute]): Boolean = false

  override def supportsColumnarOutput(schema: StructType): Boolean = sparks.supportsColumnarOutput(schema)

  override def convertColumnarBatchToCachedBatch(
      input: RDD[ColumnarBatch], schema: Seq[Attribute], level: StorageLevel, conf: SQLConf): RDD[CachedBatch] =
    sparks.convertColumnarBatchToCachedBatch(input, schema, level, conf)

  override def convertInternalRowToCachedBatch(
      input: RDD[InternalRow], schema: Seq[Attribute], level: StorageLevel, conf: SQLConf): RDD[CachedBatch] =
    if (CacheSerializer.keepsArrow(schema, conf)) ArrowBatches(input, schema, conf)
    else sparks.convertInternalRowToCachedBatch(input, schema, level, conf)

  override def convertCachedBatchToColumnarBatch(
      input: RDD[CachedBatch], all: Seq[Attribute], wanted: Seq[Attribute], conf: SQLConf): RDD[ColumnarBatch] =
    if (ArrowBatches.isBehind(input)) input.map(Selection(all, wanted).vectors)
    else sparks.convertCachedBatchToColumnarBatch(input, all, wanted, conf)

  override def convertCachedBatchToInternalRow(
      input: RDD[CachedBatch], all: Seq[Attribute], wanted: Seq[Attribute], conf: SQLConf): RDD[InternalRow] =
    if (ArrowBatches.isBehind(input)) input.mapPartitionsInternal(Selection(all, wanted).rows)
    else sparks.convertCachedBatchToInternalRow(input, all, wanted, conf)
}

object CacheSerializer {
  /** A serializer that the user has named stays. */
  def install(spark: SparkContext): Unit =
    spark.conf.setIfMissing(StaticSQLConf.SPARK_CACHE_SERIALIZER.key, classOf[CacheSerializer].getName)

  def keepsArrow(schema: Seq[Attribute], conf: SQLConf): Boolean =
    Driver.active.isDefined && StokerStrategy.isEnabled(conf) && schema.exists(column => CachedColumn.holds(column.dataType))
}
