package org.apache.spark.sql.execution.stoker

import scala.util.Try

import org.apache.spark.{SparkEnv, TaskContext}
import org.apache.spark.api.python.PythonEvalType
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.execution.{ProjectExec, SparkPlan, UnaryExecNode}
import org.apache.spark.sql.execution.python.ArrowEvalPythonExec
import org.apache.spark.sql.execution.stoker.ColumnsExec.{placesOf, typesOf}
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.sql.types.BinaryType
import org.apache.spark.sql.vectorized.{ColumnarBatch, ColumnVector}

/**
 * Beneath Spark's operator for scalar Python UDFs. It gives the columns that the UDFs read, and a `parcel` of those
 * that are `passed`. Of rows, the first for each block has the parcel. So Spark's own queue holds it, or spills it,
 * until Python has answered.
 */
case class StokerArgumentsExec(arguments: Seq[Attribute], passed: Seq[Attribute], parcel: Attribute, child: SparkPlan)
  extends UnaryExecNode {

  override def output: Seq[Attribute] = arguments :+ parcel
  override def producedAttributes: AttributeSet = AttributeSet(parcel)
  override protected def stringArgs: Iterator[Any] = Iterator(arguments)
  override protected def withNewChildInternal(other: SparkPlan): SparkPlan = copy(child = other)

  override protected def doExecute(): RDD[InternalRow] = {
    val (places, kept, types, held) = (placesOf(arguments, child), placesOf(passed, child), typesOf(arguments), typesOf(passed))
    ColumnsExec.of(child).mapPartitions { parts =>
      val (rowsOf, encoder) = (ColumnsExec.reader(places, types), new ArrowEncoder(held.map(Storage.of)))
      val project = UnsafeProjection.create((types :+ BinaryType).toArray)
      val (joined, last) = (new JoinedRow, new GenericInternalRow(1))
      parts.flatMap { part =>
        last.update(0, part.select(kept).block(encoder))
        rowsOf(part).map { row =>
          val whole = project(joined(row, last))
          last.setNullAt(0)
          whole
        }
      }
    }
  }

  override protected def doExecuteColumnar(): RDD[ColumnarBatch] = {
    val (places, kept, types) = (placesOf(arguments, child), placesOf(passed, child), typesOf(arguments))
    val (size, held) = (conf.arrowMaxRecordsPerBatch, typesOf(passed))
    ColumnsExec.of(child).map(_.select(places ++ kept)).mapPartitions { parts =>
      val (encoder, decoder, pack) = (new ArrowEncoder(types), new ArrowRows.Decoder(types.size), Parcel.packer(held))
      TaskContext.get().addTaskCompletionListener[Unit](_ => decoder.close())
      Columns.batches(parts, size).map { part =>
        val batch = decoder.decode(part.select(types.indices).block(encoder))
        val parcel = pack(part.select(types.size until part.columns.size))
        new ColumnarBatch(Array.tabulate[ColumnVector](types.size)(batch.column) :+ parcel, part.rows)
      }
    }
  }
}

/** Above that operator. It puts the UDFs' results beside the columns that were passed. */
case class StokerResultsExec(child: SparkPlan) extends ColumnsExec {
  private def source = child.collectFirst { case own: StokerArgumentsExec => own }.get
  private def results = child.output.drop(source.output.size)

  override def output: Seq[Attribute] = source.passed ++ results
  override protected def stringArgs: Iterator[Any] = Iterator(output)
  override protected def withNewChildInternal(other: SparkPlan): SparkPlan = copy(child = other)

  /** Where rows are wanted after all, Spark's operator gets them whole. */
  override protected def doExecute(): RDD[InternalRow] =
    session.withActive(ProjectExec(output, child.withNewChildren(Seq(source.child))).execute())

  override private[stoker] def columns: RDD[Columns] = if (StokerResultsExec.takesBatches(child)) ofBatches else ofRows

  private def ofBatches: RDD[Columns] = {
    val (parcel, types) = (source.arguments.size, typesOf(results))
    child.executeColumnar().mapPartitions { batches =>
      val encoder = new ArrowEncoder(types)
      batches.flatMap { batch =>
        val added = new ColumnarBatch(Array.tabulate(types.size)(place => batch.column(parcel + 1 + place)), batch.numRows)
        batch.column(parcel).asInstanceOf[Parcel].open().beside(encoder.ofBatches(Iterator(added)), types)
      }
    }
  }

  private def ofRows: RDD[Columns] = {
    val (held, types) = (typesOf(source.passed), typesOf(results).map(Storage.of))
    session.withActive(ProjectExec(results :+ source.parcel, child).execute()).mapPartitions { answers =>
      val (rows, encoder) = (answers.buffered, new ArrowEncoder(types))
      Iterator.continually(rows).takeWhile(_.hasNext).flatMap { _ =>
        val passed = Columns.read(rows.head.getBinary(types.size), held)
        passed.beside(encoder.ofRows(Iterator.fill(passed.rows)(rows.next())), types)
      }
    }
  }
}

object StokerResultsExec {

  /** The kinds of UDF that answer each batch with one as long. The last is `arrow_udf`. */
  private val BatchForBatch = Set(PythonEvalType.SQL_ARROW_BATCHED_UDF, PythonEvalType.SQL_SCALAR_PANDAS_UDF, 250)
  private val UsualBatchBytes = 64L << 20

  private def readsColumns(call: Expression): Boolean = call.children match {
    case Seq(inner: PythonUDF) => readsColumns(inner)
    case arguments => arguments.nonEmpty && arguments.forall(_.isInstanceOf[Attribute])
  }

  /** Spark's columnar path fails if answers are cut up, and its queue is for one thread. */
  private def answersInStep(conf: SQLConf): Boolean =
    Seq("Records", "Bytes").forall(unit => !conf.contains(s"spark.sql.execution.arrow.max${unit}PerOutputBatch")) &&
      !SparkEnv.get.conf.getBoolean("spark.python.udf.pipelined.enabled", false)

  /** From Spark 4.2, the operator can send Arrow's buffers as they are. It then heeds no limit of a batch itself. */
  private def takesBatches(operator: SparkPlan): Boolean = operator match {
    case python: ArrowEvalPythonExec if python.getClass.getDeclaredMethods.exists(_.getName == "doExecuteColumnar") =>
      val conf = python.conf
      val mostBytes = Try(conf.getClass.getMethod("arrowMaxBytesPerBatch").invoke(conf).asInstanceOf[Long]).getOrElse(0L)
      BatchForBatch(python.evalType) && python.udfs.forall(readsColumns) && Storage.isPlain(typesOf(python.output)) &&
        conf.arrowMaxRecordsPerBatch > 0 && mostBytes >= UsualBatchBytes && !conf.arrowUseLargeVarTypes && answersInStep(conf)
    case _ => false
  }
}
