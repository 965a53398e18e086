package org.apache.spark.sql.execution.stoker

import org.apache.spark.{Partition, ShuffleDependency}
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.{FileSourceOptions, InternalRow}
import org.apache.spark.sql.connector.read.Scan
import org.apache.spark.sql.execution.{ColumnarToRowExec, FileSourceScanExec, SparkPlan, WholeStageCodegenExec}
import org.apache.spark.sql.execution.datasources.{FileFormat, FilePartition, FileScanRDD}
import org.apache.spark.sql.execution.datasources.v2.{BatchScanExec, FileScan}
import org.apache.spark.sql.types.{ArrayType, DataType, MapType, StructField, StructType}
import org.apache.spark.sql.vectorized.ColumnarBatch

/**
 * One of Spark's own readers. `rdd` gives batches if it is `columnar`, and otherwise rows. A reader of odd files has a
 * second one, which is as `forgiving` of corrupt files as the query is. A reader of a `cache` may give each batch
 * `verbatim`, as the parts that the worker takes.
 */
case class SparkReader(
    rdd: RDD[_],
    columnar: Boolean,
    types: List[DataType],
    forgiving: Option[RDD[_]] = None,
    cache: Option[RDD[_]] = None,
    verbatim: Boolean = false) {

  /** A cache's lost block is computed as by a task of its own stage. */
  val partitions: Option[Int] = cache.map(_.getNumPartitions)

  def homes: Seq[Int] = cache.toList.flatMap(Caches.homes)

  def answers(items: Iterator[Any]): Iterator[Seq[Array[Byte]]] =
    if (verbatim) bundled(items.asInstanceOf[Iterator[Seq[Array[Byte]]]]) else blocks(items).map(Seq(_))

  /** A few columns of a stored batch take less time to send than to ask for. */
  private def bundled(batches: Iterator[Seq[Array[Byte]]]): Iterator[Seq[Array[Byte]]] = batches.map { first =>
    var (parts, bytes) = (first.toVector, first.map(_.length).sum)
    while (bytes < Readers.BundleBytes && batches.hasNext) {
      val more = batches.next()
      parts ++= more
      bytes += more.map(_.length).sum
    }
    parts
  }

  def blocks(items: Iterator[Any]): Iterator[Array[Byte]] =
    if (columnar) ArrowRows.encodeBatches(items.asInstanceOf[Iterator[ColumnarBatch]], types)
    else ArrowRows.encode(items.asInstanceOf[Iterator[InternalRow]], types)
}

/** Makes readers on the driver. */
object Readers {
  val BundleBytes: Int = 2 << 20
  private val MostAssumedBytes = 128L << 20

  /** Whether the operator only reads stored rows, so that any task may do that, and do it again. */
  def isRereadable(plan: SparkPlan): Boolean = plan match {
    case _: FileSourceScanExec => true
    case v2: BatchScanExec => isOfFiles(v2.scan) || v2.supportsColumnar
    case _ => Caches.isScan(plan) || DriverTables.isScan(plan) || HiveScans.isOfFiles(plan)
  }

  def isOfFiles(scan: Scan): Boolean = scan.isInstanceOf[FileScan] || scan.getClass.getName.startsWith("org.apache.iceberg.")

  private def batchesUnder(plan: SparkPlan): Option[SparkPlan] = plan match {
    case WholeStageCodegenExec(child) => batchesUnder(child)
    case ColumnarToRowExec(child) => Some(child)
    case _ => None
  }

  /** For an operator that Spark has prepared. Where it would only turn batches into rows, the batches are taken. */
  def ofOperator(plan: SparkPlan): SparkReader = {
    val batches = batchesUnder(plan)
    SparkReader(batches.fold[RDD[_]](plan.execute())(_.executeColumnar()), batches.isDefined, plan.output.map(_.dataType).toList)
  }

  /** For one that is rereadable. */
  def of(plan: SparkPlan): SparkReader = plan match {
    case StokerCacheExec(scan) => Caches.reader(scan)
    case _ => DriverTables.reader(plan).getOrElse(ofOperator(plan))
  }

  private def needsShuffle(rdd: RDD[_]): Boolean =
    rdd.dependencies.exists(parent => parent.isInstanceOf[ShuffleDependency[_, _, _]] || needsShuffle(parent.rdd))

  /** The bytes of each partition. Where they are not files, each gets an equal share of Spark's estimate. */
  def sizes(reader: SparkReader, plan: SparkPlan): Seq[Long] = {
    if (reader.cache.isEmpty && needsShuffle(reader.rdd)) throw new NativeFailure("another extension has put a shuffle into a scan")
    val pieces = reader.rdd.partitions.toVector
    lazy val share = Caches.statistics(plan).map(_.sizeInBytes / pieces.size)
      .orElse(plan.logicalLink.map(link => (link.stats.sizeInBytes / pieces.size).min(MostAssumedBytes)))
      .fold(MostAssumedBytes)(_.min(Int.MaxValue).toLong)
    pieces.map {
      case FilePartition(_, files) if reader.cache.isEmpty => files.map(_.length).sum
      case piece: DriverTables.Piece => piece.bytes
      case _: Partition => share
    }
  }

  /** As `stoker.planner.redos` spells it: a scan may have pruned a struct's fields. */
  private def shape(dataType: DataType): String = dataType match {
    case t: StructType => t.map(field => s"${field.name}(${shape(field.dataType)})").mkString
    case t: ArrayType => shape(t.elementType)
    case t: MapType => shape(t.keyType) + shape(t.valueType)
    case _ => ""
  }

  def isWanted(name: String, dataType: DataType, column: WantedColumn): Boolean = name == column.name && shape(dataType) == column.shape

  /** For any range of a table's files, without filters or constants. The columns are among those `known`. */
  def ofFiles(table: FileSourceScanExec, known: Seq[StructField], columns: Seq[WantedColumn]): SparkReader = {
    val relation = table.relation
    val (session, format) = (relation.sparkSession, relation.fileFormat)
    val schema = StructType(columns.map { column =>
      known.find(field => isWanted(field.name, field.dataType, column))
        .filter(_ => columns.count(_.name == column.name) == 1)
        .getOrElse(throw new NativeFailure("an odd file has columns that no one scan of Spark's reads"))
    })
    val columnar = format.supportBatch(session, schema)
    val read = format.buildReaderWithPartitionValues(
      session,
      relation.dataSchema,
      StructType(Nil),
      schema,
      Nil,
      relation.options + (FileFormat.OPTION_RETURNING_BATCH -> columnar.toString),
      session.sessionState.newHadoopConfWithOptions(relation.options))
    def rdd(options: Map[String, String]) = new FileScanRDD(session, read, Nil, schema, Nil, Map.empty, new FileSourceOptions(options))
    // Which rows come before the damage in a file depends on Spark's own splits and filters.
    val strict = relation.options.toList.filterNot(_._1.equalsIgnoreCase(FileSourceOptions.IGNORE_CORRUPT_FILES)).toMap
    SparkReader(rdd(strict + (FileSourceOptions.IGNORE_CORRUPT_FILES -> "false")), columnar, schema.map(_.dataType).toList, Some(rdd(relation.options)))
  }
}
