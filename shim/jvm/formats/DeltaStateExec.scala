package org.apache.spark.sql.execution.stoker

import java.lang.ref.SoftReference
import java.util.{Collections, WeakHashMap}

import scala.util.Try

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.plans.logical.{DeserializeToObject, Filter, LogicalPlan, MapElements, Project, SerializeFromObject}
import org.apache.spark.sql.execution.{LogicalRDD, SparkPlan, UnaryExecNode}

/**
 * Delta chooses each scan's files by a query of the snapshot that it has cached, and a job costs far more than that
 * query. So the driver keeps a copy of a small snapshot, and Spark's interpreter runs Delta's filters there.
 */
case class DeltaStateExec(child: SparkPlan)(@transient query: LogicalPlan) extends UnaryExecNode {
  override def output: Seq[Attribute] = child.output
  override protected def otherCopyArgs: Seq[AnyRef] = Seq(query)
  override protected def withNewChildInternal(other: SparkPlan): SparkPlan = DeltaStateExec(other)(query)
  override protected def doExecute(): RDD[InternalRow] = child.execute()

  override def executeCollect(): Array[InternalRow] = {
    val state = DeltaStateExec.copyOf(query.collectLeaves().head.asInstanceOf[LogicalRDD].rdd)
    // An error is the job's to raise.
    state.flatMap(rows => Try(DeltaStateExec.interpreted(query, rows)).toOption).getOrElse(child.executeCollect())
  }
}

object DeltaStateExec {
  private val MostBytes = 4L << 20
  private type Copy = Option[Array[InternalRow]]
  private val copies = Collections.synchronizedMap(new WeakHashMap[RDD[InternalRow], SoftReference[Copy]])

  def fits(query: LogicalPlan): Boolean = query match {
    case state: LogicalRDD => DeltaLogs.isState(state)
    case _: Filter | _: Project | _: DeserializeToObject | _: MapElements | _: SerializeFromObject =>
      !query.expressions.exists(_.exists(needsTask)) && fits(query.children.head)
    case _ => false
  }

  private def needsTask(e: Expression) = e.isInstanceOf[Nondeterministic] || e.isInstanceOf[PlanExpression[_]]

  /** None if it is too large. */
  private def copyOf(state: RDD[InternalRow]): Copy = Option(copies.get(state)).flatMap(kept => Option(kept.get)).getOrElse {
    val share = MostBytes / state.getNumPartitions.max(1)
    val parts = Parcels.collect(state)(within(share, _))
    val copy = if (parts.contains(None)) None else Some(parts.flatMap(_.get.toSeq).toArray)
    copies.put(state, new SoftReference(copy))
    copy
  }

  private def within(bytes: Long, rows: Iterator[InternalRow]): Copy = {
    var left = bytes
    val taken = rows.takeWhile { row =>
      left -= (row match { case packed: UnsafeRow => packed.getSizeInBytes.toLong; case _ => bytes + 1 })
      left >= 0
    }.map(_.copy()).toArray
    if (left >= 0) Some(taken) else None
  }

  private def interpreted(query: LogicalPlan, state: Array[InternalRow]): Array[InternalRow] = query match {
    case Filter(condition, below) =>
      val test = Predicate.createInterpreted(BindReferences.bindReference(condition, below.output))
      interpreted(below, state).filter(test.eval)
    case Project(columns, below) => projected(columns, below, state)
    case step: SerializeFromObject => projected(step.serializer, step.child, state)
    case step: DeserializeToObject =>
      val decoder = BindReferences.bindReference(step.deserializer, step.child.output)
      interpreted(step.child, state).map(row => InternalRow(decoder.eval(row)))
    case step: MapElements =>
      interpreted(step.child, state).map(row => InternalRow(step.func.asInstanceOf[Any => Any](row.get(0, step.inputObjAttr.dataType))))
    case _ => state.clone()
  }

  private def projected(columns: Seq[Expression], below: LogicalPlan, state: Array[InternalRow]): Array[InternalRow] = {
    val project = InterpretedUnsafeProjection.createProjection(BindReferences.bindReferences(columns, below.output))
    interpreted(below, state).map(row => project(row).copy(): InternalRow)
  }
}
