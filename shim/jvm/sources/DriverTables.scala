package org.apache.spark.sql.execution.stoker

import java.lang.invoke.SerializedLambda
import java.util.Arrays

import org.apache.spark.{Partition, SparkContext, TaskContext}
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.rdd.{ParallelCollectionPartition, ParallelCollectionRDD, RDD}
import org.apache.spark.sql.execution.{LocalTableScanExec, RDDScanExec, SparkPlan, WholeStageCodegenExec}
import org.apache.spark.sql.execution.arrow.ArrowConverters
import org.apache.spark.sql.types.DataType

/**
 * Tables that the driver holds, as after `createDataFrame` of a pandas frame. Spark has turned a small one into rows,
 * and keeps a large one as Arrow's batches.
 */
object DriverTables {
  private val BroadcastBytes = 8 << 20

  /** One of Spark's partitions. A task may read many, so their blocks are too large to travel with it. */
  case class Piece(index: Int, group: Broadcast[Array[Byte]], bounds: Vector[Int]) extends Partition {
    def bytes: Long = bounds.last - bounds.head
  }

  private class PiecesRDD(spark: SparkContext, @transient private val pieces: Array[Partition]) extends RDD[Array[Byte]](spark, Nil) {
    override protected def getPartitions: Array[Partition] = pieces

    override def compute(partition: Partition, context: TaskContext): Iterator[Array[Byte]] = {
      val piece = partition.asInstanceOf[Piece]
      piece.bounds.zip(piece.bounds.tail).iterator.map { case (from, until) => Arrays.copyOfRange(piece.group.value, from, until) }
    }
  }

  private class Reader(pieces: PiecesRDD, own: List[DataType], complete: Array[Byte] => Array[Byte]) extends SparkReader(pieces, true, own) {
    override def blocks(items: Iterator[Any]): Iterator[Array[Byte]] = items.asInstanceOf[Iterator[Array[Byte]]].map(complete)
  }

  def isScan(plan: SparkPlan): Boolean = plan.output.nonEmpty && (plan match {
    case local: LocalTableScanExec => local.rows.size.toLong * local.output.size > PlanExport.MaxLocalValues
    case _ => batches(plan).isDefined
  })

  /** Spark takes the size of an RDD to be unknown. */
  def arrowBytes(plan: SparkPlan): Option[Long] = batches(plan).map(_.flatten.map(_.length.toLong).sum)

  def reader(plan: SparkPlan): Option[SparkReader] = {
    lazy val (spark, types) = (plan.session.sparkContext, plan.output.map(_.dataType).toList)
    plan match {
      case WholeStageCodegenExec(child) => reader(child)
      case _ if !isScan(plan) => None
      case local: LocalTableScanExec =>
        val (rows, count) = (local.rows.toIndexedSeq, local.rows.size.min(plan.session.leafNodeDefaultParallelism))
        val starts = (0 to count).map(part => (part.toLong * rows.size / count).toInt)
        val parts = starts.zip(starts.tail).map { case (from, until) => ArrowRows.encode((from until until).iterator.map(rows), types).toVector }
        Some(new Reader(sent(spark, parts), types, identity))
      case _ =>
        Some(new Reader(sent(spark, batches(plan).get), types, new ArrowEncoder(types).framing))
    }
  }

  private def sent(spark: SparkContext, parts: Seq[Seq[Array[Byte]]]): PiecesRDD = {
    val starts = parts.scanLeft(0L)(_ + _.map(_.length.toLong).sum).toVector
    val pieces = parts.indices.groupBy(starts(_) / BroadcastBytes).values.flatMap { indexes =>
      val group = spark.broadcast(Array.concat(indexes.flatMap(parts): _*))
      indexes.map(index => Piece(index, group, parts(index).scanLeft((starts(index) - starts(indexes.head)).toInt)(_ + _.length).toVector))
    }
    new PiecesRDD(spark, pieces.toVector.sortBy(_.index).toArray[Partition])
  }

  /** The messages of Arrow's batches in each partition, if they are laid out as a block's. */
  private def batches(plan: SparkPlan): Option[Seq[Seq[Array[Byte]]]] = plan match {
    case scan: RDDScanExec if scan.rdd.name == "arrow" && Storage.isPlain(scan.output.map(_.dataType)) =>
      scan.rdd.dependencies.map(_.rdd).collectFirst {
        case source: ParallelCollectionRDD[_] if isPlainConversion(scan.rdd) =>
          source.partitions.toVector.map(_.asInstanceOf[ParallelCollectionPartition[Array[Byte]]].values)
      }
    case _ => None
  }

  /** Only Spark's function knows whether the strings have wide offsets. That is a switch which it has captured. */
  private def isPlainConversion(rows: RDD[_]): Boolean = {
    var found = false
    Parcels.search(rows) { part =>
      part match {
        case function: SerializedLambda if function.getCapturingClass.replace('/', '.') == ArrowConverters.getClass.getName =>
          found = !(0 until function.getCapturedArgCount).map(function.getCapturedArg).contains(java.lang.Boolean.TRUE)
        case _ =>
      }
      true
    }
    found
  }
}
