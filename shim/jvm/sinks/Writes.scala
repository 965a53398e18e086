package org.apache.spark.sql.execution.stoker

import scala.util.Try

import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.fs.Path

import org.apache.spark.sql.SaveMode
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.util.{CaseInsensitiveMap, DateTimeUtils}
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.execution.datasources.{InsertIntoHadoopFsRelationCommand, V1WritesUtils}
import org.apache.spark.sql.execution.datasources.parquet.ParquetOptions

/** What the planner learns about a command that writes files. */
object Writes {
  def schemaOf(columns: Seq[Attribute]): String = AttributeSeq(columns).toStructType.json

  def settings(hadoop: Configuration): Map[String, String] = {
    val found = Map.newBuilder[String, String]
    hadoop.getValByRegex("^(parquet\\.|zlib\\.compress\\.)").forEach((key, value) => found += key -> value)
    found.result()
  }

  /** `inputs` are the root paths of the query's scans. */
  def describe(command: InsertIntoHadoopFsRelationCommand, plan: SparkPlan, inputs: Seq[Path]): WriteFacts = {
    val columns = command.outputColumns.map(FileSourceMetadataAttribute.cleanupFileSourceMetadataInformation)
    val partitions = command.partitionColumns.map(_.exprId)
    val hadoop = plan.session.sessionState.newHadoopConfWithOptions(command.options)
    val options = CaseInsensitiveMap(command.options)
    val most = options.get("maxRecordsPerFile")
    val zone = options.getOrElse("timeZone", plan.conf.sessionLocalTimeZone)
    WriteFacts(
      format = command.fileFormat.getClass.getName,
      bucketed = command.bucketSpec.isDefined,
      schema = schemaOf(columns.filterNot(column => partitions.contains(column.exprId))),
      partitionColumns = partitions.map(id => columns.indexWhere(_.exprId == id)),
      maxRecords = Try(most.fold(plan.conf.maxRecordsPerFile)(_.toLong)).toOption,
      codec = Try(new ParquetOptions(command.options, plan.conf).compressionCodecClassName).toOption,
      settings = settings(hadoop),
      overrides = Tables.overrides(command.options),
      fixedZone = Try(DateTimeUtils.getZoneId(zone).getRules.isFixedOffset).getOrElse(false),
      version = org.apache.spark.SPARK_VERSION_SHORT,
      deletesInput = command.mode == SaveMode.Overwrite && !command.dynamicPartitionOverwrite &&
        inputs.exists(input => holds(input, command.outputPath) || holds(command.outputPath, input)))
  }

  /** What gives a row's bucket, unless Spark will refuse the write, and the order of each file. */
  def buckets(command: InsertIntoHadoopFsRelationCommand): (Option[Expression], Seq[SortOrder]) = Try {
    val data = command.outputColumns.filterNot(AttributeSet(command.partitionColumns).contains)
    val number = V1WritesUtils.getWriterBucketSpec(command.bucketSpec, data, command.options).map(_.bucketIdExpression)
    (number, V1WritesUtils.getBucketSortColumns(command.bucketSpec, data).map(SortOrder(_, Ascending)))
  }.getOrElse((None, Nil))

  private def holds(folder: Path, path: Path): Boolean =
    Iterator.iterate(path)(_.getParent).takeWhile(_ != null).contains(folder)
}
