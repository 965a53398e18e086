package org.apache.spark.sql.execution.stoker

import org.apache.spark.TaskContext
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.UnsafeProjection
import org.apache.spark.sql.catalyst.expressions.aggregate.AggregateExpression
import org.apache.spark.sql.internal.SQLConf

/** Runs Spark's generated code for one call, in one thread. */
class Evaluator(call: SparkCall, conf: SQLConf) extends AutoCloseable {
  private val (parameters, dataType, compute) = SQLConf.withExistingConf(conf) {
    call.expression match {
      case aggregate: AggregateExpression =>
        val fold = new Fold(aggregate, call.parameters, call.step.get)
        (fold.parameters, fold.dataType, (rows: Iterator[InternalRow]) => rows.filter(fold.add).map(_ => fold.result()))
      case expression =>
        val projection = UnsafeProjection.create(Seq(expression))
        projection.initialize(TaskContext.getPartitionId())
        (call.parameters, expression.dataType, (rows: Iterator[InternalRow]) => rows.map[InternalRow](projection))
    }
  }
  private val arguments = new ArrowRows.Reader(parameters)
  private val results = new ArrowEncoder(Seq(Storage.of(dataType)))

  /** A block of one column, with the values for as many of the first rows or groups as it holds. No later row is evaluated. */
  def apply(block: Array[Byte]): Seq[Array[Byte]] = SQLConf.withExistingConf(conf) {
    results.ofRows(compute(arguments.rows(block))).take(1).toVector
  }

  override def close(): Unit = arguments.close()
}
