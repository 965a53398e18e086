package org.apache.spark.sql.execution.stoker

import org.apache.spark.rdd.{MapPartitionsRDD, RDD}
import org.apache.spark.sql.catalyst.FileSourceOptions
import org.apache.spark.sql.execution.{FileSourceScanExec, ProjectExec, QueryExecution, SparkPlan}
import org.apache.spark.sql.execution.datasources.{FilePartition, FileScanRDD, PartitionedFile}

/** A file scan of Spark's own, with its pushed filters and the operators of `plan` above it, for any ranges of its files. */
class SparksScan private (plan: SparkPlan) {
  /** Each RDD down to the scan's hands on the partition that it is asked for, whether it is one of theirs or not. */
  val shared = new SharedReader(Readers.ofOperator(QueryExecution.prepareExecutedPlan(plan.session, plan)))

  private def leaf(rdd: RDD[_]): FileScanRDD = rdd match {
    case files: FileScanRDD => files
    case _: MapPartitionsRDD[_, _] => leaf(rdd.dependencies.head.rdd)
    case _ => throw SparksScan.unfit
  }

  private val pieces = leaf(shared.reader.rdd).filePartitions.flatMap(_.files).groupBy(piece => Tables.located(piece.toPath))

  /** One that Spark never cuts may count its rows from the start, as for Delta's deletion vectors. */
  private def isSplittable(piece: PartitionedFile): Boolean = plan.exists {
    case scan: FileSourceScanExec => scan.relation.fileFormat.isSplitable(plan.session, scan.relation.options, piece.toPath)
    case _ => false
  }

  def partition(range: SparksRange): FilePartition = {
    val own = pieces.getOrElse(range.path, Nil).sortBy(_.start)
    if (own.count(_.start == 0) != 1 || own.map(_.length).sum != range.size) throw SparksScan.unfit
    val chosen =
      if (range.snaps) own.filter(piece => range.start <= piece.start && piece.start < range.end)
      else Seq(own.head.copy(start = range.start, length = range.end - range.start)).filter(_.length > 0)
    if (chosen.exists(piece => piece.length < range.size && !isSplittable(piece))) throw SparksScan.unfit
    FilePartition(0, chosen.toArray)
  }
}

object SparksScan {
  private def unfit = new NativeFailure("Spark can't redo a task")

  /** The scan of a table that the query reads only once. */
  def of(region: Region, table: NativeTable): Option[FileSourceScanExec] =
    FileTable.among(Seq(table)).headOption.filter(_ => region.scans.count(_.identity == table.identity) == 1)

  def ignoresCorruptFiles(scan: FileSourceScanExec): Boolean =
    scan.session.withActive(new FileSourceOptions(scan.relation.options).ignoreCorruptFiles)

  def beneath(operators: SparkPlan): SparksScan =
    new SparksScan(operators.transformUp { case scan: FileSourceScanExec => Tables.withoutSubqueries(scan) })

  def giving(scan: FileSourceScanExec, columns: Seq[WantedColumn]): SparksScan = {
    val read = scan.requiredSchema.zip(scan.output)
    val wanted = columns.map { column =>
      read.collect { case (field, own) if Readers.isWanted(field.name, field.dataType, column) => own } match {
        case Seq(only) => only
        case _ => throw unfit
      }
    }
    beneath(ProjectExec(wanted, scan))
  }
}
