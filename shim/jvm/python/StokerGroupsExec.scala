package org.apache.spark.sql.execution.stoker

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{Attribute, AttributeSet}
import org.apache.spark.sql.execution.{QueryExecution, SparkPlan}
import org.apache.spark.sql.execution.metric.SQLMetric

/**
 * Spark's `operator` for a Python function of groups, over regions that have already brought each group together.
 * It is no child, so Spark puts neither a shuffle nor a sort beneath it.
 */
case class StokerGroupsExec(output: Seq[Attribute], @transient operator: SparkPlan, children: Seq[SparkPlan]) extends SparkPlan {
  @transient private var sides: Seq[RDD[InternalRow]] = Nil
  @transient private lazy val bound = overSides

  override lazy val metrics: Map[String, SQLMetric] = bound.metrics
  override def producedAttributes: AttributeSet = outputSet
  @transient override lazy val references: AttributeSet = inputSet
  override protected def stringArgs: Iterator[Any] = Iterator(Reports.nameOf(operator), output)
  override protected def withNewChildrenInternal(others: IndexedSeq[SparkPlan]): SparkPlan = copy(children = others)

  override protected def doCanonicalize(): SparkPlan = {
    val whole = operator.withNewChildren(children).canonicalized
    StokerGroupsExec(whole.output, whole, whole.children)
  }

  private def overSides: SparkPlan = session.withActive {
    operator.withNewChildren(children.zipWithIndex.map { case (child, side) => StokerRowsExec(child.output, () => sides(side)) })
  }

  /** After a rerun, a side's rows are in no groups. Spark then shuffles and sorts all sides. */
  override protected def doExecute(): RDD[InternalRow] = synchronized {
    val natives = children.map(PythonOperators.regionIn(_).get)
    val results = natives.map(PythonOperators.resultOf)
    sides = natives.zip(results).map {
      case (native, Right(rows)) => ArrowRows.rows(rows.blocks, native.output.map(_.dataType))
      case (native, Left(rerun)) => Rerun.offline(native)(rerun.execute())
    }
    if (results.forall(_.isRight) && sides.map(_.getNumPartitions).distinct.size == 1) bound.execute()
    else Rerun.offline(natives.head)(QueryExecution.prepareExecutedPlan(session, overSides).execute())
  }
}
